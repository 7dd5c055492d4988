//! Books a pipeline's estimate, and lists and cancels reservations.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Page, PageQuery, Result, Service, now};
use crate::engine::Refusal;
use crate::estimate::{Estimate, Options};
use crate::model::time::Timestamp;
use crate::model::{ReservationId, Resources, Skyline, check_name};
use crate::plan::{Definition, Placement, Reservation, ReservationState};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReservationRequest {
    pub pipeline: String,
    /// By default the only queue, or the one named `default`.
    pub queue: Option<String>,
    /// The earliest that the run can start.
    pub arrival: Timestamp,
    /// The latest that it may end.
    pub deadline: Timestamp,
    pub placement: Option<Placement>,
    pub user: Option<String>,
    /// How to make the estimate that is booked.
    #[serde(default)]
    pub estimate: Options,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Reservation)]
pub(crate) struct ReservationView {
    pub id: ReservationId,
    pub pipeline: String,
    pub queue: String,
    pub user: Option<String>,
    pub state: ReservationState,
    pub arrival: Timestamp,
    pub deadline: Timestamp,
    pub placement: Placement,
    /// Where it is placed. The first application to join it can move it within its window.
    pub start: Timestamp,
    pub end: Timestamp,
    /// Counted from `start`.
    pub skyline: Skyline,
    pub container_sizes: Vec<Resources>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(crate) struct WhichReservations {
    /// Include those that have ended or were cancelled
    #[arg(long)]
    pub all: bool,
    /// Only those of this pipeline
    #[arg(long)]
    pub pipeline: Option<String>,
}

impl From<Reservation> for ReservationView {
    fn from(reservation: Reservation) -> Self {
        let (state, end) = (reservation.state(now()), Timestamp(reservation.end_ms()));
        let Definition {
            pipeline,
            queue,
            user,
            arrival_ms,
            deadline_ms,
            placement,
            skyline,
            container_sizes,
        } = reservation.definition;
        let [arrival, deadline, start] =
            [arrival_ms, deadline_ms, reservation.start_ms].map(Timestamp);
        Self {
            id: reservation.id,
            pipeline,
            queue,
            user,
            state,
            arrival,
            deadline,
            placement,
            start,
            end,
            skyline,
            container_sizes,
        }
    }
}

impl Service {
    pub fn reserve(&self, request: ReservationRequest) -> Result<ReservationView> {
        let ReservationRequest { pipeline, queue, arrival, deadline, placement, user, estimate } =
            request;
        user.iter().try_for_each(|user| check_name("user", user)).map_err(Error::Invalid)?;
        let at = estimate.at.or(Some(arrival.max(Timestamp(now()))));
        let Estimate { skyline, container_sizes, .. } =
            self.estimate(&pipeline, &Options { at, ..estimate })?.estimate;
        if skyline.is_empty() {
            return Err(Error::Invalid(
                "with these options the estimate is zero, so there is nothing to book".into(),
            ));
        }
        let reservation = self.command(move |engine| {
            engine.reserve(Definition {
                pipeline,
                queue: queue.unwrap_or_else(|| engine.scheduler().default_queue().into()),
                user,
                arrival_ms: arrival.0,
                deadline_ms: deadline.0,
                placement: placement.unwrap_or_default(),
                skyline,
                container_sizes,
            })
        });
        reservation.map(Into::into)
    }

    pub fn cancel(&self, id: ReservationId) -> Result<()> {
        self.command(move |engine| engine.cancel(id))
    }

    pub fn reservation(&self, id: ReservationId) -> Result<ReservationView> {
        let found = self.store.read(|tx| tx.reservation(id))?;
        Ok(found.ok_or(Refusal::UnknownReservation(id))?.into())
    }

    pub fn reservations(
        &self,
        which: &WhichReservations,
        page: &PageQuery,
    ) -> Result<Page<ReservationView>> {
        let open_at = (!which.all).then(now);
        let fetch = |from, limit| {
            Ok(self.store.read(|tx| {
                tx.reservations(ReservationId(from), open_at, which.pipeline.as_deref(), limit)
            })?)
        };
        page.fetch(|reservation: &Reservation| reservation.id.0, fetch)?
            .try_map(|found| Ok(found.into()))
    }
}
