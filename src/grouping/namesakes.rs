//! Tells apart different work that has the same name.
//!
//! A name that somebody chose is one pipeline, unless users run jobs of very different sizes under
//! it. A name that nobody chose, such as `wrap` or a bare hash, says nothing about the work. Such
//! runs are divided by user, script, size and time of day, and what does not recur is left alone.
//!
//! Where a name is divided, the part with the earliest run keeps the shortest name. Other parts are
//! named after their own earliest run, so later runs rename nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::run_ids::NameTemplate;
use super::traits::{Footprint, RunTraits};
use super::words::ParsedName;
use super::{GroupingReason, checksum, group_by, sql};
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, MINUTE};

/// Each of these is somebody at a keyboard, and recurs no more than a terminal does.
static INTERACTIVE: LazyLock<Regex> = lazy_regex!(
    r"(?ix) ^(
        spark[\ -]?shell | databricks\ shell | sparkr | sparklyr | sparksql::.*
      | thrift\ jdbc.* | zeppelin | livy-session | flink\ session\ cluster
      | (spawner-)?jupyter([-_\ ]?(hub|lab|notebook))? | rstudio([-_\ ]server)? | (vs)?code-server
      | _?interactive | sinteractive | salloc | qlogin | qrlogin | (/bin/)?(ba|z|t?c)?sh
      | (ondemand/)?(sys|dev)/dashboard.* | ood[-_\ /](jupyter|rstudio|desktop|matlab|vscode).*
    )$"
);
/// What a tool calls every job, whatever it does.
static OPAQUE: LazyLock<Regex> = lazy_regex!(
    r#"(?isx) ^(
        hive | hive\ on\ spark.* | pyspark[\ -]?shell | spark | livy-batch | tez | application
      | /\*\ \{"app":\ "dbt.*
    )$"#
);
/// Default names, and names that many people choose.
static GENERIC: LazyLock<Regex> = lazy_regex!(
    r"(?ix) ^(
        n/a | arrow-spark | piglatin:defaultjobname | streamjob\.jar
      | wrap | sbatch | allocation | python\d? | (job|run|submit|script|test|main|app)(\.\w+)?
    )$"
);
/// Names that say as little, but that one pipeline often has to itself. It gets the name unchanged.
static VAGUE: LazyLock<Regex> = lazy_regex!(
    r"(?ix) ^(
        \(null\) | stdin | srun | mpirun | singularity | apptainer | airflow-spark | dask-worker
      | python[\d.]+ | rscript | java | matlab | julia | untitled(\.\w+)? | default(-name)?
      | queryresult\.jar | flink\ (per-job|application)\ cluster | (slurm|s?batch|jobscript)(\.sh)?
      | (my|slurm|batch|spark) [-_\ ]? (job|script|test|app) (\.\w+)?
    )$"
);

/// Runs keep to one time of day if no wider gap divides them. It allows for a change of the clocks.
const SAME_TIME_OF_DAY: Millis = 75 * MINUTE;

/// The pipeline of each of `runs`, and the reason for it.
pub(super) fn tell_apart(
    templates: &[NameTemplate],
    runs: &[RunTraits],
) -> Vec<(String, GroupingReason)> {
    let pipelines = vec![(String::new(), GroupingReason::Name); runs.len()];
    let mut namesakes = Namesakes { templates, runs, pipelines };
    for mut group in group_by(0..runs.len(), |run| &templates[runs[*run].name].text) {
        group.sort_unstable_by_key(|run| (runs[*run].first, runs[*run].in_workflow));
        namesakes.place(&templates[runs[group[0]].name].text, group);
    }
    namesakes.pipelines
}

/// Its methods take runs as indexes into `runs`, earliest first.
struct Namesakes<'a> {
    templates: &'a [NameTemplate],
    runs: &'a [RunTraits<'a>],
    pipelines: Vec<(String, GroupingReason)>,
}

impl<'a> Namesakes<'a> {
    fn place(&mut self, template: &str, group: Vec<usize>) {
        let name = if template.is_empty() { "unnamed" } else { template };
        let had_name = group.iter().any(|run| self.runs[*run].first.name.as_deref() != Some(""));
        let is_opaque = (template.is_empty() && had_name) || OPAQUE.is_match(name);
        if INTERACTIVE.is_match(name) {
            return self.leave_alone(name, &group, GroupingReason::Interactive);
        }
        let is_default = is_opaque || template.is_empty() || GENERIC.is_match(name);
        let is_vague = !is_default && (VAGUE.is_match(name) || sql::is_cut_before_table(name));
        let mut rest = Vec::new();
        for run in group {
            let RunTraits { first, in_workflow, .. } = self.runs[run];
            // The jobs of a workflow differ in size, and must stay together all the same.
            self.pipelines[run] = match first.detail("signature") {
                _ if !is_default && in_workflow => (name.into(), GroupingReason::Workflow),
                Some(plan) if is_default => (format!("{name} ({plan})"), GroupingReason::Script),
                _ if in_workflow => (format!("{name} ({})", self.user(run)), GroupingReason::User),
                _ => {
                    rest.push(run);
                    continue;
                }
            };
        }
        let mut by_user = group_by(rest, |run| self.user(*run));
        by_user.sort_unstable_by_key(|runs| self.runs[runs[0]].first);
        if !is_default && !is_vague {
            return self.place_chosen(name, &by_user);
        }
        for (nth, runs) in by_user.into_iter().enumerate() {
            let shortest = match is_vague && nth == 0 {
                true => name.into(),
                false => format!("{name} ({})", self.user(runs[0])),
            };
            self.place_default(name, &shortest, runs, is_opaque);
        }
    }

    /// The first user keeps the name, and shares it with those whose jobs are like theirs.
    fn place_chosen(&mut self, name: &str, by_user: &[Vec<usize>]) {
        let mut original = None;
        for runs in by_user {
            let typical = Footprint::typical(self.footprints(runs));
            let is_alike =
                Footprint::are_alike([*original.get_or_insert(typical), typical].into_iter());
            for run in runs {
                self.pipelines[*run] = match is_alike {
                    true => (name.into(), self.templates[self.runs[*run].name].reason),
                    false => (format!("{name} ({})", self.user(*run)), GroupingReason::User),
                };
            }
        }
    }

    /// Places one user's runs of a name that says nothing about them.
    fn place_default(&mut self, name: &str, shortest: &str, runs: Vec<usize>, is_opaque: bool) {
        let (earliest, user) = (runs[0], self.user(runs[0]));
        self.leave_alone(name, &runs, GroupingReason::LeftAlone);
        for same_script in group_by(runs, |run| self.script(*run)) {
            let script = self.script(same_script[0]);
            for same_size in self.by_size(same_script) {
                let [millicores, memory_mb] = self.runs[same_size[0]].footprint.request;
                let size = format!("{} vcores, {memory_mb} MB", millicores as f64 / 1000.0);
                for (part, time) in self.recurring_parts(same_size, is_opaque) {
                    let reason = match (&time, &script) {
                        (Some(_), _) => GroupingReason::TimeOfDay,
                        (None, Some(_)) => GroupingReason::Script,
                        (None, None) if part[0] == earliest => GroupingReason::User,
                        (None, None) => GroupingReason::Size,
                    };
                    let marks = [Some(user), script.as_deref(), Some(&size), time.as_deref()];
                    let marks: Vec<_> = marks.into_iter().flatten().collect();
                    let pipeline = match part[0] == earliest {
                        true => shortest.into(),
                        false => format!("{name} ({})", marks.join(", ")),
                    };
                    part.iter().for_each(|run| self.pipelines[*run] = (pipeline.clone(), reason));
                }
            }
        }
    }

    /// Divides runs by what they asked for. A size that takes over from a close one is a retuning.
    fn by_size(&self, runs: Vec<usize>) -> Vec<Vec<usize>> {
        let request = |run: usize| self.runs[run].footprint.request;
        let mut sizes = group_by(runs, |run| request(*run));
        sizes.sort_unstable_by_key(|runs| self.runs[runs[0]].first);
        let mut joined: Vec<Vec<usize>> = Vec::new();
        for size in sizes {
            let continues = |earlier: &&mut Vec<usize>| {
                let (last, next) = (earlier[earlier.len() - 1], size[0]);
                let (old, new) = (request(last), request(next));
                earlier.len() >= 3
                    && self.runs[last].submit_ms() < self.runs[next].submit_ms()
                    && (0..2).all(|axis| old[axis].max(new[axis]) / 2 <= old[axis].min(new[axis]))
            };
            match joined.last_mut().filter(continues) {
                Some(earlier) => earlier.extend(size),
                None => joined.push(size),
            }
        }
        joined
    }

    /// The pipelines among runs of one size, each with its time of day if that tells it apart.
    fn recurring_parts(
        &self,
        runs: Vec<usize>,
        is_opaque: bool,
    ) -> Vec<(Vec<usize>, Option<String>)> {
        if self.runs[runs[0]].first.detail("script").is_some() {
            return vec![(runs, None)];
        }
        let daily: Vec<_> =
            self.by_time_of_day(&runs).into_iter().filter(|part| self.is_daily(part)).collect();
        // Two or three times a day are likely to be separate jobs, and more to be one frequent job.
        let is_one = daily.first().is_some_and(|part| part.len() == runs.len())
            || (!(2..=3).contains(&daily.len())
                && Footprint::are_alike(self.footprints(&runs))
                && (!is_opaque || self.is_periodic(&runs)));
        if is_one {
            return vec![(runs, None)];
        }
        let with_time = |part: Vec<usize>| {
            let minutes = self.time_of_day(part[0]) / MINUTE;
            (part, Some(format!("{:02}:{:02} UTC", minutes / 60, minutes % 60)))
        };
        daily.into_iter().map(with_time).collect()
    }

    fn by_time_of_day(&self, runs: &[usize]) -> Vec<Vec<usize>> {
        let mut runs = runs.to_vec();
        runs.sort_by_key(|run| self.time_of_day(*run));
        let is_near = |a: &usize, b: &usize| {
            (self.time_of_day(*b) - self.time_of_day(*a)).rem_euclid(DAY) <= SAME_TIME_OF_DAY
        };
        let mut parts: Vec<_> = runs.chunk_by(is_near).map(<[usize]>::to_vec).collect();
        if parts.len() > 1 && is_near(&runs[runs.len() - 1], &runs[0]) {
            let before_midnight = parts.pop().unwrap_or_default();
            parts[0].extend(before_midnight);
        }
        parts.iter_mut().for_each(|part| part.sort_by_key(|run| self.runs[*run].first));
        parts
    }

    /// Whether runs at about one time of day look like one job that cron starts.
    fn is_daily(&self, runs: &[usize]) -> bool {
        let on_a_new_day = |gap: &Millis| {
            *gap > HOUR * 12 && (gap + SAME_TIME_OF_DAY) % DAY <= 2 * SAME_TIME_OF_DAY
        };
        let days = 1 + self.gaps(runs).filter(on_a_new_day).count();
        days * 5 >= runs.len() * 4
            && (days >= 7 || (days >= 3 && Footprint::are_alike(self.footprints(runs))))
    }

    /// Whether at least five runs came at even intervals.
    fn is_periodic(&self, runs: &[usize]) -> bool {
        let mut gaps: Vec<_> = self.gaps(runs).collect();
        gaps.sort_unstable();
        let period = gaps.get(gaps.len() / 2).copied().unwrap_or(0);
        let even = gaps.iter().filter(|gap| (*gap - period).abs() <= period / 10).count();
        period >= 5 * MINUTE && even >= 4 && even * 5 >= gaps.len() * 4
    }

    fn leave_alone(&mut self, name: &str, runs: &[usize], reason: GroupingReason) {
        for run in runs {
            self.pipelines[*run] = (format!("{name} ({})", self.runs[*run].first.own_run), reason);
        }
    }

    /// A short label for the run's script and directory, if its log has either.
    ///
    /// A command line may hold a password, so the label has only a file's name and a checksum.
    fn script(&self, run: usize) -> Option<String> {
        let [script, directory] = ["script", "directory"].map(|key| {
            let text = self.runs[run].first.detail(key);
            text.map(|text| ParsedName::new(text).without_ids()).unwrap_or_default()
        });
        if script.is_empty() && directory.is_empty() {
            return None;
        }
        let files = script.split([' ', '/', '"', '\'']);
        let extensions = [".sh", ".py", ".R", ".jar", ".sbatch", ".slurm"];
        let mut files = files.filter(|file| extensions.iter().any(|end| file.ends_with(end)));
        let sum = checksum(&format!("{script}\n{directory}"));
        Some(format!("{} {sum:08x}", files.next().unwrap_or("script")))
    }

    fn user(&self, run: usize) -> &'a str {
        self.runs[run].first.user.as_deref().unwrap_or("no user")
    }

    fn time_of_day(&self, run: usize) -> Millis {
        self.runs[run].submit_ms().rem_euclid(DAY)
    }

    fn gaps(&self, runs: &[usize]) -> impl Iterator<Item = Millis> {
        runs.windows(2).map(|pair| self.runs[pair[1]].submit_ms() - self.runs[pair[0]].submit_ms())
    }

    fn footprints(&self, runs: &[usize]) -> impl Iterator<Item = Footprint> + Clone {
        runs.iter().map(|run| self.runs[*run].footprint)
    }
}
