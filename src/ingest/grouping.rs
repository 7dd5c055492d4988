//! Decides which pipeline and run a job belongs to.
//!
//! The answer depends on the job and the rules alone, never on other jobs, so the order of imports
//! does not matter and regrouping needs no logs.

use std::sync::LazyLock;

use regex::Regex;

use super::names;
use crate::model::time::SECOND;
use crate::model::{Job, RunId};

const MAX_RULES: usize = 200;
const MAX_NAME_BYTES: usize = 400;

/// Hadoop's estimator wants jobs named `pipeline-run`.
static HADOOP: LazyLock<Regex> = LazyLock::new(|| pattern!(r"^(?<pipeline>.+?)-(?<run>\d.*)$"));
static OOZIE: LazyLock<Regex> =
    LazyLock::new(|| pattern!(r"^oozie:\w+:T=[^:]*:W=(?<pipeline>.+?):A=.*:ID=(?<run>\S+)$"));
/// Each of these is somebody at a keyboard, and recurs no more than a terminal does.
static INTERACTIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?ix) ^(
            (py)?spark[\ -]?shell | databricks\ shell | sparkr | sparklyr | sparksql::.*
          | thrift\ jdbc.* | zeppelin | livy-session | flink\ session\ cluster
          | (spawner-)?jupyter(hub|lab)? | _?interactive | (ba|z)?sh | sys/dashboard.*
        )$"
    )
});
/// Default names, which say nothing until the user is added.
static GENERIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?ix) ^(
            n/a | hive | arrow-spark | piglatin:defaultjobname | streamjob\.jar
          | wrap | sbatch | allocation | python\d? | (job|run|submit|script|test|main|app)(\.\w+)?
        )?$"
    )
});

/// Users' patterns, tried in order before anything else.
#[derive(Debug, Default)]
pub(crate) struct Rules(Vec<Regex>);

impl Rules {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        if patterns.len() > MAX_RULES {
            return Err(format!("there are {} rules; the limit is {MAX_RULES}", patterns.len()));
        }
        let compile = |pattern: &String| {
            let rule = Regex::new(pattern)
                .map_err(|error| format!("rule {pattern:?} is not valid: {error}"))?;
            let captures_pipeline = rule.capture_names().flatten().any(|name| name == "pipeline");
            captures_pipeline
                .then_some(rule)
                .ok_or(format!("rule {pattern:?} has no (?<pipeline>...) capture"))
        };
        patterns.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn place(&self, job: &Job) -> RunId {
        let name = job.name.as_deref().unwrap_or_default().trim();
        let hadoop = (job.source.as_str() == "wrapped-rm").then_some(&*HADOOP);
        let (pipeline, run) = (self.0.iter().chain(hadoop).find_map(|rule| captured(rule, name)))
            .or_else(|| {
                captured(&OOZIE, name).map(|(workflow, run)| (pipeline_of(job, &workflow), run))
            })
            .unwrap_or_else(|| (pipeline_of(job, name), None));
        let run =
            run.or_else(|| job.details.get("execution").cloned()).unwrap_or_else(|| own_run(job));
        RunId { pipeline: shorten(pipeline), run: shorten(run) }
    }
}

fn captured(rule: &Regex, name: &str) -> Option<(String, Option<String>)> {
    let captures = rule.captures(name)?;
    let text = |group| {
        captures.name(group).filter(|text| !text.is_empty()).map(|text| text.as_str().to_owned())
    };
    Some((text("pipeline")?, text("run")))
}

fn pipeline_of(job: &Job, name: &str) -> String {
    if job.source.as_str() == "swf" {
        return name.into();
    }
    let detail = |key| job.details.get(key).map(String::as_str);
    let template = match (detail("execution"), detail("workflow")) {
        (Some(_), Some(workflow)) if workflow.starts_with("databricks-") => workflow.into(),
        (Some(_), Some(workflow)) => names::template(workflow),
        (Some(_), None) => names::template(names::without_stage(name)),
        _ => names::template(name),
    };
    let shown = if template.is_empty() { "unnamed" } else { &template };
    // An application that is still running has no name in a ResourceManager's log.
    if INTERACTIVE.is_match(&template) || (job.name.is_none() && job.source.as_str() != "sacct") {
        format!("{shown} ({})", own_run(job))
    } else if GENERIC.is_match(&template) {
        format!("{shown} ({})", detail("signature").or(job.user.as_deref()).unwrap_or("no user"))
    } else {
        template
    }
}

/// The run of a job that no workflow claims. The tasks of a Slurm array share one.
fn own_run(job: &Job) -> String {
    let id = match job.source.as_str() {
        // Ids are reused, which the time tells. But a requeued task gets a new time.
        "sacct" | "sacct-json" | "pbs" | "grid-engine" | "swf" => {
            match job.id.split_once(['_', '+', '[', '.']) {
                Some((array, _)) => array.into(),
                None => format!("{}@{}", job.id, job.submit_ms / SECOND),
            }
        }
        _ => {
            job.id.strip_prefix("job_").map_or(job.id.clone(), |rest| format!("application_{rest}"))
        }
    };
    job.cluster.as_ref().map_or(id.clone(), |cluster| format!("{cluster}/{id}"))
}

/// Cuts an overlong name, and keeps it distinct with a checksum of the whole.
fn shorten(name: String) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_bytes());
    format!("{}...{:08x}", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], checksum.sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

    fn job(id: &str, name: &str, user: &str) -> Job {
        Job {
            id: id.into(),
            name: Some(name.into()),
            user: Some(user.into()),
            source: Source::new("yarn-rm"),
            ..Job::default()
        }
    }

    fn place(job: &Job) -> (String, String) {
        let RunId { pipeline, run } = Rules::default().place(job);
        (pipeline, run)
    }

    #[test]
    fn default_names_do_not_merge_different_work() {
        assert_ne!(place(&job("1", "Spark shell", "a")).0, place(&job("2", "Spark shell", "a")).0);
        assert_ne!(place(&job("1", "run.sh", "a")).0, place(&job("2", "run.sh", "b")).0);
        assert_eq!(place(&job("1", "run.sh", "a")).0, place(&job("2", "run.sh", "a")).0);
        let mut pig = job("1", "PigLatin:DefaultJobName", "a");
        pig.note("signature", "5f2b");
        assert_eq!(place(&pig).0, "PigLatin:DefaultJobName (5f2b)");
    }

    #[test]
    fn the_jobs_of_one_execution_form_one_run() {
        let id = "0000042-240105020000123-oozie-oozi-W";
        for (kind, action) in [("launcher", "extract"), ("action", "load")] {
            let name = format!("oozie:{kind}:T=hive:W=ledger-20240105:A={action}:ID={id}");
            assert_eq!(place(&job(action, &name, "a")), ("ledger".into(), id.into()));
        }
        for stage in 1..=2 {
            let mut hive = job(
                &stage.to_string(),
                &format!("SELECT a FROM t WHERE b = 7 (Stage-{stage})"),
                "a",
            );
            hive.note("execution", "query-1");
            assert_eq!(place(&hive), ("SELECT a FROM t WHERE b = ?".into(), "query-1".into()));
        }
        let task = |id| place(&Job { source: Source::new("sacct"), ..job(id, "align", "a") });
        assert_eq!(task("77_1"), task("77_2"));
    }

    #[test]
    fn the_first_matching_rule_wins() {
        let patterns = [r"^(?<pipeline>load)_\w+_(?<run>\d+)$".into(), r"^(?<pipeline>\w)".into()];
        let rules = Rules::new(&patterns).unwrap();
        assert_eq!(rules.place(&job("1", "load_eu_7", "a")), RunId::new("load", "7").unwrap());
        assert_eq!(rules.place(&job("1", "other", "a")), RunId::new("o", "1").unwrap());
        assert!(Rules::new(&["load".into()]).unwrap_err().contains("no (?<pipeline>"));
    }
}
