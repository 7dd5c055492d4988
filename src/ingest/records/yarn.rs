//! What a ResourceManager's log has said of one application, as extracts and fragments hold it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::job::StatusWord;
use crate::ingest::fragment::yarn::{
    ApplicationSummary, LoggedContainer, YarnApplication, YarnContainerKey,
};
use crate::model::Resources;
use crate::model::time::Zone;

#[derive(Serialize, Deserialize)]
pub(in crate::ingest) struct YarnRecord {
    id: String,
    source: String,
    user: Option<String>,
    queue: Option<String>,
    execution: Option<String>,
    submitted: Option<i64>,
    last_seen: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Zone>,
    summary: Option<YarnSummaryRecord>,
    nearby_offset: Option<i64>,
    default_size: Option<Resources>,
    /// A key is 12 bits of attempt, 20 of epoch and 32 of container number.
    containers: BTreeMap<u64, YarnContainerRecord>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    master_exits: BTreeMap<u64, i32>,
}

#[derive(Serialize, Deserialize)]
struct YarnSummaryRecord {
    logged: i64,
    name: Option<String>,
    status: StatusWord,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    timed_out: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_mapreduce: bool,
    submit_epoch: Option<i64>,
    finish_epoch: Option<i64>,
    memory_seconds: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct YarnContainerRecord {
    start: Option<i64>,
    end: Option<i64>,
    size: Option<Resources>,
}

impl From<YarnApplication> for YarnRecord {
    fn from(application: YarnApplication) -> Self {
        let container = |(YarnContainerKey(key), LoggedContainer { start, end, size })| {
            (key, YarnContainerRecord { start, end, size })
        };
        Self {
            id: application.id,
            source: application.source.as_str().into(),
            user: application.user,
            queue: application.queue,
            execution: application.execution,
            submitted: application.submitted,
            last_seen: application.last_seen,
            zone: application.zone,
            summary: application.summary.map(|summary| YarnSummaryRecord {
                logged: summary.logged,
                name: summary.name,
                status: summary.status.into(),
                timed_out: summary.timed_out,
                is_mapreduce: summary.is_mapreduce,
                submit_epoch: summary.submit_epoch,
                finish_epoch: summary.finish_epoch,
                memory_seconds: summary.memory_seconds,
            }),
            nearby_offset: application.nearby_offset,
            default_size: application.default_size,
            containers: application.containers.into_iter().map(container).collect(),
            master_exits: application.master_exits,
        }
    }
}

impl From<YarnRecord> for YarnApplication {
    fn from(record: YarnRecord) -> Self {
        let container = |(key, YarnContainerRecord { start, end, size })| {
            (YarnContainerKey(key), LoggedContainer { start, end, size })
        };
        Self {
            id: record.id,
            wrapped: record.source == "wrapped-rm",
            source: record.source.into(),
            user: record.user,
            queue: record.queue,
            execution: record.execution,
            submitted: record.submitted,
            last_seen: record.last_seen,
            zone: record.zone,
            summary: record.summary.map(|summary| ApplicationSummary {
                logged: summary.logged,
                name: summary.name,
                status: summary.status.into(),
                timed_out: summary.timed_out,
                is_mapreduce: summary.is_mapreduce,
                submit_epoch: summary.submit_epoch,
                finish_epoch: summary.finish_epoch,
                memory_seconds: summary.memory_seconds,
            }),
            nearby_offset: record.nearby_offset,
            default_size: record.default_size,
            containers: record.containers.into_iter().map(container).collect(),
            master_exits: record.master_exits,
        }
    }
}
