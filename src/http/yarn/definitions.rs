//! YARN's reservation definitions, to and from ours.
//!
//! YARN writes these with Jersey's "mapped" notation: numbers are strings, a list of one is a bare
//! object, and an empty list is left out. Both that and plain JSON are read.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{memory, resource, vcores};
use crate::model::time::{Duration, INSTANTS, Timestamp};
use crate::model::{Millis, Pattern, Resource, Resources, Skyline};
use crate::plan::{Interpreter, Stage};
use crate::service::{
    OccurrenceState, OccurrenceView, Repeat, ReservationRequest, ReservationView,
};

const INTERPRETERS: [Interpreter; 4] =
    [Interpreter::Any, Interpreter::All, Interpreter::Order, Interpreter::OrderNoGap];

/// A whole number, or a string of one. As in YARN, one that is left out is zero.
#[derive(Clone, Copy, Default)]
struct Number(i64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let number = match &value {
            Value::Null => Some(0),
            Value::String(text) if text.is_empty() => Some(0),
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_i64(),
        };
        number.map(Self).ok_or_else(|| D::Error::custom(format!("{value} is not a whole number")))
    }
}

fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(from)? {
        Value::Null => json!([]),
        list @ Value::Array(_) => list,
        one => json!([one]),
    };
    serde_json::from_value(list).map_err(D::Error::custom)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Definition {
    arrival: Number,
    deadline: Number,
    reservation_name: Option<String>,
    priority: Number,
    recurrence_expression: Number,
    reservation_requests: Requests,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Requests {
    reservation_request_interpreter: Number,
    #[serde(deserialize_with = "one_or_many")]
    reservation_request: Vec<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Request {
    capability: Capability,
    num_containers: Number,
    min_concurrency: Number,
    duration: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capability {
    memory: Number,
    #[serde(rename = "vCores")]
    vcores: Number,
}

impl TryFrom<Request> for Stage {
    type Error = String;

    fn try_from(
        Request { capability, num_containers, min_concurrency, duration }: Request,
    ) -> Result<Self, String> {
        let count = |name, Number(count)| {
            u64::try_from(count)
                .ok()
                .filter(|count| *count > 0)
                .ok_or(format!("{name} is {count}; expected 1 or more"))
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

impl TryFrom<Definition> for ReservationRequest {
    type Error = String;

    fn try_from(definition: Definition) -> Result<Self, String> {
        let Definition { arrival, deadline, recurrence_expression: Number(period), .. } =
            definition;
        let Requests { reservation_request_interpreter: Number(kind), reservation_request } =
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
            priority: i32::try_from(definition.priority.0)
                .map_err(|_| "priority is too large")?
                .saturating_neg(),
            arrival: Some(Timestamp(arrival.0)),
            deadline: Some(Timestamp(deadline.0)),
            repeat: every.map(|period| Repeat { every: Some(period), ..Repeat::default() }),
            interpreter: Some(
                *interpreter.ok_or(format!("the interpreter is {kind}; expected 0 to 3"))?,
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
    let OccurrenceView { arrival, deadline, skyline, .. } = &view.current;
    let (arrival, deadline, period) =
        match view.repeat.as_ref().map(|repeat| (repeat, &repeat.pattern)) {
            Some((repeat, Pattern::Every(period))) => {
                (repeat.from.0, repeat.deadline(repeat.from.0), period.0)
            }
            _ => (arrival.0, deadline.0, 0),
        };
    let stages =
        view.stages.clone().unwrap_or_else(|| as_stages(skyline, &view.current.container_sizes));
    let stages = stages.iter().map(|stage| {
        json!({
            "capability": {"memory": memory(&stage.resources), "vCores": vcores(&stage.resources)},
            "num-containers": stage.containers,
            "min-concurrency": stage.gang_size(),
            "duration": stage.duration_ms,
        })
    });
    let interpreter = view.interpreter.unwrap_or(Interpreter::OrderNoGap);
    let interpreter = INTERPRETERS.iter().position(|own| *own == interpreter);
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
            "reservation-requests": {
                "reservation-request-interpreter": interpreter,
                "reservation-request": stages.collect::<Vec<_>>(),
            },
        },
        "resource-allocations": allocations,
    })
}

/// Puts plain JSON into the mapped notation.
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

/// One stage for each step: whole containers where there is one size, and otherwise the step as
/// one.
fn as_stages(skyline: &Skyline, sizes: &[Resources]) -> Vec<Stage> {
    let steps = skyline.steps().filter(|(_, level)| **level != Resources::default());
    let stage = |(when, level): (std::ops::Range<Millis>, &Resources)| {
        let (containers, resources) = match sizes {
            [size] if size.fits_in(level) => (size.count_in(level), size.clone()),
            _ => (1, level.clone()),
        };
        Stage { containers, resources, gang_size: None, duration_ms: when.end - when.start }
    };
    steps.map(stage).collect()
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
    let allocation = |pair: &[(Millis, Resources)]| json!({"resource": resource(&pair[0].1), "startTime": pair[0].0, "endTime": pair[1].0});
    steps.map(allocation).collect()
}
