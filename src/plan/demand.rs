//! What one occurrence of a reservation asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Shape, StepDemand, pooling, steps};
use crate::model::time::{Duration, MAX_DURATION};
use crate::model::{Amount, InvalidInput, Millis, Resources, Run, Skyline, invalid};

const MAX_STAGES: usize = 1000;
const MAX_STAGE_CONTAINERS: u64 = 1_000_000;
const MAX_POINTS: usize = 10_000;
const MAX_SIZES: usize = 100;
/// A booking is changed once its demand is more or less than these multiples of what it was.
const GROWTH: f64 = 1.02;
const SHRINKAGE: f64 = 0.9;

/// Equal containers, in gangs that may run at different times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stage {
    pub containers: u64,
    /// For each container.
    pub resources: Resources,
    /// How many must run at once, which divides `containers`. By default, all of them.
    pub gang_size: Option<u64>,
    /// How long each gang runs.
    pub duration_ms: Millis,
}

impl Stage {
    pub fn gang_size(&self) -> u64 {
        self.gang_size.unwrap_or(self.containers)
    }

    /// What one gang needs.
    pub fn gang(&self) -> Resources {
        self.resources.map(|each| each * self.gang_size())
    }

    pub fn gangs(&self) -> u64 {
        self.containers / self.gang_size()
    }

    fn check(&self) -> Result<(), InvalidInput> {
        let Self { containers, duration_ms, .. } = *self;
        if !(1..=MAX_STAGE_CONTAINERS).contains(&containers) {
            Err(invalid!("it has {containers} containers; expected 1 to {MAX_STAGE_CONTAINERS}"))
        } else if !containers.is_multiple_of(self.gang_size()) {
            Err(invalid!("its {containers} containers are not whole gangs of {}", self.gang_size()))
        } else if !(1..=MAX_DURATION).contains(&duration_ms) {
            Err(invalid!("it lasts {duration_ms} ms; expected 1 to {MAX_DURATION}"))
        } else if self.resources == Resources::default() {
            Err("its containers need no resources".into())
        } else {
            Ok(())
        }
    }
}

/// How stages relate. These are YARN's `R_ANY`, `R_ALL`, `R_ORDER` and `R_ORDER_NO_GAP`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Interpreter {
    /// Only the first stage that fits
    Any,
    /// Every stage, at any time
    All,
    /// Each stage after the one before
    #[default]
    Order,
    /// The same, with no gap between or within them
    OrderNoGap,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Demand {
    /// Placed as one piece.
    Whole(Arc<Shape>),
    Stages(Interpreter, Vec<Stage>),
    /// A workflow, whose steps are placed one by one.
    Steps(Arc<Vec<StepDemand>>),
}

impl Demand {
    /// The skyline is counted from its first change point.
    pub fn whole(skyline: &Skyline, sizes: Vec<Resources>) -> Result<Self, InvalidInput> {
        let span = skyline.span();
        if skyline.is_empty() {
            return Err("the skyline is zero, so there is nothing to book".into());
        } else if span.end.saturating_sub(span.start) > MAX_DURATION || span.start < 0 {
            return Err("a skyline counts from 0, and lasts ten years at most".into());
        } else if skyline.points().len() > MAX_POINTS || sizes.len() > MAX_SIZES {
            return Err(invalid!("a skyline may have {MAX_POINTS} points and {MAX_SIZES} sizes"));
        } else if sizes.contains(&Resources::default()) {
            return Err("a container size is zero".into());
        }
        let skyline = skyline.shifted(-span.start).map_err(InvalidInput::new)?;
        Ok(Self::Whole(Shape::new(skyline, sizes).into()))
    }

    /// The same, sharing what it has beyond the mean of a pipeline's recent `runs`. Only a skyline in
    /// one piece can.
    pub fn sharing_margin<'a>(self, runs: impl Iterator<Item = &'a Run>) -> Self {
        let Self::Whole(shape) = self else { return self };
        let runs = runs.filter(|run| run.is_whole() && !run.excluded);
        let margin = pooling::margin(&shape.skyline, runs.flat_map(Run::skyline).collect());
        Self::Whole(Shape { margin, ..Arc::unwrap_or_clone(shape) }.into())
    }

    pub fn stages(interpreter: Interpreter, stages: Vec<Stage>) -> Result<Self, InvalidInput> {
        if !(1..=MAX_STAGES).contains(&stages.len()) {
            return Err(invalid!("there are {} stages; expected 1 to {MAX_STAGES}", stages.len()));
        }
        let mut total = Resources::default();
        for (number, stage) in (1..).zip(&stages) {
            stage.check().map_err(|error| invalid!("stage {number}: {error}"))?;
            total =
                (stage.resources.times(stage.containers).and_then(|all| all.checked_add(&total)))
                    .ok_or("the stages need more than any cluster has")?;
        }
        Ok(Self::Stages(interpreter, stages))
    }

    pub fn steps(steps: Vec<StepDemand>) -> Result<Self, InvalidInput> {
        let mut peaks = steps.iter().map(|step| step.shape.skyline.peak());
        match peaks.try_fold(Resources::default(), |total, peak| total.checked_add(&peak)) {
            None => Err("the steps need more than any cluster has".into()),
            Some(total) if total == Resources::default() => {
                Err("no step holds containers, so there is nothing to book".into())
            }
            Some(_) => Ok(Self::Steps(steps.into())),
        }
    }

    /// How long it takes with unlimited room.
    pub fn shortest(&self) -> Duration {
        Duration(match self {
            Self::Whole(shape) => shape.length() - shape.skyline.span().start,
            Self::Steps(all) => steps::shortest(all),
            Self::Stages(interpreter, stages) => {
                let lengths = stages.iter().map(|stage| stage.duration_ms);
                match interpreter {
                    Interpreter::Any => lengths.min().unwrap_or_default(),
                    Interpreter::All => lengths.max().unwrap_or_default(),
                    Interpreter::Order | Interpreter::OrderNoGap => lengths.sum(),
                }
            }
        })
    }

    /// Ever shorter beginnings of a skyline, from all that lies within `length` down to an eighth
    /// of that. An estimate's end is its margin for slow runs, so this gives up confidence first.
    pub fn beginnings(&self, length: Millis) -> impl Iterator<Item = Self> {
        let whole = if let Self::Whole(shape) = self { Some(shape) } else { None };
        whole.into_iter().flat_map(move |shape| {
            let ends = [8, 6, 4, 3, 2, 1].map(|eighths| length.min(shape.length()) * eighths / 8);
            let shorter = ends.into_iter().filter(|end| (1..shape.length()).contains(end));
            shorter.map(|end| Self::Whole(shape.with(shape.skyline.clipped(0..end)).into()))
        })
    }

    /// How many applications make up a run, where nothing else says.
    pub fn usual_jobs(&self) -> u32 {
        match self {
            Self::Whole(_) | Self::Stages(Interpreter::Any, _) => 1,
            Self::Stages(_, stages) => stages.len() as u32,
            Self::Steps(steps) => steps.len() as u32,
        }
    }

    pub fn sizes(&self) -> Vec<Resources> {
        match self {
            Self::Whole(shape) => shape.sizes(),
            Self::Stages(_, stages) => stages.iter().map(|stage| stage.resources.clone()).collect(),
            Self::Steps(steps) => steps.iter().flat_map(|step| step.shape.sizes()).collect(),
        }
    }

    /// Whether a booking made for `self` is worth changing to `new`. Growth matters sooner than
    /// shrinkage, since too little makes a run late and too much is only lent out.
    pub fn differs_materially(&self, new: &Self) -> bool {
        match (self, new) {
            (Self::Whole(old), Self::Whole(new)) => differs_materially(&old.skyline, &new.skyline),
            (Self::Steps(old), Self::Steps(new)) if old.len() == new.len() => {
                let [was, is] = [old, new].map(|all| steps::shortest(all) as f64);
                let step_differs = |(old, new): (&StepDemand, &StepDemand)| {
                    (&old.name, &old.after) != (&new.name, &new.after)
                        || differs_materially(&old.shape.skyline, &new.shape.skyline)
                };
                is > GROWTH * was
                    || is < SHRINKAGE * was
                    || old.iter().zip(&**new).any(step_differs)
            }
            _ => self != new,
        }
    }
}

/// No more than [`MAX_SIZES`], among which each of `sizes` fits in one that is little larger. Sizes
/// that are within some ratio of each other become one, and the ratio grows until few enough remain.
pub(crate) fn merged_upward(mut sizes: Vec<Resources>) -> Vec<Resources> {
    let mut log_ratio = 0.01;
    while sizes.len() > MAX_SIZES {
        let mut groups = BTreeMap::<_, Resources>::new();
        for size in &sizes {
            let bands = size.map(|amount| ((amount as f64).ln_1p() / log_ratio) as u64);
            let largest = groups.entry(bands).or_default();
            *largest = largest.upper(size);
        }
        // Each band is half of one of the next round's, so no error adds up.
        (sizes, log_ratio) = (groups.into_values().collect(), 2.0 * log_ratio);
    }
    sizes
}

fn differs_materially(old: &Skyline, new: &Skyline) -> bool {
    let mut both = old.clone();
    both.raise_to(new);
    let differs = |(resource, _)| {
        let [old, new, both] = [old, new, &both].map(|skyline| skyline.area(&resource) as f64);
        both > GROWTH * old || new < SHRINKAGE * old
    };
    both.peak().iter().any(differs) || !new.peak().fits_in(&old.peak())
}
