//! Runs as we print them: one, or a list. A job's `containers` are read, and skylines are derived.

use std::io::BufRead;

use serde::de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};

use crate::ingest::Refused;
use crate::ingest::findings::Findings;
use crate::model::{Job, RunId};

#[derive(Deserialize)]
struct Run {
    pipeline: String,
    run: String,
    jobs: Vec<Job>,
}

pub(super) fn read(stream: &mut dyn BufRead, findings: &mut Findings) -> Result<(), Refused> {
    let mut json = serde_json::Deserializer::from_reader(stream);
    let outcome = json.deserialize_any(Runs(findings)).and_then(|()| json.end());
    outcome.map_err(|error| Refused::Because(error.to_string()))
}

/// Takes each run as it is parsed, so that a long list is never held whole.
struct Runs<'a, 'b>(&'a mut Findings<'b>);

impl Runs<'_, '_> {
    fn take(&mut self, Run { pipeline, run, jobs }: Run) {
        for job in jobs {
            let spans: Vec<_> = job.spans().collect();
            let job = job.holding(spans).map_err(|error| error.to_string());
            let placed = job.and_then(|job| self.0.placed(RunId::new(&pipeline, &run)?, job));
            if let Err(reason) = placed {
                self.0.skip(format!("run {}: {reason}", crate::ingest::lines::quoted(&run)));
            }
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
