//! Grid Engine's accounting file, as accounting(5) describes it: one finished attempt a line, in 45
//! or more fields between colons.
//!
//! What a job asked for is in its `category`, which reads like qsub's options. Memory is asked for
//! by the slot. The file does not say how slots were spread over hosts.

use crate::ingest::batch::{JobTotals, gang_use, length};
use crate::ingest::cells::MB;
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::{details, lines};
use crate::model::time::SECOND;
use crate::model::{Attempt, Cause, Job, Millis, Status};

pub(super) const FORMAT: LogFormat = LogFormat {
    record_per_attempt: true,
    ..LogFormat::new(
        "grid-engine",
        "a Grid Engine accounting file",
        Recognition::Signature(r"^ ([^:\n]*:){5} \d+ : [^:\n]* : -?\d+ (:\d+){5} (:[\d.]+){3}"),
        Exactness::ACCOUNTING,
        read,
    )
};

/// The resources by which sites have their users ask for memory, the most telling first.
const MEMORY: [&str; 7] =
    ["m_mem_free", "mem_free", "h_rss", "h_data", "virtual_free", "h_vmem", "s_vmem"];
/// Those of them that limit virtual memory.
const VIRTUAL: [&str; 4] = ["h_data", "virtual_free", "h_vmem", "s_vmem"];
/// Words by which sites name the parallel environments that keep a job on one host.
const ONE_HOST: [&str; 7] = ["smp", "thread", "shared", "omp", "serial", "local", "multicore"];
/// `maxvmem` is polled, so a shorter job may have been seen only at its start.
const MIN_SAMPLED: Millis = 10 * SECOND;
const RU_MAXRSS: usize = 16;
const CPU: usize = 36;
const CATEGORY: usize = 39;

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    findings.warn(
        "a Grid Engine job's memory is taken to be for each slot, so it is too high if the site \
         counts it for each job",
    );
    lines::each(log.stream, findings, |line, findings| {
        let line = String::from_utf8_lossy(line);
        match line.trim() {
            comment if comment.starts_with('#') || comment.len() == 1 => Ok(()),
            record => read_record(&record.split(':').collect::<Vec<_>>(), findings),
        }
    })
}

fn read_record(fields: &[&str], findings: &mut Findings) -> Result<(), SkippedLine> {
    // The category may hold colons. It ends before `iow`, which is written with a decimal point.
    let is_decimal = |field: &&str| field.contains('.') && field.parse::<f64>().is_ok();
    let extra = fields.iter().skip(CATEGORY + 1).position(is_decimal).unwrap_or(0);
    let Some(&[_, parallel_task, peak_bytes]) =
        fields.get(CATEGORY + 1 + extra..).and_then(<[_]>::first_chunk)
    else {
        return Err(format!("the line has {} fields; expected 43 or more", fields.len()).into());
    };
    // A task that a parallel job started on one of its own slots.
    if parallel_task != "NONE" {
        return Ok(());
    }
    let number = |at: usize, name: &str| {
        let number = fields[at].parse::<u64>().ok().filter(|number| *number < 1 << 50);
        number.ok_or_else(|| format!("{name} is {}; expected a number", quoted(fields[at])))
    };
    // Univa's versions count in milliseconds.
    let time =
        |at, name| number(at, name).map(|t| if t < 1 << 36 { t * 1000 } else { t } as Millis);
    let [queue, _, _, owner, name] = [0, 1, 2, 3, 4].map(|at| fields[at]);
    let (job_number, slots) = (number(5, "job_number")?, number(34, "slots")?.max(1) as f64);
    let task = fields[35].parse::<u32>().ok().filter(|task| *task > 0);
    let id = task.map_or(job_number.to_string(), |task| format!("{job_number}.{task}"));
    let (start, end) = (time(9, "start_time")?, time(10, "end_time")?);
    if start == 0 {
        return Err(format!("job {id} never started").into());
    }

    let category = fields[CATEGORY..=CATEGORY + extra].join(":");
    let hard = category.split("-soft").next().unwrap_or_default();
    let after = |option| hard.split(' ').skip_while(move |word| *word != option).skip(1);
    let requested = |name: &str| {
        let mut pairs = after("-l").next()?.split(',').filter_map(|pair| pair.split_once('='));
        pairs.find(|(other, _)| *other == name).map(|(_, value)| value)
    };
    let memory = |name| Some(bytes(requested(name)?)? * slots);
    let gpus = requested("gpu").and_then(|count| count.parse::<u32>().ok());
    let environment = fields[33].to_lowercase().replace("ompi", "mpi");
    let totals = JobTotals {
        nodes: if ONE_HOST.iter().any(|word| environment.contains(word)) { 1.0 } else { slots },
        cpus: slots,
        memory_mb: MEMORY.into_iter().find_map(memory).unwrap_or(0.0) / MB,
        gpus: gpus.map_or(0.0, f64::from),
    };

    let time_limit_ms = ["h_rt", "s_rt"].into_iter().filter_map(|name| length(requested(name)?));
    let time_limit_ms = time_limit_ms.filter(|limit| *limit > 0).min();
    let over_time = time_limit_ms.is_some_and(|limit| end - start >= limit);
    // With ACCT_RESERVED_USAGE, `maxvmem` repeats the request, and `cpu` is the slots' time.
    let limits = || ["h_vmem", "s_vmem"].into_iter().filter_map(memory);
    let is_reserved = limits().any(|limit| Some(limit) == bytes(peak_bytes));
    let peak_virtual = bytes(peak_bytes).filter(|_| !is_reserved);
    let over_memory = limits().any(|limit| peak_virtual > Some(limit));
    // The codes of `failed` are those of sge_status(5), and 137 is the exit status after SIGKILL.
    let (status, cause) = match (number(11, "failed")?, number(12, "exit_status")?) {
        (0, 0) => (Status::Succeeded, None),
        (24 | 25, _) => (Status::Killed, None),
        _ if over_time => (Status::Killed, Some(Cause::Timeout)),
        _ if over_memory => (Status::Failed, Some(Cause::OutOfMemory)),
        (37 | 100, _) | (0, 137) => (Status::Killed, None),
        _ => (Status::Failed, None),
    };

    // `maxvmem` adds up the job's processes, and `ru_maxrss` is that of the largest, in KB.
    let peak_bytes = match MEMORY.into_iter().find(|name| memory(name).is_some()) {
        Some(name) if VIRTUAL.contains(&name) => {
            peak_virtual.filter(|_| end - start >= MIN_SAMPLED)
        }
        _ => bytes(fields[RU_MAXRSS]).filter(|_| slots == 1.0).map(|kb| kb * 1024.0),
    };
    let cpu_ms = fields[CPU].parse::<f64>().ok().filter(|_| !is_reserved).map(|s| s * 1000.0);
    let spans = totals.spans(start..end, findings)?;
    // The record of a job on several hosts may be for all of them, or only for the first.
    let used = match totals.nodes == 1.0 {
        true => gang_use(&spans, peak_bytes.map(|peak| peak / MB), cpu_ms),
        false => Vec::new(),
    };

    let kept = MEMORY.into_iter().chain(["h_rt", "s_rt", "gpu"]);
    let kept = kept.filter_map(|name| Some((name.into(), requested(name)?.into())));
    let parallel = after("-pe").take(2).map(String::from).reduce(|name, n| format!("{name} {n}"));
    let mut job = Job {
        id: id.clone(),
        name: Some(name.into()),
        user: Some(owner.into()),
        queue: Some(queue.into()),
        source: FORMAT.source(),
        attempts: Attempt { status, cause, time_limit_ms, used, ..Attempt::default() }.into(),
        submit_ms: Some(time(8, "submission_time")?).filter(|time| *time > 0).unwrap_or(start),
        finish_ms: end,
        gang: true,
        launch: kept.chain(parallel.map(|asked| ("pe".into(), asked))).collect(),
        ..Job::default()
    };
    if task.is_some() {
        job.note(details::ARRAY, &job_number.to_string());
    }
    let job = job.holding(spans)?;
    findings.job(&format!("{id}@{}", job.submit_ms), job)
}

/// As sge_types(5) has it, `k`, `m` and `g` are powers of 1000, and `K`, `M` and `G` of 1024.
fn bytes(size: &str) -> Option<f64> {
    let unit = size.chars().next_back()?;
    let (digits, scale) = match "kmgt".find(unit.to_ascii_lowercase()) {
        Some(power) => {
            let base: f64 = if unit.is_lowercase() { 1000.0 } else { 1024.0 };
            (&size[..size.len() - 1], base.powi(power as i32 + 1))
        }
        None => (size, 1.0),
    };
    digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number * scale)
}
