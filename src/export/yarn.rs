//! YARN's reservation definitions, as its REST API spells them.
//!
//! YARN writes these with Jersey's "mapped" notation: numbers are strings, a list of one is a bare
//! object, and an empty list is left out. Both that and plain JSON are read.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::exporter::{Circumstances, Exporter, Translation};
use super::mapreduce::JobOptions;
use super::subject::{Slot, Subject, tiled, vcores};
use crate::model::time::{SECOND, Timestamp, whole_seconds};
use crate::model::{InvalidInput, Millis, Resource, Resources, Skyline};
use crate::plan::{Interpreter, Stage};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "yarn",
    title: "YARN",
    about: "The body for the ResourceManager's reservation/submit",
    books_for_a_user: false,
    export,
};

pub(crate) const INTERPRETERS: [Interpreter; 4] =
    [Interpreter::Any, Interpreter::All, Interpreter::Order, Interpreter::OrderNoGap];

/// A skyline with more steps than this is made coarser.
const MAX_STAGES: Millis = 500;

/// A whole number, or a string of one. As in YARN, one that is left out is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Number(pub i64);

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

pub(crate) fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(from)? {
        Value::Null => json!([]),
        list @ Value::Array(_) => list,
        one => json!([one]),
    };
    serde_json::from_value(list).map_err(D::Error::custom)
}

/// What `submit`, `update` and `delete` take.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Body {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub reservation_id: String,
    pub reservation_definition: YarnDefinition,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct YarnDefinition {
    pub arrival: Number,
    pub deadline: Number,
    pub reservation_name: Option<String>,
    pub priority: Number,
    #[serde(skip_serializing_if = "is_zero")]
    pub recurrence_expression: Number,
    pub reservation_requests: YarnRequests,
}

fn is_zero(number: &Number) -> bool {
    number.0 == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct YarnRequests {
    pub reservation_request_interpreter: Number,
    #[serde(deserialize_with = "one_or_many")]
    pub reservation_request: Vec<YarnRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct YarnRequest {
    pub capability: Capability,
    pub num_containers: Number,
    pub min_concurrency: Number,
    pub duration: Number,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Capability {
    pub memory: Number,
    #[serde(rename = "vCores")]
    pub vcores: Number,
}

impl YarnRequests {
    pub fn new(interpreter: Interpreter, stages: &[Stage]) -> Self {
        let number = |count: u64| Number(count as i64);
        let request = |stage: &Stage| YarnRequest {
            capability: Capability {
                memory: number(stage.resources.get(&Resource::Memory)),
                vcores: number(vcores(&stage.resources)),
            },
            num_containers: number(stage.containers),
            min_concurrency: number(stage.gang_size()),
            duration: Number(stage.duration_ms),
        };
        let position = INTERPRETERS.iter().position(|own| *own == interpreter).unwrap_or_default();
        Self {
            reservation_request_interpreter: number(position as u64),
            reservation_request: stages.iter().map(request).collect(),
        }
    }

    /// One gang for each step, with no gap between them. YARN plans in whole seconds.
    pub fn of(skyline: &Skyline, sizes: &[Resources], longest: Millis) -> Self {
        let many = skyline.points().len() > MAX_STAGES as usize;
        let unit = SECOND * if many { skyline.span().end / SECOND / MAX_STAGES + 1 } else { 1 };
        let coarse = coarser(skyline, unit).clipped(0..whole_seconds(longest).max(SECOND));
        let stages = coarse.steps().map(|(when, level)| {
            let (containers, resources) = tiled(level, sizes);
            Stage { containers, resources, gang_size: None, duration_ms: when.end - when.start }
        });
        Self::new(Interpreter::OrderNoGap, &stages.collect::<Vec<_>>())
    }
}

impl YarnDefinition {
    /// YARN is given the whole window, since it turns away a job that comes outside it.
    pub fn new(subject: &Subject, slot: &Slot) -> Self {
        let arrival = whole_seconds(slot.arrival.0);
        let deadline = whole_seconds(slot.deadline.0 + SECOND - 1);
        Self {
            arrival: Number(arrival),
            deadline: Number(deadline),
            reservation_name: Some(format!("{} {}", slot.name, subject.title)),
            reservation_requests: YarnRequests::of(
                &subject.skyline,
                &subject.container_sizes,
                deadline - arrival,
            ),
            ..Self::default()
        }
    }

    /// YARN accepts an arrival in the past, and may then place the reservation there.
    pub fn not_before(&self, now: Timestamp) -> Self {
        Self { arrival: Number(self.arrival.0.max(whole_seconds(now.0))), ..self.clone() }
    }
}

/// The least skyline that covers this one and changes only at multiples of `unit`.
fn coarser(skyline: &Skyline, unit: Millis) -> Skyline {
    let mut edges: Vec<_> = (skyline.points().iter())
        .flat_map(|(at, _)| [at / unit * unit, (at + unit - 1) / unit * unit])
        .collect();
    edges.sort_unstable();
    edges.dedup();
    let steps =
        edges.windows(2).map(|pair| (pair[0]..pair[1], skyline.window_max(pair[0]..pair[1])));
    Skyline::from_intervals(steps).expect("the steps do not overlap")
}

fn export(subject: &Subject, circumstances: Circumstances) -> Result<Translation, InvalidInput> {
    let (now, length) = (circumstances.now, subject.skyline.span().end);
    let slot = match subject.slot.clone() {
        Some(slot) if slot.deadline <= now => return Err("its deadline has passed".into()),
        Some(slot) => Slot { arrival: slot.arrival.max(now), ..slot },
        None => {
            let deadline = Timestamp(now.0 + 2 * length);
            Slot { name: "skyline".into(), arrival: now, start: now, deadline }
        }
    };
    let body = Body {
        queue: Some(subject.queue.clone()),
        reservation_id: "FROM_NEW_RESERVATION".into(),
        reservation_definition: YarnDefinition::new(subject, &slot),
    };
    let steps = || subject.skyline.steps();
    let losses = [
        Some("YARN chooses the start within the window, and does not move it with the job"),
        (slot.deadline.0 - slot.arrival.0 < length)
            .then_some("its end is cut off, since too little time is left before the deadline"),
        steps()
            .any(|(when, _)| when.end % SECOND > 0)
            .then_some("steps are widened to whole seconds"),
        (steps().count() >= MAX_STAGES as usize).then_some("short steps are merged"),
        (steps().any(|(_, level)| *level == Resources::default()))
            .then_some("each gap holds one small container"),
    ];
    let job = JobOptions::new(subject, &circumstances);
    let guarantee = "YARN guarantees it to MapReduce jobs that name it, if its reservation system and \
                     preemption are on. Spark's client cannot name one.";
    let losses = losses.into_iter().flatten().map(String::from).chain(subject.tiling_losses(&[]));
    Ok(Translation {
        text: serde_json::to_string_pretty(&body).expect("it is plain data"),
        arguments: job.arguments(),
        enforced: circumstances.booked_as.is_none() || job.admission().is_some(),
        enforcement: job
            .admission()
            .map_or(guarantee.into(), |rules| format!("{guarantee} {rules}")),
        losses: losses.chain(job.losses).collect(),
        settings: job.settings,
    })
}
