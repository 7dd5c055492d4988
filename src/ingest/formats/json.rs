//! RunVisitor as we print them: one, or a list. A job's `containers` are read.
//! Skylines and a run's status are derived from the jobs, so where they are given they must agree.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::finding::FoundJob;
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::model::{Job, Run, RunId, Skyline, Status};

/// Other programs' JSON can begin with the same keys, so this is no signature.
fn resembles(head: &[u8]) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        pattern!(r#"(?x-u) \A \s* \[? \s* \{ \s* "(pipeline|run|jobs|status|excluded)" \s* :"#)
    });
    START.is_match(head)
}

#[derive(Deserialize)]
struct ShownRun {
    pipeline: String,
    run: String,
    excluded: Option<bool>,
    status: Option<Status>,
    skyline: Option<Skyline>,
    jobs: Vec<ShownJob>,
}

#[derive(Deserialize)]
struct ShownJob {
    #[serde(flatten)]
    job: Job,
    skyline: Option<Skyline>,
}

impl ShownRun {
    fn checked(self) -> Result<Run, SkippedLine> {
        let disagrees = |what| {
            SkippedLine::new(format!(
                "its {what} is not what its jobs add up to; edit `status` \
                 and `containers` in the jobs, and leave out the rest"
            ))
        };
        let check = |ShownJob { job, skyline }| {
            let job = job.checked()?;
            let agrees = skyline.is_none_or(|shown| job.skyline(job.start_ms) == Ok(shown));
            agrees.then_some(job).ok_or_else(|| disagrees("skyline"))
        };
        let jobs = self.jobs.into_iter().map(check).collect::<Result<_, _>>()?;
        let run = Run {
            id: RunId::new(self.pipeline, self.run).map_err(SkippedLine::new)?,
            excluded: false,
            jobs,
        };
        if self.status.is_some_and(|shown| shown != run.status()) {
            Err(disagrees("status"))
        } else if self.skyline.is_some_and(|shown| run.skyline() != Ok(shown)) {
            Err(disagrees("skyline"))
        } else {
            Ok(run)
        }
    }
}

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "json",
    "a JSON list of runs",
    Recognition::Resemblance(|head, _| resembles(head)),
    Exactness::UNKNOWN,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let mut json = serde_json::Deserializer::from_reader(log.stream);
    let outcome = json.deserialize_any(RunVisitor(findings)).and_then(|()| json.end());
    outcome.map_err(UnreadableLog::new)
}

/// Takes each run as it is parsed, so that a long list is never held whole.
struct RunVisitor<'a, 'b>(&'a mut Findings<'b>);

impl RunVisitor<'_, '_> {
    fn take(&mut self, run: ShownRun) {
        let (name, excluded) = (quoted(&run.run), run.excluded);
        let taken = run.checked().and_then(|Run { id, jobs, .. }| {
            jobs.into_iter().try_for_each(|job| {
                self.0.record(FoundJob { run: Some(id.clone()), excluded, job })
            })
        });
        if let Err(reason) = taken {
            self.0.skip(format!("run {name}: {reason}"));
        }
    }
}

impl<'de> Visitor<'de> for RunVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a run or a list of runs")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut runs: A) -> Result<(), A::Error> {
        while let Some(run) = runs.next_element()? {
            self.take(run);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, run: A) -> Result<(), A::Error> {
        ShownRun::deserialize(MapAccessDeserializer::new(run)).map(|run| self.take(run))
    }
}
