//! A scheduling pass, after which nothing that waits could start.
//!
//! Deciding and acting are kept apart. [`placement`] proposes nodes for an ask and [`victims`]
//! proposes whom to preempt, and both only read the state. The stages apply proposals through the
//! [`Allocator`], which is their only way to change it.
//!
//! Three stages remember something between passes, each in a type of its own: [`Holds`],
//! [`Preemptions`] and [`Starvation`]. None of that is stored, and a restart works it out again.

mod allocation;
mod counted_places;
mod deadlines;
mod holds;
mod placement;
mod preemption;
mod reserved;
mod starvation;
mod victims;

pub(super) use self::holds::Holds;
pub(super) use self::placement::{Blocker, propose};
pub(super) use self::preemption::Preemptions;
pub(super) use self::reserved::expected_demand;
pub(super) use self::starvation::{Starvation, owed_by_queue};
use super::Rises;
use super::state::Allocator;

pub(super) fn run(
    state: &mut Allocator,
    holds: &mut Holds,
    preemptions: &mut Preemptions,
    starvation: &mut Starvation,
    rises: Rises,
) {
    // Reserved work takes what is booked for it from free room.
    reserved::start_in_free_room(state, holds);
    // Containers whose notice is up are ended, and what they made way for starts.
    preemptions.serve(state);
    // Notice goes out for what will be booked one grace period from now.
    reserved::give_notice(state, holds, preemptions);
    // Large asks try the room that is held for them.
    holds.serve(state, rises);
    // Work without a deadline keeps a share of its queue.
    deadlines::serve_ordinary_share(state, holds, rises);
    // The queues share out the rest.
    let starved = allocation::serve_queues(state, holds, rises);
    // Notice goes out for work that would miss its deadline by waiting any longer.
    deadlines::give_notice(state, holds, preemptions, rises);
    // Notice goes out for the queues that have been denied their guarantee for too long.
    starvation.give_notice(state, holds, preemptions, starved, rises);
}
