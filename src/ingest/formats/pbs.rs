//! The accounting files of PBS Professional, OpenPBS and Torque: one record a line.
//!
//! ```text
//! 03/02/2026 02:10:05;E;101.server;user=ada jobname=tidy ctime=1772416800 start=...
//! ```
//!
//! An `E` record ends a job, and an `R` record ends an attempt that will be run again. An `S`
//! record with neither after it is a job that is still running. Only the epochs in a record are
//! used, so the zone of the date in front does not matter.

use std::collections::{BTreeMap, BTreeSet};

use crate::ingest::batch::{JobTotals, gang_use, length};
use crate::ingest::cells::{MB, size_unit};
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::{details, lines};
use crate::model::time::SECOND;
use crate::model::{Attempt, Cause, Job, MeasuredUse, Millis, Span, Status};

pub(super) const FORMAT: LogFormat = LogFormat {
    record_per_attempt: true,
    ..LogFormat::new(
        "pbs",
        "a PBS accounting file",
        Recognition::Signature(r"^\d\d/\d\d/\d{4}\ \d\d:\d\d:\d\d;[A-Za-z];[^;\n]*;"),
        Exactness::ACCOUNTING,
        read,
    )
};

/// The entries of `Resource_List` that say how a job was launched.
const LAUNCH: [&str; 10] =
    ["select", "place", "nodes", "ncpus", "mpiprocs", "ngpus", "mem", "pmem", "vmem", "walltime"];

/// Memory is polled, by Torque this seldom, so a shorter job may have been seen only at its start.
const MIN_SAMPLED: Millis = 45 * SECOND;

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    findings.warn(
        "a PBS job counts as what it requested, spread evenly over its nodes, so one that had \
         nodes to itself (place=excl) took more than it shows",
    );
    // By id, the line and text of each start that has no end yet.
    let mut running = BTreeMap::new();
    lines::each(log.stream, findings, |line, findings| {
        let line = String::from_utf8_lossy(line);
        let [_, kind, id, text] = line.trim().splitn(4, ';').collect::<Vec<_>>()[..] else {
            return Err("the line is not `date;type;id;message`".into());
        };
        let id = id.split('.').next().unwrap_or(id);
        match kind {
            // An array's own record repeats those of its tasks.
            _ if id.ends_with("[]") => {}
            "S" => drop(running.insert(id.to_owned(), (findings.line, text.to_owned()))),
            "E" | "R" => {
                running.remove(id);
                // Torque writes an `R` with no attributes.
                if kind == "E" || !text.is_empty() {
                    PbsAttributes::new(text).report(id, kind, findings)?;
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    for (id, (line, text)) in running {
        findings.line = line;
        if let Err(reason) = PbsAttributes::new(&text).report(&id, "S", findings) {
            findings.skip(reason);
        }
    }
    Ok(())
}

struct PbsAttributes<'a>(Vec<(&'a str, &'a str)>);

impl<'a> PbsAttributes<'a> {
    /// Reads `key=value` pairs, where a value with a space in it is quoted.
    fn new(mut text: &'a str) -> Self {
        let mut pairs = Vec::new();
        while let Some((before, rest)) = text.split_once('=') {
            let in_quotes = ['"', '\'']
                .into_iter()
                .find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
            let (value, rest) = in_quotes.or(rest.split_once(' ')).unwrap_or((rest, ""));
            pairs.push((before.rsplit(' ').next().unwrap_or(before), value));
            text = rest;
        }
        Self(pairs)
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(other, _)| *other == key).map(|(_, value)| *value)
    }

    fn requested(&self, resource: &str) -> Option<&'a str> {
        self.in_list("Resource_List.", resource)
    }

    fn used(&self, resource: &str) -> Option<&'a str> {
        self.in_list("resources_used.", resource)
    }

    fn in_list(&self, list: &str, resource: &str) -> Option<&'a str> {
        let is_it = |key: &str| key.strip_prefix(list) == Some(resource);
        self.0.iter().find(|(key, _)| is_it(key)).map(|(_, value)| *value)
    }

    fn time(&self, key: &str) -> Option<Millis> {
        let seconds = self.get(key)?.parse::<u32>().ok().filter(|seconds| *seconds > 0)?;
        Some(Millis::from(seconds) * SECOND)
    }

    fn report(&self, id: &str, kind: &str, findings: &mut Findings) -> Result<(), SkippedLine> {
        let start =
            self.time("start").ok_or_else(|| format!("job {} never started", quoted(id)))?;
        let (end, mut attempt) = match kind {
            "S" => (start, Attempt { status: Status::Incomplete, ..Attempt::default() }),
            _ => (self.time("end").ok_or("the record has no end time")?, self.ending(kind)?),
        };
        let spans = self.totals()?.spans(start..end, findings)?;
        attempt.used = self.measured(&spans, end - start);
        attempt.time_limit_ms = self.requested("walltime").and_then(length).filter(|ms| *ms > 0);
        let text = |key| self.get(key).map(String::from);
        let requested = |name| Some((String::from(name), self.requested(name)?.to_owned()));
        let mut job = Job {
            id: id.into(),
            name: text("jobname"),
            user: text("user"),
            queue: text("queue"),
            source: FORMAT.source(),
            attempts: attempt.into(),
            submit_ms: self.time("ctime").or(self.time("qtime")).unwrap_or(start),
            finish_ms: end,
            gang: true,
            launch: LAUNCH.into_iter().filter_map(requested).collect(),
            ..Job::default()
        };
        let key = format!("{id}@{}", job.submit_ms);
        job.note(details::ARRAY, id.split_once('[').map_or("", |(array, _)| array));
        details::arrive_when_eligible(&mut job, self.time("etime"), start);
        findings.job(&key, job.holding(spans)?)
    }

    /// PBS adds up use over a job's nodes, so the peak of one is known only if there is just one.
    /// A job that is limited only in virtual memory is measured in that.
    fn measured(&self, spans: &[Span], elapsed: Millis) -> Vec<MeasuredUse> {
        let asks = |names: [&str; 2]| names.iter().any(|name| self.requested(name).is_some());
        let is_virtual = asks(["vmem", "pvmem"]) && !asks(["mem", "pmem"]);
        let peak_mb = self.used(if is_virtual { "vmem" } else { "mem" }).and_then(megabytes);
        let nodes: u64 = spans.iter().map(|span| span.count).sum();
        let cpu_ms = self.used("cput").and_then(length).map(|ms| ms as f64);
        gang_use(spans, peak_mb.filter(|_| nodes == 1 && elapsed >= MIN_SAMPLED), cpu_ms)
    }

    fn totals(&self) -> Result<JobTotals, SkippedLine> {
        let number = |text: Option<&str>| text?.parse::<u32>().ok().map(f64::from);
        // `a/0*4+b/0*4` in PBS Professional, and `a/0-3+b/0,2` in Torque.
        let places = self.get("exec_host").into_iter().flat_map(|all| all.split('+'));
        let places: Vec<_> = places.filter_map(|place| place.split_once('/')).collect();
        let hosts: BTreeSet<_> = places.iter().map(|(host, _)| host).collect();
        let nodes = (!hosts.is_empty()).then_some(hosts.len() as f64);
        let nodes = nodes.or(number(self.requested("nodect"))).unwrap_or(1.0);
        let placed = places.iter().map(|(_, cpus)| count_cpus(cpus)).reduce(|a, b| a + b);
        // Torque's `nodes=2:ppn=8:gpus=1`.
        let per_node = |name| {
            let mut parts = self.requested("nodes")?.split(':');
            Some(number(parts.find_map(|part| part.strip_prefix(name)))? * nodes)
        };
        // Torque may list a default `ncpus` of 1 beside the processors that it really gave.
        let cpus = [number(self.requested("ncpus")), placed, per_node("ppn=")];
        let cpus = cpus.into_iter().flatten().reduce(f64::max).unwrap_or(nodes);
        let memory = [("mem", 1.0), ("pmem", cpus), ("vmem", 1.0), ("pvmem", cpus)];
        let memory_mb = match memory.iter().find_map(|(key, n)| Some((self.requested(key)?, n))) {
            None => 0.0,
            Some((size, times)) => {
                let bad = || format!("the memory is {}; expected a size, like 16gb", quoted(size));
                megabytes(size).ok_or_else(bad)? * times
            }
        };
        let gpus = number(self.requested("ngpus")).or(per_node("gpus=")).unwrap_or(0.0);
        Ok(JobTotals { nodes, cpus, memory_mb, gpus })
    }

    /// A negative exit status is PBS's own, and one of 256 or more is a signal's.
    fn ending(&self, kind: &str) -> Result<Attempt, SkippedLine> {
        const OVER_MEMORY: [i32; 2] = [-26, -27];
        const OVER_WALLTIME: i32 = -29;
        let code = match self.get("Exit_status").and_then(|code| code.parse::<i32>().ok()) {
            _ if kind == "R" => {
                return Ok(Attempt { status: Status::Killed, ..Attempt::default() });
            }
            Some(code) => code,
            None => return Err("the record is cut off before its Exit_status".into()),
        };
        // Torque's codes mean other things to PBS Professional, and older versions only kill the
        // job. So the limit that it reached has to show why.
        let reached = |name, read: fn(&str) -> Option<f64>| {
            let used = self.used(name).and_then(read);
            let limit = self.requested(name).and_then(read).filter(|limit| *limit > 0.0);
            !(0..128).contains(&code) && used.zip(limit).is_some_and(|(used, limit)| used >= limit)
        };
        let (status, cause) = match code {
            0 => (Status::Succeeded, None),
            _ if OVER_MEMORY.contains(&code) => (Status::Failed, Some(Cause::OutOfMemory)),
            _ if code == OVER_WALLTIME
                || reached("walltime", |time| Some(length(time)? as f64)) =>
            {
                (Status::Killed, Some(Cause::Timeout))
            }
            _ if reached("mem", megabytes) || reached("vmem", megabytes) => {
                (Status::Failed, Some(Cause::OutOfMemory))
            }
            256.. => (Status::Killed, None),
            _ => (Status::Failed, None),
        };
        Ok(Attempt { status, cause, ..Attempt::default() })
    }
}

/// The processors in `0*4` or `0-3,6`.
fn count_cpus(list: &str) -> f64 {
    let number = |digits: &str| digits.parse::<u32>().map_or(1.0, f64::from);
    let in_range = |range: &str| match range.split_once('-') {
        Some((first, last)) => (number(last) - number(first)).abs() + 1.0,
        None => 1.0,
    };
    list.split_once('*').map_or_else(|| list.split(',').map(in_range).sum(), |(_, n)| number(n))
}

/// A size counts in bytes, or in words of eight bytes if it ends in `w`.
fn megabytes(size: &str) -> Option<f64> {
    let (size, word) = size.strip_suffix(['w', 'W']).map_or((size, 1.0), |size| (size, 8.0));
    let (digits, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    Some(digits.parse::<f64>().ok()? * size_unit(unit)? * word / MB)
}
