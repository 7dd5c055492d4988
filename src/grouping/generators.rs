//! Reads the names that follow a known form: a user's rule, or what a tool generates.
//!
//! Airflow's pods, Argo's workflows and Kubernetes' CronJobs add only a random suffix or a time to
//! a name. Those need no form of their own, since `words` and `run_ids` recognise them anywhere.

use std::sync::LazyLock;

use regex::Regex;

use super::{GroupingReason, JobTraits, sql, words::ParsedName};

static HADOOP: LazyLock<Regex> = lazy_regex!(r"^(?<pipeline>.+?)-(?<run>\d.*)$");
static OOZIE: LazyLock<Regex> =
    lazy_regex!(r"^oozie:\w+:T=[^:]*:W=(?<pipeline>.+?):A=.*:ID=(?<run>\S+)$");
/// What the SWF reader makes up: the user, then the executable or the processors and time.
static SWF: LazyLock<Regex> = lazy_regex!(r"^(u[\d.]+-)?(e[\d.]+|p[\d.]+(-t[\d.]+)?)$");
/// `nf-PROCESS_(TAG)`, where the tag names a sample or counts tasks. A long name is cut short.
static NEXTFLOW: LazyLock<Regex> = lazy_regex!(r"^(?<pipeline>nf-[^(]+?)[_ ]\(");
/// `snakejob.RULE.NUMBER.sh`
static SNAKEMAKE: LazyLock<Regex> = lazy_regex!(r"^snakejob[._](?<pipeline>.+)[._]\d+(\.sh)?$");
/// The comment that dbt puts on a query, which names the model, seed or test.
static DBT: LazyLock<Regex> = lazy_regex!(r#""app":\s*"dbt".*"node_id":\s*"(?<pipeline>[^"]+)""#);
/// Livy's numbers start again when it restarts, so they can recur and still mean nothing.
static LIVY: LazyLock<Regex> = lazy_regex!(r"^(?<pipeline>livy-(session|batch))-\d+");
/// `HOST.DAG.TASK.DATE` follows this, where the host is whichever worker took the task.
const AIRFLOW_HIVE: &str = "Airflow HiveOperator task for ";

/// What a job's name says about its pipeline, before any other job is looked at.
pub(super) enum Naming {
    Settled(String, GroupingReason),
    /// The pipeline is this name without its run's id, which is for the history to find.
    Open(ParsedName),
}

/// Also gives the run's name, if a rule or a workflow has one.
pub(super) fn read<'a>(rules: &[Regex], job: &'a JobTraits) -> (Naming, Option<&'a str>) {
    let name = job.name.as_deref().unwrap_or_default();
    let execution = job.detail("execution");
    let by_rule = rules.iter().map(|rule| (rule, GroupingReason::Rule));
    let by_hadoop = job.hadoop_naming.then(|| (&*HADOOP, GroupingReason::GeneratedName));
    for (rule, reason) in by_rule.chain(by_hadoop) {
        if let Some((pipeline, run)) = captured(rule, name) {
            return (Naming::Settled(pipeline.into(), reason), run.or(execution));
        }
    }
    let (name, run) = captured(&OOZIE, name).unwrap_or((name, execution));
    let naming = match execution.and(job.detail("workflow")) {
        Some(workflow) if job.is_traced || workflow.starts_with("databricks-") => {
            Naming::Settled(workflow.into(), GroupingReason::Workflow)
        }
        Some(workflow) => by_form(workflow),
        // A YARN application has no name until it ends.
        None if job.name.is_none() => {
            Naming::Settled(format!("unnamed ({})", job.own_run), GroupingReason::Unnamed)
        }
        None if is_swf(job, name) => Naming::Settled(name.into(), GroupingReason::GeneratedName),
        None if execution.is_some() => by_form(sql::without_stage(name)),
        None => by_form(name),
    };
    (naming, run)
}

fn by_form(name: &str) -> Naming {
    let generated = |pipeline| Naming::Settled(pipeline, GroupingReason::GeneratedName);
    if let Some((process, _)) = captured(&NEXTFLOW, name) {
        generated(process.into())
    } else if let Some((rule, _)) = captured(&SNAKEMAKE, name) {
        generated(format!("snakemake-{rule}"))
    } else if let Some((node, _)) = captured(&DBT, name) {
        generated(format!("dbt-{node}"))
    } else if let Some((_, task)) = name.strip_prefix(AIRFLOW_HIVE).and_then(|n| n.split_once('.'))
    {
        let task = ParsedName::new(task).without_ids();
        generated(format!("{AIRFLOW_HIVE}{task}"))
    } else if let Some((kind, _)) = captured(&LIVY, name) {
        Naming::Open(ParsedName::new(kind))
    } else {
        Naming::Open(sql::parse(name).unwrap_or_else(|| ParsedName::new(name)))
    }
}

fn is_swf(job: &JobTraits, name: &str) -> bool {
    let user_in_name = name.split('-').next().filter(|first| first.starts_with('u'));
    job.user.as_deref() == user_in_name && SWF.is_match(name)
}

/// The `pipeline` and `run` captures.
fn captured<'a>(form: &Regex, name: &'a str) -> Option<(&'a str, Option<&'a str>)> {
    // Most names match no form, and finding that out is much cheaper without captures.
    let captures = form.is_match(name).then(|| form.captures(name))??;
    let text = |group| Some(captures.name(group)?.as_str()).filter(|text| !text.is_empty());
    Some((text("pipeline")?, text("run")))
}
