//! Errors as `application/problem+json` (RFC 9457), each with a stable code.

use std::fmt;

use actix_web::error::JsonPayloadError;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::EngineError;
use crate::estimate::EstimateError;
use crate::model::time::Timestamp;
use crate::plan::{CalendarError, Competitor, NoPlace, NoRoom, Shortfall};
use crate::scheduler::{JoinError, Unfit};
use crate::service::Error;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Problem {
    pub title: String,
    pub status: u16,
    /// For programs. It never changes.
    #[schema(example = "no_room")]
    pub code: String,
    /// For people.
    pub detail: String,
    #[serde(flatten)]
    pub no_room: Option<Box<RoomReport>>,
}

/// What comes with `no_room`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct RoomReport {
    /// Which resource is short, when, and by how much. Null if the window is simply too short.
    pub shortfall: Option<Shortfall>,
    /// Up to ten bookings that hold it then, the largest first.
    #[serde(default)]
    pub competing: Vec<Competitor>,
    /// The first start that would work, with a deadline of `earliest_end` or later.
    pub earliest_start: Option<Timestamp>,
    pub earliest_end: Option<Timestamp>,
    /// For a recurring reservation, the arrival of the occurrence that does not fit.
    pub arrival: Option<Timestamp>,
}

impl From<NoRoom> for RoomReport {
    fn from(NoRoom { miss, competing, earliest, arrival, .. }: NoRoom) -> Self {
        let (earliest_start, earliest_end) = earliest.map(|when| (when.start, when.end)).unzip();
        let shortfall = if let NoPlace::Short(short) = miss { Some(*short) } else { None };
        Self { shortfall, competing, earliest_start, earliest_end, arrival }
    }
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, detail: impl fmt::Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self {
            title,
            status: status.as_u16(),
            code: code.into(),
            detail: detail.to_string(),
            no_room: None,
        }
    }

    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", detail)
    }

    pub fn internal(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail)
    }

    /// The status and headers of the response, whatever form its body takes.
    pub(super) fn head(&self) -> HttpResponseBuilder {
        let mut response = HttpResponse::build(self.status_code());
        match self.status_code() {
            StatusCode::UNAUTHORIZED => {
                for challenge in ["Bearer", r#"Basic realm="Skyline: any name, and a token""#] {
                    response.append_header((header::WWW_AUTHENTICATE, challenge));
                }
            }
            StatusCode::SERVICE_UNAVAILABLE => _ = response.insert_header((header::RETRY_AFTER, 1)),
            StatusCode::INTERNAL_SERVER_ERROR | StatusCode::INSUFFICIENT_STORAGE => {
                tracing::error!("{self}")
            }
            _ => {}
        }
        response
    }

    pub fn too_large(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }
}

pub(super) fn no_route(request: &HttpRequest) -> Problem {
    let detail =
        format!("there is no route {} {}; see /api/v1/docs/", request.method(), request.path());
    Problem::new(StatusCode::NOT_FOUND, "unknown_route", detail)
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use StatusCode as S;
        let (status, code) = match &error {
            Error::Invalid(_)
            | Error::Engine(EngineError::Invalid(_) | EngineError::Request(_)) => {
                (S::BAD_REQUEST, "invalid_request")
            }
            Error::UnknownRoute => (S::NOT_FOUND, "unknown_route"),
            Error::UnknownPipeline(_) => (S::NOT_FOUND, "unknown_pipeline"),
            Error::NoDeadline(_) => (S::NOT_FOUND, "no_deadline"),
            Error::UnknownRun(_) => (S::NOT_FOUND, "unknown_run"),
            Error::Unreadable(_) => (S::UNPROCESSABLE_ENTITY, "unreadable_log"),
            Error::NoEstimate {
                cause: EstimateError::TooFewRuns { .. } | EstimateError::TooFewInputs { .. },
                ..
            } => (S::UNPROCESSABLE_ENTITY, "too_few_runs"),
            Error::NoEstimate { .. } => (S::UNPROCESSABLE_ENTITY, "no_estimate"),
            Error::NeedsToken(_) => (S::UNAUTHORIZED, "needs_token"),
            Error::NotAllowed(_) | Error::Engine(EngineError::NotOwn(_)) => {
                (S::FORBIDDEN, "not_allowed")
            }
            Error::UnknownSource(_) => (S::NOT_FOUND, "unknown_source"),
            Error::UnknownToken(_) => (S::NOT_FOUND, "unknown_token"),
            Error::Engine(EngineError::Unfit(unfit)) => match unfit {
                Unfit::UnknownQueue { .. } => (S::NOT_FOUND, "unknown_queue"),
                Unfit::NotALeaf(_) | Unfit::Label { .. } | Unfit::LabelsTogether => {
                    (S::BAD_REQUEST, "invalid_request")
                }
                Unfit::NoAgent | Unfit::Places | Unfit::Nodes { .. } | Unfit::NodesTogether => {
                    (S::CONFLICT, "fits_no_node")
                }
                Unfit::Maximum { .. } => (S::CONFLICT, "over_maximum"),
            },
            Error::Engine(EngineError::Join(JoinError::Taken(_))) => (S::CONFLICT, "node_taken"),
            Error::Engine(EngineError::Join(JoinError::Full)) => (S::CONFLICT, "cluster_full"),
            Error::Engine(EngineError::InUse(_)) => (S::CONFLICT, "queue_in_use"),
            Error::Engine(EngineError::UnknownNode(_)) => (S::NOT_FOUND, "unknown_node"),
            Error::Engine(EngineError::Calendar(error)) => match error {
                CalendarError::Invalid(_) => (S::BAD_REQUEST, "invalid_request"),
                CalendarError::Unknown(_) => (S::NOT_FOUND, "unknown_reservation"),
                CalendarError::UnknownOccurrence(_) => (S::NOT_FOUND, "unknown_occurrence"),
                CalendarError::NotReservable(_) => (S::CONFLICT, "not_reservable"),
                CalendarError::NoRoom(_) => (S::CONFLICT, "no_room"),
                CalendarError::Over(_) => (S::CONFLICT, "reservation_over"),
                CalendarError::KeyReused(_) => (S::CONFLICT, "key_reused"),
            },
            Error::Engine(EngineError::UnknownMaintenance(_)) => {
                (S::NOT_FOUND, "unknown_maintenance")
            }
            Error::Engine(EngineError::UnknownApplication(_)) => {
                (S::NOT_FOUND, "unknown_application")
            }
            Error::Engine(EngineError::UnknownContainer(..)) => (S::NOT_FOUND, "unknown_container"),
            Error::Engine(EngineError::ApplicationOver(_)) => (S::CONFLICT, "application_over"),
            Error::Busy => (S::SERVICE_UNAVAILABLE, "busy"),
            Error::Locked(_) => (S::SERVICE_UNAVAILABLE, "database_locked"),
            Error::ClockBehind(_) => (S::SERVICE_UNAVAILABLE, "clock_behind"),
            Error::DiskFull(_) => (S::INSUFFICIENT_STORAGE, "disk_full"),
            Error::QueueInUse(_) | Error::Storage(_) => (S::INTERNAL_SERVER_ERROR, "storage"),
        };
        let problem = Self::new(status, code, &error);
        match error {
            Error::Engine(EngineError::Calendar(CalendarError::NoRoom(why))) => {
                Self { no_room: Some(Box::new((*why).into())), ..problem }
            }
            _ => problem,
        }
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<JsonPayloadError> for Problem {
    fn from(error: JsonPayloadError) -> Self {
        match error {
            JsonPayloadError::Deserialize(error) => Self::invalid(error),
            error if error.status_code() == StatusCode::PAYLOAD_TOO_LARGE => Self::too_large(error),
            error => Self::invalid(error),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        self.head().content_type("application/problem+json").json(self)
    }
}

impl std::error::Error for Problem {}
