//! The flags that `submit` and `run` share: what an application asks for, and where.

use anyhow::Result;

use super::client::Client;
use crate::api::reservations::{GET_RESERVATION, LIST_RESERVATIONS, WhichReservations};
use crate::api::{PageQuery, Path, Query};
use crate::model::time::{Duration, Timestamp};
use crate::model::{ReservationId, Resources};
use crate::scheduler::{Request, Submission};

pub(super) const DEFAULT_SIZE: Resources = Resources::new(1024, 1000);

#[derive(clap::Args)]
pub(super) struct WorkArguments {
    /// Run in this pipeline's current reservation, if it has one, and join its history afterwards
    #[arg(long)]
    pub pipeline: Option<String>,
    /// Run in this reservation, and join its pipeline's history afterwards
    #[arg(long, value_name = "ID")]
    reservation: Option<ReservationId>,
    /// The queue (default: the reservation's, the only one, or the one named default)
    #[arg(long)]
    queue: Option<String>,
    /// Whose limits it counts towards (default: $USER)
    #[arg(long, env = "USER", hide_env = true)]
    user: Option<String>,
    /// How many containers to ask for
    #[arg(long, value_name = "N", default_value_t = 1)]
    containers: u64,
    /// What each needs (default: memory_mb=1024,vcores=1; for `run`, the reservation's size)
    #[arg(long, value_name = "NAME=AMOUNT,...")]
    resources: Option<Resources>,
    /// End each container after this long. Work with a duration can fill gaps that others may not
    #[arg(long)]
    duration: Option<Duration>,
    /// Start the containers together or not at all
    #[arg(long)]
    gang: bool,
    /// Higher goes first within the queue
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// When it is due, such as 4h (default: when its reservation or pipeline is)
    #[arg(long, value_name = "TIME")]
    deadline: Option<Timestamp>,
    /// Run on the nodes with this label
    #[arg(long)]
    label: Option<String>,
    /// Prefer this node; may be repeated
    #[arg(long = "host", value_name = "NODE")]
    hosts: Vec<String>,
    /// Prefer this rack; may be repeated
    #[arg(long = "rack", value_name = "RACK")]
    racks: Vec<String>,
    /// Run only on those hosts and racks
    #[arg(long)]
    strict: bool,
}

impl WorkArguments {
    /// Without `--resources`, takes the size of container that was booked, if there is only one.
    pub fn size_like_reservation(&mut self, client: &Client) -> Result<()> {
        let reservation = match (self.reservation, &self.pipeline) {
            _ if self.resources.is_some() => return Ok(()),
            (Some(id), _) => Some(client.call(&GET_RESERVATION, Path(id))?),
            (None, Some(name)) => {
                let which =
                    WhichReservations { pipeline: Some(name.clone()), ..Default::default() };
                client
                    .call(&LIST_RESERVATIONS, (Query(which), Query(PageQuery::first(1))))?
                    .items
                    .pop()
            }
            (None, None) => None,
        };
        let sizes = reservation.map(|booked| booked.current.container_sizes).unwrap_or_default();
        self.resources = <[_; 1]>::try_from(sizes).ok().map(|[size]| size);
        Ok(())
    }

    pub fn into_submission(self, name: String) -> Submission {
        let request = Request {
            containers: self.containers,
            resources: self.resources.unwrap_or(DEFAULT_SIZE),
            gang: self.gang,
            duration_ms: self.duration.map(|duration| duration.0),
            label: self.label,
            hosts: self.hosts.into_iter().collect(),
            racks: self.racks.into_iter().collect(),
            relax_locality: self.strict.then_some(false),
            ..Request::default()
        };
        let Self { queue, user, pipeline, reservation, priority, deadline, .. } = self;
        let user = user.filter(|user| !user.is_empty());
        Submission {
            name,
            queue,
            user,
            pipeline,
            reservation,
            priority,
            deadline,
            requests: vec![request],
            ..Submission::default()
        }
    }
}
