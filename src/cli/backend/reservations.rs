//! Reservations, plans and maintenance.

use anyhow::Result;

use super::Backend::{self, Local, Remote};
use crate::cli::client::Route;
use crate::model::{BookingId, MaintenanceId, ReservationId};
use crate::plan::Maintenance;
use crate::service::{
    Caller, EventView, MaintenanceView, OccurrenceChange, OccurrenceView, Page, PageQuery,
    PlanView, ReservationRequest, ReservationView, WhichEvents, WhichOccurrences, WhichPlan,
    WhichReservations,
};

impl Backend {
    pub fn reserve(
        &self,
        replaces: Option<ReservationId>,
        request: ReservationRequest,
        dry_run: bool,
    ) -> Result<ReservationView> {
        let mode = [("dry_run", dry_run)];
        match (self, replaces) {
            (Local { service, .. }, _) => {
                Ok(service.reserve(&Caller::local(), replaces, request, dry_run)?.0)
            }
            (Remote(client), None) => {
                client.send("POST", Route::new(["reservations"]).query(&mode), &request)
            }
            (Remote(client), Some(id)) => client.send("PUT", route(id).query(&mode), &request),
        }
    }

    pub fn reservation(&self, id: ReservationId) -> Result<ReservationView> {
        match self {
            Local { service, .. } => Ok(service.reservation(id)?),
            Remote(client) => client.get(route(id)),
        }
    }

    pub fn reservations(
        &self,
        which: &WhichReservations,
        page: &PageQuery,
    ) -> Result<Page<ReservationView>> {
        match self {
            Local { service, .. } => Ok(service.reservations(which, page)?),
            Remote(client) => client.get(Route::new(["reservations"]).query(which).query(page)),
        }
    }

    pub fn cancel(&self, id: ReservationId) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.cancel(&Caller::local(), id)?),
            Remote(client) => client.delete(route(id)),
        }
    }

    pub fn occurrences(
        &self,
        id: ReservationId,
        which: &WhichOccurrences,
        page: &PageQuery,
    ) -> Result<Page<OccurrenceView>> {
        match self {
            Local { service, .. } => Ok(service.occurrences(id, which, page)?),
            Remote(client) => client.get(
                Route::new(["reservations", &id.to_string(), "occurrences"])
                    .query(which)
                    .query(page),
            ),
        }
    }

    pub fn change_occurrence(
        &self,
        reservation: ReservationId,
        occurrence: u32,
        change: OccurrenceChange,
    ) -> Result<OccurrenceView> {
        match self {
            Local { service, .. } => Ok(service.change_occurrence(
                &Caller::local(),
                BookingId { reservation, occurrence },
                change,
            )?),
            Remote(client) => {
                let (id, number) = (reservation.to_string(), occurrence.to_string());
                client.send(
                    "PATCH",
                    Route::new(["reservations", &id, "occurrences", &number]),
                    &change,
                )
            }
        }
    }

    pub fn plan(&self, which: WhichPlan) -> Result<PlanView> {
        match self {
            Local { service, .. } => Ok(service.plan(which)?),
            Remote(client) => client.get(Route::new(["plan"]).query(&which)),
        }
    }

    pub fn events(&self, which: &WhichEvents, page: &PageQuery) -> Result<Page<EventView>> {
        match self {
            Local { service, .. } => Ok(service.events(which, page)?),
            Remote(client) => client.get(Route::new(["events"]).query(which).query(page)),
        }
    }

    pub fn maintenance(&self, page: &PageQuery) -> Result<Page<MaintenanceView>> {
        match self {
            Local { service, .. } => Ok(service.maintenance(page)?),
            Remote(client) => client.get(Route::new(["maintenance"]).query(page)),
        }
    }

    pub fn add_maintenance(&self, window: Maintenance) -> Result<MaintenanceView> {
        match self {
            Local { service, .. } => Ok(service.add_maintenance(&Caller::local(), window)?),
            Remote(client) => client.send("POST", Route::new(["maintenance"]), &window),
        }
    }

    pub fn remove_maintenance(&self, id: MaintenanceId) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.remove_maintenance(&Caller::local(), id)?),
            Remote(client) => client.delete(Route::new(["maintenance", &id.to_string()])),
        }
    }
}

fn route(id: ReservationId) -> Route {
    Route::new(["reservations", &id.to_string()])
}
