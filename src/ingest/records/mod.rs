//! The JSON in which findings are written to extracts, and fragments to the database.
//!
//! Every later version must read what a release wrote. So the record types are kept apart from the
//! working types, which are free to change. Never rename or remove a key or a word here, and give
//! each new key a default. The tests hold the released forms as literal JSON.

mod job;
#[cfg(test)]
mod tests;
mod yarn;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::job::LoggedJobRecord;
use self::yarn::YarnRecord;
use super::finding::{Finding, FoundJob};
use super::fragment::Fragment;
use crate::model::{RunId, Source};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FindingRecord {
    Whole { run: Option<RunNameRecord>, excluded: Option<bool>, job: Box<LoggedJobRecord> },
    Part { identity: String, cluster: Option<String>, fragment: FragmentRecord },
}

#[derive(Serialize, Deserialize)]
pub(super) struct RunNameRecord {
    pipeline: String,
    run: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FragmentRecord {
    #[serde(rename = "yarn")]
    Yarn(Box<YarnRecord>),
    /// Spark was the first format to need it.
    #[serde(rename = "spark_attempts")]
    Attempts(BTreeMap<String, LoggedJobRecord>),
}

/// A fragment in the database is not as any version writes it.
#[derive(Debug, thiserror::Error)]
#[error("the stored part of a {format} job cannot be read: {reason}")]
pub(crate) struct UnreadableFragment {
    format: Source,
    reason: serde_json::Error,
}

impl Fragment {
    /// The text that the store keeps.
    pub fn encode(&self) -> String {
        serde_json::to_string(&FragmentRecord::from(self.clone())).expect("records are plain JSON")
    }

    /// Reads what this or any earlier version encoded for `source`.
    pub fn decode(source: &Source, text: &str) -> Result<Self, UnreadableFragment> {
        let record = serde_json::from_str::<FragmentRecord>(text);
        record
            .map(Self::from)
            .map_err(|reason| UnreadableFragment { format: source.clone(), reason })
    }
}

impl From<Fragment> for FragmentRecord {
    fn from(fragment: Fragment) -> Self {
        match fragment {
            Fragment::Yarn(application) => Self::Yarn(Box::new((*application).into())),
            Fragment::Attempts(attempts) => {
                Self::Attempts(attempts.into_iter().map(|(id, job)| (id, job.into())).collect())
            }
        }
    }
}

impl From<FragmentRecord> for Fragment {
    fn from(record: FragmentRecord) -> Self {
        match record {
            FragmentRecord::Yarn(application) => Self::Yarn(Box::new((*application).into())),
            FragmentRecord::Attempts(attempts) => {
                Self::Attempts(attempts.into_iter().map(|(id, job)| (id, job.into())).collect())
            }
        }
    }
}

impl From<Finding> for FindingRecord {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Whole(found) => Self::Whole {
                run: found.run.map(|RunId { pipeline, run }| RunNameRecord { pipeline, run }),
                excluded: found.excluded,
                job: Box::new(found.job.into()),
            },
            Finding::Part { identity, cluster, fragment } => {
                Self::Part { identity, cluster, fragment: fragment.into() }
            }
        }
    }
}

impl From<FindingRecord> for Finding {
    fn from(record: FindingRecord) -> Self {
        match record {
            FindingRecord::Whole { run, excluded, job } => Self::Whole(Box::new(FoundJob {
                run: run.map(|RunNameRecord { pipeline, run }| RunId { pipeline, run }),
                excluded,
                job: (*job).into(),
            })),
            FindingRecord::Part { identity, cluster, fragment } => {
                Self::Part { identity, cluster, fragment: fragment.into() }
            }
        }
    }
}
