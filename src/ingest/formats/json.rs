//! Runs as we print them: one, or a list. A job's `containers` are read.
//! Skylines and a run's status are derived from the jobs, so where they are given they must agree.

use std::io::BufRead;

use serde::de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};

use crate::ingest::Refused;
use crate::ingest::findings::{Findings, Record};
use crate::ingest::lines::quoted;
use crate::model::{self, Job, RunId, Skyline, Status};

#[derive(Deserialize)]
struct Run {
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

impl Run {
    fn checked(self) -> Result<model::Run, String> {
        let disagrees = |what| {
            format!(
                "its {what} is not what its jobs add up to; edit `status` \
                 and `containers` in the jobs, and leave out the rest"
            )
        };
        let check = |ShownJob { job, skyline }| {
            let job = job.checked().map_err(|error| error.to_string())?;
            let agrees = skyline.is_none_or(|shown| job.skyline(job.start_ms) == Ok(shown));
            agrees.then_some(job).ok_or_else(|| disagrees("skyline"))
        };
        let jobs = self.jobs.into_iter().map(check).collect::<Result<_, _>>()?;
        let run = model::Run { id: RunId::new(self.pipeline, self.run)?, excluded: false, jobs };
        if self.status.is_some_and(|shown| shown != run.status()) {
            Err(disagrees("status"))
        } else if self.skyline.is_some_and(|shown| run.skyline() != Ok(shown)) {
            Err(disagrees("skyline"))
        } else {
            Ok(run)
        }
    }
}

pub(super) fn read(stream: &mut dyn BufRead, findings: &mut Findings) -> Result<(), Refused> {
    let mut json = serde_json::Deserializer::from_reader(stream);
    let outcome = json.deserialize_any(Runs(findings)).and_then(|()| json.end());
    outcome.map_err(|error| Refused::Because(error.to_string()))
}

/// Takes each run as it is parsed, so that a long list is never held whole.
struct Runs<'a, 'b>(&'a mut Findings<'b>);

impl Runs<'_, '_> {
    fn take(&mut self, run: Run) {
        let (name, excluded) = (quoted(&run.run), run.excluded);
        let taken = run.checked().and_then(|model::Run { id, jobs, .. }| {
            jobs.into_iter()
                .try_for_each(|job| self.0.record(Record { run: Some(id.clone()), excluded, job }))
        });
        if let Err(reason) = taken {
            self.0.skip(format!("run {name}: {reason}"));
        }
    }
}

impl<'de> Visitor<'de> for Runs<'_, '_> {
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
        Run::deserialize(MapAccessDeserializer::new(run)).map(|run| self.take(run))
    }
}
