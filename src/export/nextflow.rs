//! A Nextflow config, with a `withName` selector for each process that there is evidence about.
//!
//! Each limit is a ladder, whose retries climb back to what the process had, and then past it as the
//! process's own retries might have. A size that the newest run already had is written again, since that run may have had
//! it from an earlier export.

use super::exporter::{Circumstances, Exporter, Setting, Translation};
use crate::model::nextflow::{ERROR_ACTION, IGNORE, RETRY, SOURCE};
use crate::model::time::MINUTE;
use crate::model::{Attempt, InvalidInput, Job, Resource, Status};
use crate::sizing::{ContainerAdvice, StepAdvice};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "nextflow",
    title: "Nextflow",
    about: "A config for nextflow run -c",
    books_for_a_user: false,
    export: |_, circumstances| export(&circumstances),
};

/// Enough to reach the top of any ladder.
const MIN_RETRIES: usize = 3;
/// A task's limit also covers Nextflow's wrapper and any container runtime, which its peak does not.
const MIN_MEMORY_MB: u64 = 256;
/// Where a trace does not show what a process had, it is taken to be this many times its first rung.
const UNKNOWN_HEIGHT: u64 = 4;

const UNKNOWN_MEMORY: &str = "some processes show no memory, so their ladders may end below what \
    they had; add memory to trace.fields";
const OWN_RETRIES: &str = "a process's own errorStrategy and maxRetries, which a trace shows only \
    once they are used; change 'terminate' to 'ignore' for any whose failures are to be ignored";

fn export(circumstances: &Circumstances) -> Result<Translation, InvalidInput> {
    let processes: Vec<_> = circumstances.steps.iter().filter_map(Process::new).collect();
    if processes.is_empty() {
        return Err("its processes are not known; import the workflow's trace files".into());
    }
    let (mut blocks, mut settings, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    let mut any_is_blind = false;
    for process in &processes {
        let directives = process.directives(circumstances.right_size);
        let name = process.name();
        if directives.is_empty() {
            continue;
        } else if let Some(obstacle) = process.obstacle(&processes) {
            losses.push(format!("{name} is left as it is, since {obstacle}"));
            continue;
        }
        let is_blind = |one: &Directive| one.name == "memory" && one.present.is_none();
        any_is_blind |= directives.iter().any(is_blind);
        let lines = directives.iter().map(|one| format!("        {} = {}\n", one.name, one.code));
        let lines: String = lines.collect();
        blocks.push(format!("    withName: '{}' {{\n{lines}    }}\n", selector(name)));
        settings.extend(directives.into_iter().map(|directive| directive.into_setting(name)));
    }
    blocks.sort();
    let sets_retries = settings.iter().any(|setting| setting.name == "errorStrategy");
    let general =
        [(any_is_blind, UNKNOWN_MEMORY), (sets_retries, OWN_RETRIES), (true, "all timing")];
    losses.extend(general.into_iter().filter(|(applies, _)| *applies).map(|(_, loss)| loss.into()));
    Ok(Translation {
        text: format!("process {{\n{}}}", blocks.concat()),
        arguments: Vec::new(),
        enforced: false,
        enforcement: "Nothing is booked. Save this, and give it to `nextflow run` with -c.".into(),
        losses,
        settings,
    })
}

struct Directive {
    name: &'static str,
    /// In Groovy.
    code: String,
    /// For people to read, as `present` is.
    ours: String,
    present: Option<String>,
    if_exceeded: &'static str,
}

impl Directive {
    fn into_setting(self, process: &str) -> Setting {
        Setting {
            step: Some(process.into()),
            name: self.name.into(),
            present: self.present,
            ours: Some(self.ours),
            if_exceeded: self.if_exceeded.into(),
        }
    }

    /// `rungs` has the amount for each attempt, and the last is for all later ones too.
    fn ladder(name: &'static str, unit: &str, rungs: &[u64], had: Option<u64>) -> Self {
        let (top, lower) = rungs.split_last().expect("there is a first attempt");
        let tests =
            (1..).zip(lower).map(|(n, rung)| format!("task.attempt == {n} ? {rung}.{unit} : "));
        let amounts: Vec<_> = rungs.iter().map(|rung| format!("{rung} {unit}")).collect();
        Self {
            name,
            code: format!("{{ {}{top}.{unit} }}", tests.collect::<String>()),
            ours: amounts.join(", then "),
            present: had.map(|had| format!("{had} {unit}")),
            if_exceeded: "The task is killed where the executor enforces it. A retry gets more.",
        }
    }
}

/// A step that is known from traces.
struct Process<'a> {
    step: &'a StepAdvice,
    advice: &'a ContainerAdvice,
    newest: &'a [Job],
}

impl<'a> Process<'a> {
    fn new(step: &'a StepAdvice) -> Option<Self> {
        let newest = step.runs.first()?;
        let is_traced = newest.iter().all(|task| task.source.as_str() == SOURCE);
        is_traced.then_some(Self { step, advice: step.containers.first()?, newest })
    }

    fn name(&self) -> &'a str {
        &self.step.name
    }

    fn tasks(&self) -> impl Iterator<Item = &'a Job> + use<'a> {
        self.step.runs.iter().flatten()
    }

    fn has_directive(&self, name: &str) -> bool {
        self.newest.iter().any(|task| task.launch.contains_key(name))
    }

    /// Without `right_size`, only a kill is a reason to touch it, and its retries stay its own.
    fn directives(&self, right_size: bool) -> Vec<Directive> {
        let ContainerAdvice { requested, recommended, evidence, .. } = self.advice;
        let is_sized = right_size && evidence.measured_runs > 0;
        let minutes = |millis: i64| millis.unsigned_abs().div_ceil(MINUTE.unsigned_abs());
        let mut directives = Vec::new();

        if let Some(first) = recommended.memory_mb.filter(|_| is_sized || evidence.memory_kills > 0)
        {
            let least = requested.memory_mb.map_or(MIN_MEMORY_MB, |had| had.min(MIN_MEMORY_MB));
            let first = first.max(least).max(self.memory_learnt_from_retries());
            let rungs = self.rungs(first, memory_mb);
            directives.push(Directive::ladder("memory", "MB", &rungs, requested.memory_mb));
        }
        // A process that had no time limit is not given one.
        if let Some((first, had)) = recommended.time_ms.zip(requested.time_ms)
            && (is_sized || evidence.timeouts > 0)
        {
            let rungs = self.rungs(minutes(first), |attempt| attempt.time_limit_ms.map(minutes));
            directives.push(Directive::ladder("time", "min", &rungs, Some(minutes(had))));
        }
        if let Some(cpus) = recommended.vcores.filter(|_| is_sized && self.has_directive("cpus")) {
            let cpus = (cpus.ceil() as u64).max(1).to_string();
            directives.push(Directive {
                name: "cpus",
                code: cpus.clone(),
                ours: cpus,
                present: requested.vcores.map(|had| had.to_string()),
                if_exceeded: "The task runs more slowly.",
            });
        }
        if is_sized && !directives.is_empty() {
            directives.extend(self.retries());
        }
        directives
    }

    /// The cluster may refuse more than the process ever had, so that is tried last. It is never
    /// tried where failures are ignored, since such a refusal can stop the whole workflow.
    fn rungs(&self, first: u64, amount: impl Fn(&Attempt) -> Option<u64>) -> Vec<u64> {
        // A task that fails for another reason climbs every rung, which must not raise the next top.
        let counted = self.tasks().flat_map(|task| {
            let attempts = task.attempts.iter().enumerate();
            attempts.filter(|(number, one)| *number == 0 || one.status == Status::Succeeded)
        });
        let unknown = first.saturating_mul(UNKNOWN_HEIGHT);
        let top = counted.map(|(_, one)| amount(one).unwrap_or(unknown)).fold(first, u64::max);
        let mut rungs = vec![first, first.saturating_mul(2).min(top), top];
        rungs.extend((self.final_action() != Some(IGNORE)).then(|| top.saturating_mul(2)));
        rungs.dedup();
        rungs
    }

    /// A program that is short of memory may exit with any code, and then no kill is on record. It
    /// shows as a run in which most tasks failed at a lowered size, and then passed with more.
    fn memory_learnt_from_retries(&self) -> u64 {
        let unlowered = self.tasks().filter_map(|task| memory_mb(first_attempt(task))).max();
        let passed_with_more = |task: &Job| {
            let (first, last) = (first_attempt(task), &task.attempts.last);
            let is_unexplained = first.cause.is_none() && last.status == Status::Succeeded;
            memory_mb(last).filter(|mb| is_unexplained && Some(*mb) > memory_mb(first))
        };
        let of_run = |tasks: &Vec<Job>| {
            let passed: Vec<_> = tasks.iter().filter_map(passed_with_more).collect();
            passed.iter().copied().max().filter(|_| 2 * passed.len() > tasks.len())
        };
        self.step.runs.iter().filter_map(of_run).max().min(unlowered).unwrap_or(0)
    }

    /// Every failure is tried again, since a program that is short of memory may exit with any code.
    fn retries(&self) -> [Directive; 2] {
        let seen = self.tasks().map(|task| task.attempts.earlier.len());
        let retries = seen.fold(MIN_RETRIES, usize::max);
        let own = self.final_action();
        let (last, if_exceeded) = match own {
            Some(IGNORE) => ("ignore", "The failure is ignored."),
            Some("FINISH") => ("finish", "The workflow ends when its running tasks have."),
            _ => ("terminate", "The workflow stops."),
        };
        let strategy = Directive {
            name: "errorStrategy",
            code: format!("{{ task.attempt <= {retries} ? 'retry' : '{last}' }}"),
            ours: format!("retry, then {last}"),
            present: own.map(str::to_lowercase),
            if_exceeded,
        };
        let (code, ours) = (retries.to_string(), retries.to_string());
        [strategy, Directive { name: "maxRetries", code, ours, present: None, if_exceeded }]
    }

    /// What Nextflow last did when it gave up on a task, if its trace has `error_action`.
    fn final_action(&self) -> Option<&'a str> {
        let actions = self.tasks().filter_map(|task| task.launch.get(ERROR_ACTION));
        actions.map(String::as_str).find(|action| *action != RETRY)
    }

    /// Why a selector for it could break the workflow.
    fn obstacle(&self, all: &[Self]) -> Option<String> {
        let scoped = format!(":{}", self.name());
        let first_size = |task: &'a Job| Some(&first_attempt(task).used.first()?.size);
        // A cached task has the size of the run that made it.
        let ran = self.newest.iter().filter(|task| !task.containers.is_empty());
        let mut sizes = ran.filter_map(first_size);
        let may_be_ignored = |task: &Job| {
            task.status() == Status::Failed
                && task.attempts.last.cause.is_none()
                && !task.launch.contains_key(ERROR_ACTION)
        };
        if let Some(other) = all.iter().find(|other| other.name().ends_with(&scoped)) {
            Some(format!("a selector for it would also match {}", other.name()))
        } else if sizes.next().is_some_and(|first| sizes.any(|size| size != first)) {
            Some("it works out a size for each task".into())
        } else {
            self.tasks().any(may_be_ignored).then(|| {
                "its failures may be ignored; add error_action to trace.fields to show that".into()
            })
        }
    }
}

fn first_attempt(task: &Job) -> &Attempt {
    task.attempts.earlier.first().unwrap_or(&task.attempts.last)
}

fn memory_mb(attempt: &Attempt) -> Option<u64> {
    Some(attempt.used.first()?.size.get(&Resource::Memory)).filter(|mb| *mb > 0)
}

/// A name as a Java regular expression inside a Groovy string. Any character that either could
/// misread is given by its number.
fn selector(name: &str) -> String {
    let escaped = |c: char| match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | ':' => c.to_string(),
        _ => format!(r"\\x{{{:x}}}", u32::from(c)),
    };
    name.chars().map(escaped).collect()
}
