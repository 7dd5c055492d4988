//! The native log of Hadoop's estimator: one job a line, in eight fields.
//!
//! ```text
//! pipeline unused submit_ms launch_ms finish_ms run memory-series container-series
//! ```
//!
//! A series is `value:second|value:second|...`, in seconds since the submission. Each value lasts
//! one interval, and a container is 1024 MB and one vcore.

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::{details, lines};
use crate::model::time::{Duration, SECOND};
use crate::model::{Job, Millis, Resources, RunId, Span};

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "native",
    "a native log of Hadoop's estimator",
    Recognition::Signature(r"^[\ \t]* \S+ ([\ \t]+\d+){4} [\ \t]+ \S+ [\ \t]+ \d+:\d+"),
    Exactness::UNKNOWN,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let interval = log.native_interval;
    lines::each(log.stream, findings, |line, findings| {
        let fields: Vec<_> = lines::text(line)?.split_whitespace().collect();
        let [pipeline, _, submit, launch, finish, run, _, series] = fields[..] else {
            return Err(format!("the line has {} fields; expected 8", fields.len()).into());
        };
        let time = |name, field: &str| {
            field.parse::<Millis>().map_err(|_| {
                format!("the {name} time is {}; expected epoch milliseconds", quoted(field))
            })
        };
        let submit_ms = time("submission", submit)?;
        let mut job = Job {
            id: run.into(),
            source: FORMAT.source(),
            submit_ms,
            finish_ms: time("end", finish)?,
            details: [("launch_ms".into(), time("start", launch)?.to_string())].into(),
            ..Job::default()
        };

        let samples = series.split_terminator('|').map(sample).collect::<Result<Vec<_>, _>>()?;
        match samples.windows(2).map(|pair| pair[1].0 - pair[0].0).min() {
            Some(..=0) => return Err("the seconds of the container series do not rise".into()),
            Some(spacing) if spacing > interval => findings.warn(format!(
                "values are {} apart but each lasts {}, which leaves gaps; \
                 set the interval in --config",
                Duration(spacing),
                Duration(interval)
            )),
            _ => {}
        }
        // An interval that does not match the series was most likely never configured.
        let gaps = || samples.windows(2).map(|pair| pair[1].0 - pair[0].0);
        if gaps().min() > Some(interval) || gaps().max().is_some_and(|gap| gap < interval) {
            job.note(details::LACKS, "an interval that matches its series");
        }
        let spans = samples.iter().enumerate().map(|(index, &(from, count))| {
            let to = samples.get(index + 1).map_or(Millis::MAX, |next| next.0).min(from + interval);
            let when = submit_ms.saturating_add(from)..submit_ms.saturating_add(to);
            Span { when, size: Resources::new(1024, 1000), count }
        });
        findings
            .job_in_run(RunId::new(pipeline, run).map_err(SkippedLine::new)?, job.holding(spans)?)
    })
}

/// Milliseconds since the submission, and containers.
fn sample(text: &str) -> Result<(Millis, u64), SkippedLine> {
    let parsed = text.split_once(':').and_then(|(count, second)| {
        Some((
            Millis::from(second.parse::<u32>().ok()?) * SECOND,
            count.parse::<u32>().ok()?.into(),
        ))
    });
    parsed.ok_or_else(|| {
        format!("the container series has {}; expected count:second", quoted(text)).into()
    })
}
