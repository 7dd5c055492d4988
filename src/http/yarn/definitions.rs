//! YARN's reservation definitions, to and from ours.

use serde_json::{Value, json};

use super::replies::resource;
use crate::api::booking::{Repeat, ReservationRequest};
use crate::api::occurrences::{OccurrenceState, OccurrenceView};
use crate::api::reservations::ReservationView;
use crate::export::yarn::{INTERPRETERS, Number, YarnDefinition, YarnRequest, YarnRequests};
use crate::model::time::{Duration, INSTANTS, Timestamp};
use crate::model::{InvalidInput, Millis, Pattern, Resource, Resources, invalid};
use crate::plan::Stage;

impl TryFrom<YarnRequest> for Stage {
    type Error = InvalidInput;

    fn try_from(
        YarnRequest { capability, num_containers, min_concurrency, duration }: YarnRequest,
    ) -> Result<Self, InvalidInput> {
        let count = |name, Number(count)| {
            u64::try_from(count)
                .ok()
                .filter(|count| *count > 0)
                .ok_or(invalid!("{name} is {count}; expected 1 or more"))
        };
        if capability.memory.0 == 0 && capability.vcores.0 == 0 {
            return Err("capability is missing, or has neither memory nor vCores".into());
        }
        let (memory, vcores) = (capability.memory.0 as f64, capability.vcores.0 as f64);
        Ok(Self {
            containers: count("num-containers", num_containers)?,
            resources: Resources::new(
                Resource::Memory.amount_of(memory)?,
                Resource::Vcores.amount_of(vcores)?,
            ),
            gang_size: Some(count("min-concurrency", min_concurrency)?),
            duration_ms: duration.0,
        })
    }
}

impl TryFrom<YarnDefinition> for ReservationRequest {
    type Error = InvalidInput;

    fn try_from(definition: YarnDefinition) -> Result<Self, InvalidInput> {
        let YarnDefinition { arrival, deadline, recurrence_expression: Number(period), .. } =
            definition;
        let YarnRequests { reservation_request_interpreter: Number(kind), reservation_request } =
            definition.reservation_requests;
        if !(INSTANTS.contains(&arrival.0) && INSTANTS.contains(&deadline.0)) {
            return Err("arrival and deadline must be within the years 1970 to 8999".into());
        } else if period != 0 && period < deadline.0 - arrival.0 {
            return Err(
                "recurrence-expression is shorter than the time from arrival to deadline".into()
            );
        }
        let every = (period != 0).then(|| Duration::try_from(period)).transpose()?;
        let interpreter = usize::try_from(kind).ok().and_then(|kind| INTERPRETERS.get(kind));
        Ok(Self {
            name: definition.reservation_name.filter(|name| !name.is_empty()),
            // YARN's manual has lower numbers win.
            priority: Some(
                i32::try_from(definition.priority.0)
                    .map_err(|_| "priority is too large")?
                    .saturating_neg(),
            ),
            arrival: Some(Timestamp(arrival.0)),
            deadline: Some(Timestamp(deadline.0)),
            repeat: every.map(|period| Repeat { every: Some(period), ..Repeat::default() }),
            interpreter: Some(
                *interpreter.ok_or(invalid!("the interpreter is {kind}; expected 0 to 3"))?,
            ),
            stages: Some(
                reservation_request.into_iter().map(Stage::try_from).collect::<Result<_, _>>()?,
            ),
            ..Self::default()
        })
    }
}

/// An entry of YARN's listing. A recurring reservation shows its current occurrence's allocations.
pub(super) fn entry(id: &str, view: &ReservationView, with_allocations: bool) -> Value {
    let OccurrenceView { arrival, deadline, skyline, container_sizes, .. } = &view.current;
    let (arrival, deadline, period) =
        match view.repeat.as_ref().map(|repeat| (repeat, &repeat.pattern)) {
            Some((repeat, Pattern::Every(period))) => {
                (repeat.from.0, repeat.deadline(repeat.from.0), period.0)
            }
            _ => (arrival.0, deadline.0, 0),
        };
    let requests = match view.interpreter.zip(view.stages.as_deref()) {
        Some((interpreter, stages)) => YarnRequests::new(interpreter, stages),
        None => YarnRequests::of(skyline, container_sizes, Millis::MAX),
    };
    let allocations = with_allocations.then(|| allocations(&view.current));
    json!({
        "acceptance-time": view.accepted.0,
        "user": view.user.as_deref().unwrap_or_default(),
        "reservation-id": id,
        "reservation-definition": {
            "arrival": arrival,
            "deadline": deadline,
            "reservation-name": view.title(),
            "priority": view.priority.saturating_neg(),
            "recurrence-expression": period,
            "reservation-requests": requests,
        },
        "resource-allocations": allocations,
    })
}

/// Puts plain JSON into Jersey's mapped notation.
pub(super) fn mapped(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(items) if items.len() < 2 => {
            items.into_iter().next().map(mapped).unwrap_or_default()
        }
        Value::Array(items) => items.into_iter().map(mapped).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, mapped(value)));
            let fields: serde_json::Map<_, _> =
                fields.filter(|(_, value)| !value.is_null()).collect();
            if fields.is_empty() { Value::Null } else { fields.into() }
        }
        other => other,
    }
}

/// From the arrival to the deadline, with the times at which it holds nothing.
fn allocations(booking: &OccurrenceView) -> Vec<Value> {
    let placed = matches!(
        booking.state,
        OccurrenceState::Booked | OccurrenceState::Active | OccurrenceState::Ended
    );
    let changes = booking.skyline.points().iter().filter(|_| placed);
    let mut points = vec![(booking.arrival.0, Resources::default())];
    points.extend(changes.map(|(at, level)| (booking.start.0 + at, level.clone())));
    points.push((booking.deadline.0, Resources::default()));
    let steps = points.windows(2).filter(|pair| pair[0].0 < pair[1].0);
    let allocation = |pair: &[(Millis, Resources)]| {
        json!({
            "resource": resource(&pair[0].1),
            "startTime": pair[0].0,
            "endTime": pair[1].0,
        })
    };
    steps.map(allocation).collect()
}
