//! Sizes a container's memory, or for a JVM its heap and overhead, each from its own measure.

use super::kills::RAISE;
use super::limit::LimitEvidence;
use super::samples::{Reading, Sample};
use super::{DEFAULT_KILL_RISK, SizingSettings};

/// A peak above this multiple of the limit shows that the limit is not enforced.
const OVERSHOOT: f64 = 1.02;
/// For so many runs after a kill, the size covers that run's peak, however rare it seems.
const RUNS_TO_COVER_A_KILL: usize = 2;

/// Page cache fills whatever is free.
const WHOLE: Part =
    Part { of: |sample| sample.memory, least_mb: 32, factor: 1.0, reserve_mb: 0, full_from: 0.98 };
/// Spark keeps 300 MB of a heap for itself, and a collector slows down as the rest fills. Garbage
/// piles up until most of it has.
const HEAP: Part = Part {
    of: |sample| sample.heap,
    least_mb: 512,
    factor: 1.25,
    reserve_mb: 300,
    full_from: 0.75,
};
/// The least is Spark's own default.
const OVERHEAD: Part = Part { of: |sample| sample.overhead, least_mb: 384, ..WHOLE };

/// A part of a container's memory that has a limit of its own.
struct Part {
    of: fn(&Sample) -> Reading,
    /// It is never lowered below this.
    least_mb: u64,
    /// It is given this many times its forecast peak, and the reserve.
    factor: f64,
    reserve_mb: u64,
    /// A peak from this share of the limit up to the limit may show only how much room there was.
    full_from: f64,
}

struct PartModel {
    part: &'static Part,
    evidence: LimitEvidence,
    /// Most peaks were at the limit, with no kill, so they do not show what is needed.
    is_at_the_limit: bool,
}

pub(super) struct MemoryModel {
    whole: PartModel,
    /// The heap and the overhead.
    jvm: Option<[PartModel; 2]>,
    /// The cluster rounds a container up to a multiple of this.
    unit_mb: u64,
    /// Something that was not measured may rely on the room that would be taken away.
    is_fixed: bool,
}

/// Each amount is `None` where there is no evidence for setting it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MemoryAdvice {
    pub memory_mb: Option<u64>,
    pub heap_mb: Option<u64>,
    pub overhead_mb: Option<u64>,
    pub kill_chance: Option<f64>,
    pub basis: Basis,
}

/// What decided an amount, from the least to the most worth telling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    #[default]
    Unmeasured,
    LeftAlone,
    AtTheLimit,
    Peaks,
    Input,
    Extrapolation,
    Kill,
}

#[derive(Clone, Copy)]
struct PartAdvice {
    mb: Option<u64>,
    kill_chance: Option<f64>,
    basis: Basis,
}

impl MemoryModel {
    /// `samples` is oldest first, and not empty.
    pub fn fit(samples: &[Sample], risk: f64) -> Self {
        let newest = &samples[samples.len() - 1];
        let fit = |part| PartModel::fit(part, samples, risk);
        Self {
            whole: fit(&WHOLE),
            jvm: newest.is_jvm().then(|| [fit(&HEAP), fit(&OVERHEAD)]),
            unit_mb: samples.iter().map(|one| one.memory_unit_mb).min().unwrap_or(1),
            is_fixed: newest.memory_is_fixed,
        }
    }

    /// The part that is sized first: a JVM's heap, or else the whole.
    pub fn main(&self) -> &LimitEvidence {
        &self.jvm.as_ref().map_or(&self.whole, |[heap, _]| heap).evidence
    }

    pub fn advise(&self, settings: &SizingSettings) -> MemoryAdvice {
        let settings =
            &SizingSettings { may_lower: settings.may_lower && !self.is_fixed, ..*settings };
        let Some([heap, overhead]) = &self.jvm else {
            let PartAdvice { mb, kill_chance, basis } = self.whole.advise(settings);
            let memory_mb = mb.map(|mb| mb.next_multiple_of(self.unit_mb));
            return MemoryAdvice { memory_mb, kill_chance, basis, ..MemoryAdvice::default() };
        };
        let (new_heap, mut new_overhead) = (heap.advise(settings), overhead.advise(settings));
        let [old_heap, old_overhead] =
            [heap, overhead].map(|part| part.evidence.requested.unwrap_or(0));
        let heap_mb = new_heap.mb.unwrap_or(old_heap);
        // The overhead's peak is an upper bound, so only a kill may make the container grow for it.
        if new_overhead.basis != Basis::Kill {
            let room = old_overhead + old_heap.saturating_sub(heap_mb);
            new_overhead.mb = new_overhead.mb.map(|mb| mb.min(room));
        }
        let rest = |whole: u64| whole.saturating_sub(old_heap + old_overhead);
        let whole =
            self.whole.evidence.requested.filter(|_| new_heap.mb.or(new_overhead.mb).is_some());
        let memory_mb =
            whole.map(|whole| rest(whole) + heap_mb + new_overhead.mb.unwrap_or(old_overhead));
        let chances = [new_heap, new_overhead].into_iter().filter_map(|part| part.kill_chance);
        MemoryAdvice {
            memory_mb: memory_mb.map(|mb| mb.next_multiple_of(self.unit_mb)),
            heap_mb: new_heap.mb,
            overhead_mb: new_overhead.mb,
            kill_chance: chances.reduce(f64::max),
            basis: new_heap.basis.max(new_overhead.basis),
        }
    }
}

impl MemoryAdvice {
    /// How many times a run would have been killed, and retried with more, before it fitted.
    /// `None` if its peak was not measured.
    pub fn kills_of(&self, sample: &Sample) -> Option<u32> {
        // A JVM's heap cannot outgrow its limit unseen, so the rest is judged by the whole.
        let parts = [(self.memory_mb, sample.memory.peak), (self.heap_mb, sample.heap.peak)];
        let kills = |(limit, peak): (Option<u64>, Option<u64>)| {
            let (limit, peak) = (limit?, peak?);
            (0..).find(|kills| limit.saturating_mul(RAISE.saturating_pow(*kills)) >= peak)
        };
        let judged = if sample.heap.peak.is_some() && self.overhead_mb.is_none() { 1 } else { 0 };
        parts.into_iter().skip(judged).filter_map(kills).max()
    }
}

impl PartModel {
    fn fit(part: &'static Part, samples: &[Sample], risk: f64) -> Self {
        let measured = samples.iter().filter(|one| one.succeeded).map(part.of);
        let shares = measured.filter_map(|one| Some(one.peak? as f64 / one.allocated? as f64));
        let newest: Vec<_> = shares.rev().take(10).collect();
        let full =
            newest.iter().filter(|share| (part.full_from..=OVERSHOOT).contains(*share)).count();
        let evidence = LimitEvidence::new(samples, part.of, risk);
        Self { part, evidence, is_at_the_limit: 2 * full > newest.len() }
    }

    fn advise(&self, settings: &SizingSettings) -> PartAdvice {
        let Part { least_mb, factor, reserve_mb, .. } = *self.part;
        let LimitEvidence { requested, most_allocated, highest_peak, .. } = self.evidence;
        let forecast =
            self.evidence.forecast(settings.input_bytes).filter(|_| !self.is_at_the_limit);
        let mut basis = match &forecast {
            None if self.is_at_the_limit => Basis::AtTheLimit,
            None => Basis::Unmeasured,
            Some(_) if !settings.may_lower => Basis::LeftAlone,
            Some(forecast) if forecast.extrapolates => Basis::Extrapolation,
            Some(forecast) if forecast.follows_input => Basis::Input,
            Some(_) => Basis::Peaks,
        };
        // More than was ever allocated may fit no node, so it takes a reason.
        let may_grow = !self.evidence.kills.is_empty()
            || highest_peak > most_allocated
            || basis == Basis::Extrapolation
            || settings.kill_risk < DEFAULT_KILL_RISK;
        let measured = forecast.as_ref().map(|forecast| {
            let mb = rounded_up(forecast.limit(settings.kill_risk) * factor + reserve_mb as f64);
            // The job may have changed, and its next run is most likely to be like its last.
            let newest = self.evidence.newest_peak.filter(|_| !forecast.follows_input);
            let mb = mb.max(newest.map_or(0, |peak| rounded_up(peak as f64 * factor * OVERSHOOT)));
            let mb = mb.max(least_mb.min(requested.unwrap_or(least_mb)));
            most_allocated.filter(|_| !may_grow).map_or(mb, |most| mb.min(most))
        });

        let floor = match settings.may_lower && measured.is_some() {
            true => self.floor_beside_peaks(settings.input_bytes),
            false => self.evidence.enough_for_open_kills(),
        };
        if floor > measured.filter(|_| settings.may_lower) {
            basis = Basis::Kill;
        }
        let mb = measured.filter(|_| settings.may_lower || floor.is_some()).max(floor);
        let chance =
            forecast.zip(mb.or(requested)).map(|(forecast, mb)| forecast.chance_above(mb as f64));
        PartAdvice { mb, kill_chance: chance, basis }
    }

    /// The least that the kills allow, where the forecast does not already tell of them.
    fn floor_beside_peaks(&self, input_bytes: Option<f64>) -> Option<u64> {
        let counted = self.evidence.kills.iter().filter(|kill| {
            let is_smaller = input_bytes.is_some() && input_bytes < kill.input_bytes;
            !kill.is_explained || kill.age <= RUNS_TO_COVER_A_KILL && !is_smaller
        });
        counted.map(|kill| kill.enough).max()
    }
}

/// To a figure with seven significant bits, such as 2,368, which adds under 2%.
fn rounded_up(mb: f64) -> u64 {
    let mb = (mb.ceil() as u64).clamp(1, crate::model::Resources::MAX);
    mb.next_multiple_of(1 << mb.ilog2().saturating_sub(6))
}
