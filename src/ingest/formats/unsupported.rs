//! Files that users may try to import and that we do not read, each with what to do instead.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

const USE_SACCT: &str = "import the output of sacct instead";
const USE_CSV: &str =
    "convert it to a CSV with the header pipeline,run,start,end,memory_mb,vcores instead";
const USE_EVENT_LOG: &str =
    "set spark.eventLog.enabled=true, and import the files in spark.eventLog.dir instead";
const USE_RM_LOG: &str = "import the ResourceManager's log instead";

/// A signature in the syntax of `Recognition::Signature`, what the file is, and the advice.
const KINDS: &[(&str, &str, &str)] = &[
    (r"\A \s* JobId=\d+\ JobName=", "the output of `scontrol show job`", USE_SACCT),
    (r"\A JobId=\d+\ UserId=", "Slurm's job completion log", USE_SACCT),
    (r"\A \s* JOBID \ + PARTITION \ + NAME \ + USER \ + ST", "the output of squeue", USE_SACCT),
    (
        r#"\A \s* \{ (?s:.*) "job_state" \s* : (?s:.*) "submit_time""#,
        "the JSON of squeue",
        USE_SACCT,
    ),
    (r"\A \[\d{4}-\d\d-\d\dT[\d:.]+\] (?s:.*) (_slurm_rpc_|sched:)", "slurmctld's log", USE_SACCT),
    (r"\A (%YAML|---|meta:|jobs:) (?s:.*) allocation_nodes:", "sacct's YAML", "use --json instead"),
    (
        r#"\A \s* (Job\ Id:\ \d | Job\ (id|ID) \ + (Name|Username) | \{ [^\[]* "pbs_version")"#,
        "the output of PBS's qstat",
        "import the files in the server's server_priv/accounting folder instead",
    ),
    (
        r"\A [\d/]{10}\ [\d:.]+;[\da-f]{4};",
        "a PBS daemon's log",
        "import server_priv/accounting instead",
    ),
    (
        r"\A \s* ={20,} \s+ qname \ ",
        "the output of Grid Engine's qacct",
        "import $SGE_ROOT/$SGE_CELL/common/accounting instead",
    ),
    (r#"\A \{ "job_number" :"#, "Grid Engine's accounting file in its JSON form", USE_CSV),
    (r#"^"JOB_(FINISH|NEW)2?"\ ""#, "an LSF accounting or event file", USE_CSV),
    (r"\A \s* (JOBID \ + USER \ + STAT\ | Job\ <\d+>,)", "the output of LSF's bjobs", USE_CSV),
    (r#"^ClusterId\ =\ \d | \A 000\ \(\d+\.\d+\.\d+\)"#, "an HTCondor history or log", USE_CSV),
    (r#"\A \s* (apiVersion: | \{ \s* "apiVersion")"#, "a list of Kubernetes objects", USE_CSV),
    (r#"\A \s* \[ \s* \{ \s* "id" (?s:.*) "sparkUser""#, "a Spark History reply", USE_EVENT_LOG),
    (r"^\d.{0,60} INFO .{0,60} Running\ Spark\ version", "a Spark driver's log", USE_EVENT_LOG),
    (r"\A ZV [\x00\x01]", "compressed with lzf", "set spark.eventLog.compression.codec=zstd"),
    (r"^\d.{0,60} \.yarn\.server\.nodemanager\.", "a NodeManager's log", USE_RM_LOG),
    (r"^\ * Application-Id \s+ Application-Name", "the output of `yarn application`", USE_RM_LOG),
    (r"\A Meta\ VERSION=", "a job history of Hadoop 1", USE_CSV),
    (r#"\A \{ .* "entitytype" : "TEZ_"#, "a Tez history", USE_RM_LOG),
    (
        r"\A \s* (<\?xml[^>]*>)? \s* <apps>",
        "YARN's list of applications in XML",
        "ask for it with the header `Accept: application/json` instead",
    ),
    (
        r"\A \s* (<[?!][^>]*>\s*)* <configuration>",
        "a Hadoop configuration",
        "a job's _conf.xml is read only together with its .jhist",
    ),
    (r"\A PAR1", "a Parquet file", USE_CSV),
    (r"\A SQLite\ format\ 3", "an SQLite database", "name a Skyline database with --db"),
];

/// What a file that begins with `head` is, and what to do instead, if it is one of these.
pub(super) fn explain(head: &[u8]) -> Option<String> {
    static SIGNATURES: LazyLock<RegexSet> = LazyLock::new(|| {
        let signatures = KINDS.iter().map(|(signature, ..)| format!("(?mx-u){signature}"));
        RegexSet::new(signatures).expect("valid patterns")
    });
    // A short look keeps a job's name or comment, deep in a table, from passing for a signature.
    let found = SIGNATURES.matches(&head[..head.len().min(8192)]).into_iter().next()?;
    let (_, what, advice) = KINDS[found];
    Some(format!("it is {what}, which is not read; {advice}"))
}
