//! Puts together the advice for one kind of container, with its reasons and warnings.

use super::memory::{Basis, MemoryAdvice, MemoryModel};
use super::recommendation::{ContainerAdvice, ContainerSize, SizingEvidence};
use super::resize::Resize;
use super::samples::{Kind, Reading, Sample};
use super::{SizingSettings, cores, time_limit};
use crate::model::{Millis, Resource};
use crate::words::{count, length, percent};

/// What the recent runs show about one kind.
pub(super) struct KindModel {
    memory: MemoryModel,
    cores: Option<f64>,
}

impl KindModel {
    /// `samples` is oldest first, and not empty.
    pub fn fit(samples: &[Sample], settings: &SizingSettings) -> Self {
        Self {
            memory: MemoryModel::fit(samples, settings.kill_risk),
            cores: settings.may_lower.then(|| cores::advise(samples)).flatten(),
        }
    }

    pub fn follows_input(&self) -> bool {
        self.memory.main().follows_input()
    }

    pub fn resize(&self, settings: &SizingSettings) -> Resize {
        Resize { memory: self.memory.advise(settings), cores: self.cores }
    }
}

/// The advice, and its warnings.
pub(super) fn advise(
    kind: Kind,
    samples: &[Sample],
    settings: &SizingSettings,
) -> (ContainerAdvice, Vec<String>) {
    let model = KindModel::fit(samples, settings);
    let Resize { memory, cores } = model.resize(settings);
    let newest = &samples[samples.len() - 1];
    let vcores = Resource::Vcores.to_float(newest.requested.get(&Resource::Vcores));
    let requested = size(|of| of(newest).requested, Some(vcores).filter(|vcores| *vcores > 0.0));
    let used = size(
        |of| samples.iter().filter_map(|one| of(one).peak).max(),
        samples
            .iter()
            .filter_map(|one| one.busy_cores)
            .reduce(f64::max)
            .map(|busy| rounded(busy, 2)),
    );
    let recommended = ContainerSize {
        memory_mb: memory.memory_mb.or(requested.memory_mb),
        vcores: cores.or(requested.vcores),
        time_ms: time_limit::advise(samples, cores, settings.input_bytes),
        heap_mb: memory.heap_mb.or(requested.heap_mb),
        overhead_mb: memory.overhead_mb.or(requested.overhead_mb),
    };
    let runs_where =
        |test: &dyn Fn(&Sample) -> bool| samples.iter().filter(|one| test(one)).count();
    let limit = recommended.time_ms.map_or(u64::MAX, Millis::unsigned_abs);
    let evidence = SizingEvidence {
        runs: samples.len(),
        measured_runs: model.memory.main().measured_runs,
        memory_kills: runs_where(&Sample::was_killed_for_memory),
        timeouts: runs_where(&|one| one.time.killed_at.is_some()),
        over_time_limit: runs_where(&|one| one.time.peak > Some(limit)),
        kill_chance: memory.kill_chance.map(|chance| rounded(chance, 4)),
        reasons: Vec::new(),
    };
    let mut advice = ContainerAdvice {
        step: kind.step,
        role: kind.role,
        requested,
        used,
        recommended,
        evidence,
    };
    let reasons = [
        Some(memory_reason(&advice, &memory, &model, settings)),
        cores_reason(&advice).or_else(|| idle_cores_reason(&advice, newest)),
        time_reason(&advice),
    ];
    advice.evidence.reasons = reasons.into_iter().flatten().collect();
    let warnings = warnings(&advice, samples, &memory, settings);
    (advice, warnings)
}

fn size(
    amount: impl Fn(fn(&Sample) -> Reading) -> Option<u64>,
    vcores: Option<f64>,
) -> ContainerSize {
    ContainerSize {
        memory_mb: amount(|one| one.memory),
        vcores,
        time_ms: amount(|one| one.time).map(|millis| millis as Millis),
        heap_mb: amount(|one| one.heap),
        overhead_mb: amount(|one| one.overhead),
    }
}

fn rounded(figure: f64, places: i32) -> f64 {
    (figure * 10f64.powi(places)).round() / 10f64.powi(places)
}

fn memory_reason(
    advice: &ContainerAdvice,
    memory: &MemoryAdvice,
    model: &KindModel,
    settings: &SizingSettings,
) -> String {
    let runs = count(advice.evidence.measured_runs, "measured run");
    match memory.basis {
        Basis::Unmeasured => "memory stays, since no successful run's peak was measured".into(),
        Basis::LeftAlone if settings.may_lower => {
            "memory stays, since the job may rely on it in a way that its log does not measure"
                .into()
        }
        Basis::LeftAlone => "memory stays, since it is lowered only with --right-size".into(),
        Basis::AtTheLimit => {
            "memory stays, since its peaks are near the limit with no kill, as page cache or garbage can be"
                .into()
        }
        Basis::Peaks if settings.input_bytes.is_none() && model.follows_input() => {
            format!(
                "memory is fitted to the peaks of {runs}; they follow the input's size, so give --input-bytes for a closer fit"
            )
        }
        Basis::Peaks => format!("memory is fitted to the peaks of {runs}"),
        Basis::Input | Basis::Extrapolation => format!("memory follows the input's size in {runs}"),
        Basis::Kill => "memory is above the size at which a run was killed".into(),
    }
}

fn cores_reason(
    ContainerAdvice { requested, used, recommended, .. }: &ContainerAdvice,
) -> Option<String> {
    let busy = used.vcores.filter(|_| recommended.vcores < requested.vcores)?;
    Some(format!(
        "cores are cut, since at most {busy} were busy on average; a run may take up to {} longer",
        percent(cores::MAX_SLOWDOWN - 1.0)
    ))
}

fn idle_cores_reason(advice: &ContainerAdvice, newest: &Sample) -> Option<String> {
    let (busy, _) = advice.idle_cores().filter(|_| newest.cores_are_fixed)?;
    Some(format!(
        "cores stay, though at most {busy} were busy on average, since they may be ranks or task \
         slots; if they are threads, ask for fewer"
    ))
}

fn time_reason(
    ContainerAdvice { requested, used, recommended, evidence, .. }: &ContainerAdvice,
) -> Option<String> {
    let longest = used.time_ms.filter(|_| recommended.time_ms != requested.time_ms)?;
    Some(format!(
        "the time limit would have killed {} of {}, of which the longest took {}",
        evidence.over_time_limit,
        count(evidence.runs, "run"),
        length(longest)
    ))
}

fn warnings(
    advice @ ContainerAdvice { evidence, .. }: &ContainerAdvice,
    samples: &[Sample],
    memory: &MemoryAdvice,
    settings: &SizingSettings,
) -> Vec<String> {
    let whose = advice.title();
    let happened = |what: &str, test: &dyn Fn(&Sample) -> bool| {
        let ago = match samples.iter().rev().position(test)? {
            0 => "the newest".into(),
            runs => format!("one {} ago", count(runs, "run")),
        };
        let times = samples.iter().filter(|one| test(one)).count();
        Some(format!(
            "{whose} {what} in {times} of {}, most recently in {ago}",
            count(evidence.runs, "run")
        ))
    };
    let risky =
        evidence.kill_chance.filter(|chance| settings.may_lower && *chance > settings.kill_risk);
    let ContainerAdvice { requested, used, recommended, .. } = advice;
    let is_cut = recommended.memory_mb < requested.memory_mb && memory.basis == Basis::Peaks;
    let kills = |one: &Sample| is_cut && memory.kills_of(one) > Some(0);
    let is_tight = evidence.timeouts == 0
        && used
            .time_ms
            .zip(recommended.time_ms)
            .is_some_and(|(longest, limit)| longest * 10 > limit * 8);
    let warnings = [
        happened("needed more memory than is recommended", &kills),
        is_tight.then(|| {
            format!(
                "{whose} has come within a fifth of its time limit; raise that if its queue allows"
            )
        }),
        happened("was killed for memory", &Sample::was_killed_for_memory),
        happened("reached its time limit", &|one| one.time.killed_at.is_some()),
        (memory.basis == Basis::Extrapolation).then(|| {
            format!("{whose} has never had so large an input, so its memory is extrapolated")
        }),
        risky.map(|chance| {
            format!(
                "{whose} runs close to its memory limit, with a {} chance of a kill",
                percent(chance)
            )
        }),
    ];
    warnings.into_iter().flatten().collect()
}
