//! How each command to the engine reads in the audit log.

use super::Caller;
use crate::engine::{Command, Reply};
use crate::model::{BookingId, word};
use crate::store::AuditedChange;

/// Its subject lacks what the reply will name, since a new thing has no id yet. Dry runs, heartbeats
/// and the engine's own resizing are not audited.
pub(super) fn draft(by: &Caller, command: &Command) -> Option<AuditedChange> {
    let occurrence =
        |id: &BookingId| format!("reservation {}, occurrence {}", id.reservation, id.occurrence);
    let (action, subject) = match command {
        Command::Submit(submission) => ("submit", format!("{:?}", submission.name)),
        Command::Ask(..) => ("ask", String::new()),
        Command::Release(id, container) => {
            ("release", format!("application {id}, container {container}"))
        }
        Command::Finish(_, outcome) => ("finish", format!("as {}", word(outcome))),
        Command::Reserve { replaces, definition, dry_run: false } => {
            let action = if replaces.is_some() { "update" } else { "reserve" };
            (action, format!("{:?}", definition.title()))
        }
        Command::Cancel(id) => ("cancel", format!("reservation {id}")),
        Command::Skip(id) => ("skip", occurrence(id)),
        Command::Unskip(id) => ("unskip", occurrence(id)),
        Command::Move(id, _) => ("move", occurrence(id)),
        Command::Drain { node, draining: true } => ("drain", format!("node {node:?}")),
        Command::Drain { node, draining: false } => ("undrain", format!("node {node:?}")),
        Command::RemoveNode(node) => ("remove-node", format!("node {node:?}")),
        Command::Reconfigure(_) => ("reload", "the config".into()),
        Command::AddMaintenance(_) => ("add-maintenance", String::new()),
        Command::RemoveMaintenance(id) => ("remove-maintenance", format!("window {id}")),
        Command::Reserve { dry_run: true, .. }
        | Command::Follow { .. }
        | Command::Progress(..)
        | Command::EndEarly(_)
        | Command::Link(_)
        | Command::Applied(_)
        | Command::Heartbeat { .. } => return None,
    };
    Some(by.did(action, subject))
}

/// `None` if the command turned out to change nothing.
pub(super) fn complete(draft: AuditedChange, reply: &Reply) -> Option<AuditedChange> {
    let named = match reply {
        Reply::Done | Reply::Node(_) => return Some(draft),
        Reply::Reservation(accepted) if accepted.repeated => return None,
        Reply::Reservation(accepted) => format!("reservation {}", accepted.reservation.id),
        Reply::Application(id, _) => format!("application {id}"),
        Reply::Maintenance(id) => format!("window {id}"),
    };
    let subject = match draft.subject.as_str() {
        "" => named,
        more => format!("{named}, {more}"),
    };
    Some(AuditedChange { subject, ..draft })
}
