//! YARN's reservation routes. Its id for a reservation is that reservation's key here.

use actix_web::http::StatusCode;
use actix_web::web::{Json, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use serde::Deserialize;
use serde_json::json;

use super::cluster::cluster_id;
use super::definitions::{entry, mapped};
use super::parameters::{Parameters, find_queue};
use super::replies::{RemoteException, YarnReply};
use crate::api::booking::{KeyHeader, RESERVE, ReservationRequest, UPDATE_RESERVATION};
use crate::api::occurrences::OccurrenceState;
use crate::api::reservations::{
    self, GET_RESERVATION, LIST_RESERVATIONS, ReservationView, WhichReservations,
};
use crate::api::{self, DryRun, PageQuery, Path, calendar};
use crate::export::yarn::Body;
use crate::http::problem::Problem;
use crate::http::state::Shared;
use crate::model::{Millis, ReservationId, invalid};
use crate::plan::{CalendarError, Reservation};
use crate::service::{self, Caller, Error, Service};

const MAX_LISTED: usize = 10_000;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((new_reservation, submit, update, delete, list));
}

/// Hadoop's "simple" authentication.
#[derive(Deserialize)]
struct SimpleAuth {
    #[serde(rename = "user.name")]
    user: Option<String>,
}

/// `reservation_<cluster>_<number>`. Those made through our own routes are in cluster 0.
#[derive(Clone, Copy)]
struct YarnId(i64, i64);

impl YarnId {
    fn parse(text: &str) -> Result<Self, Problem> {
        let detail = format!("{text:?} is not a reservation id");
        match text.split('_').collect::<Vec<_>>()[..] {
            ["reservation", cluster, number] => {
                let numbers = cluster.parse().ok().zip(number.parse().ok());
                numbers
                    .map(|(cluster, number)| Self(cluster, number))
                    .ok_or_else(|| Problem::invalid(detail))
            }
            [""] => {
                Err(Problem::invalid("reservation-id is missing; get one from new-reservation"))
            }
            _ => Err(Problem::new(StatusCode::NOT_FOUND, "unknown_reservation", detail)),
        }
    }

    fn of(view: &ReservationView) -> Self {
        let own =
            view.key.as_deref().and_then(|key| Self::parse(key).ok().filter(|id| id.key() == key));
        own.filter(|id| id.0 != 0).unwrap_or(Self(0, view.id.unwrap_or_default().0))
    }

    fn key(self) -> String {
        format!("reservation_{}_{:04}", self.0, self.1)
    }

    fn find(self, service: &Service) -> service::Result<ReservationId> {
        let found = match self.0 {
            0 => Some(ReservationId(self.1)),
            _ => self.first_with_key(service)?.map(|found| found.id),
        };
        found.ok_or_else(|| Error::Invalid(invalid!("there is no {}", self.key())))
    }

    /// Each user has keys of their own, but in YARN an id is whoever's used it first.
    fn first_with_key(self, service: &Service) -> service::Result<Option<Reservation>> {
        Ok(service.store.read(|tx| tx.reservations_with_key(&self.key()))?.into_iter().next())
    }
}

/// YARN answers 400 to whatever is wrong with a well-formed request.
async fn plan<T: Send + 'static>(
    state: &Shared,
    work: impl FnOnce(&Service) -> service::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    state.run(work).await.map_err(|problem| match problem.status {
        404 | 409 | 422 => Problem::invalid(problem),
        _ => problem,
    })
}

/// One that is unknown stays as it is, for the plan to refuse.
fn our_name(service: &Service, queue: Option<String>) -> service::Result<Option<String>> {
    queue.map(|queue| Ok(find_queue(service, &queue)?.unwrap_or(queue))).transpose()
}

fn request(body: Body, named: SimpleAuth) -> Result<(YarnId, ReservationRequest), Problem> {
    let id = YarnId::parse(&body.reservation_id)?;
    let request =
        ReservationRequest::try_from(body.reservation_definition).map_err(Problem::invalid)?;
    Ok((
        id,
        ReservationRequest { queue: body.queue, user: named.user, key: Some(id.key()), ..request },
    ))
}

#[post("/reservation/new-reservation")]
async fn new_reservation(state: Shared) -> YarnReply {
    let number = state.run(|service| Ok(service.store.write(|tx| tx.next_yarn_id())?)).await?;
    Ok(Json(json!({"reservation-id": YarnId(cluster_id(&state).await?, number).key()})))
}

#[post("/reservation/submit")]
async fn submit(
    state: Shared,
    by: Caller,
    named: Parameters<SimpleAuth>,
    body: Json<Body>,
) -> Result<HttpResponse, RemoteException> {
    let (id, request) = request(body.0, named.0)?;
    if id.0 == 0 {
        return Err(Problem::invalid("that id is not one from new-reservation").into());
    }
    let booked = plan(&state, move |service| {
        if let Some(Reservation { id, definition, .. }) = id.first_with_key(service)?
            && definition
                .key
                .as_ref()
                .is_some_and(|key| key.user != by.user_or(request.user.clone()))
        {
            return Err(CalendarError::KeyReused(id).into());
        }
        let request = ReservationRequest { queue: our_name(service, request.queue)?, ..request };
        RESERVE.call(service, &by, (DryRun(false), api::Json(request), KeyHeader::default()))
    });
    let booked = booked.await?;
    if booked.current.state == OccurrenceState::Cancelled {
        return Err(Problem::invalid(format!("{} was deleted; use a new id", id.key())).into());
    }
    Ok(HttpResponse::Accepted().finish())
}

#[post("/reservation/update")]
async fn update(
    state: Shared,
    by: Caller,
    named: Parameters<SimpleAuth>,
    body: Json<Body>,
) -> YarnReply {
    let (id, request) = request(body.0, named.0)?;
    plan(&state, move |service| {
        // With its queue, it is what a later submit of the same definition is compared with.
        let own = id.find(service)?;
        let queue = Some(GET_RESERVATION.call(service, &by, Path(own))?.queue);
        let request = api::Json(ReservationRequest { queue, ..request });
        UPDATE_RESERVATION.call(service, &by, (Path(own), DryRun(false), request))
    })
    .await?;
    Ok(Json(json!({})))
}

#[post("/reservation/delete")]
async fn delete(state: Shared, by: Caller, body: Json<Body>) -> YarnReply {
    let id = YarnId::parse(&body.reservation_id)?;
    plan(&state, move |service| reservations::cancel_open(service, &by, id.find(service)?)).await?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListQuery {
    queue: Option<String>,
    reservation_id: Option<String>,
    start_time: Option<Millis>,
    end_time: Option<Millis>,
    include_resource_allocations: Option<String>,
}

#[get("/reservation/list")]
async fn list(state: Shared, by: Caller, Parameters(which): Parameters<ListQuery>) -> YarnReply {
    let id = which.reservation_id.map(|id| YarnId::parse(&id)).transpose()?;
    let from = which.start_time.unwrap_or(0).max(0);
    let to = which.end_time.filter(|end| *end >= 0).unwrap_or(Millis::MAX);
    if to < from {
        return Err(Problem::invalid("end-time is before start-time").into());
    }
    let found = plan(&state, move |service| {
        let queue = calendar::reservable_queue(service, our_name(service, which.queue)?)?;
        match id
            .map(|id| id.find(service).and_then(|id| GET_RESERVATION.call(service, &by, Path(id))))
        {
            Some(Ok(one)) => Ok(Vec::from_iter(Some(one).filter(|one| one.queue == queue))),
            Some(Err(Error::Invalid(_) | Error::Engine(_))) => Ok(Vec::new()),
            Some(Err(error)) => Err(error),
            None => open_between(service, &by, queue, from, to),
        }
    });
    let allocations =
        which.include_resource_allocations.is_some_and(|word| word.eq_ignore_ascii_case("true"));
    let found =
        found.await?.into_iter().filter(|view| view.current.state != OccurrenceState::Cancelled);
    let entries: Vec<_> =
        found.map(|view| entry(&YarnId::of(&view).key(), &view, allocations)).collect();
    Ok(Json(match entries.is_empty() {
        true => json!({}),
        false => mapped(json!({"reservations": entries})),
    }))
}

fn open_between(
    service: &Service,
    by: &Caller,
    queue: String,
    from: Millis,
    to: Millis,
) -> service::Result<Vec<ReservationView>> {
    let which = WhichReservations { queue: Some(queue), ..WhichReservations::default() };
    let mut found = Vec::new();
    let take = |views: Vec<ReservationView>| {
        found.extend(views.into_iter().filter(|view| {
            view.current.arrival.0 <= to
                && (view.current.deadline.0 > from || view.repeat.is_some())
        }));
        match found.len() > MAX_LISTED {
            true => Err(Error::Invalid(invalid!("more than {MAX_LISTED} match; narrow the times"))),
            false => Ok(()),
        }
    };
    PageQuery::each(
        |page| LIST_RESERVATIONS.call(service, by, (api::Query(which.clone()), api::Query(page))),
        take,
    )?;
    Ok(found)
}
