//! What agents and the server say to each other, and the output that commands leave behind.
//!
//! A heartbeat says what has ended, and its reply lists everything that should be running. Either
//! may be lost or repeated without harm, so neither side needs to know what the other last heard.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::Json;
use super::use_case::Method::Post;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::NodeWork;
use crate::model::{ApplicationId, ContainerId, Millis, Resources, Stream};
use crate::scheduler::{Assignment, Ending, NodeSpec};
use crate::service::{Error, Heard, Reports, Result, Rights};
use crate::store::Chunk;

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&HEARTBEAT];

/// The server keeps this much of each stream of each container. The agent keeps it all.
pub(crate) const MAX_OUTPUT_BYTES: u32 = 16 << 20;
pub(crate) const MAX_CHUNK_BYTES: u32 = 64 << 10;

/// Agents are paced so that together they send about 500 heartbeats a second at most.
const PACE_PER_AGENT: Millis = 2;
const FASTEST_PACE: Millis = 200;

/// Names a container. Its id alone could be that of another database's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub(crate) struct ContainerKey {
    pub container: ContainerId,
    pub start_ms: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Heartbeat {
    /// Made up by the agent and kept across its restarts, which tells it from another of its name.
    pub agent: String,
    pub node: NodeSpec,
    pub output: Vec<Printed>,
    /// Sent once all of a container's output has been, and until a reply comes.
    pub ended: Vec<Report>,
    /// The agent understands `deferred`, so it need not be kept waiting while an import is stored.
    #[serde(default)]
    pub resends: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub key: ContainerKey,
    #[serde(flatten)]
    pub ending: Ending,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Printed {
    #[serde(flatten)]
    pub key: ContainerKey,
    pub stream: Stream,
    pub offset: u32,
    pub base64: Bytes,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Orders {
    /// Any other container on the node is to be stopped.
    pub containers: Vec<Order>,
    pub next_heartbeat_ms: Millis,
    /// The heartbeat's `output` and `ended` may not be stored yet, and must be sent again.
    #[serde(default)]
    pub deferred: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Order {
    #[serde(flatten)]
    pub key: ContainerKey,
    pub application: ApplicationId,
    pub index: u64,
    pub resources: Resources,
    pub command: Vec<String>,
    pub directory: Option<String>,
    pub env: BTreeMap<String, String>,
    pub duration_ms: Option<Millis>,
    /// It has been given notice, and has this long left.
    pub preempt_in_ms: Option<Millis>,
    /// After this long without its agent it is asked for again, so it must not run on.
    pub node_timeout_ms: Millis,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct OutputChunk {
    /// Rises in the order of arrival. Pass the last as `after` to follow the output.
    pub id: i64,
    pub container: ContainerId,
    pub stream: Stream,
    pub base64: Bytes,
    /// The stream has reached the limit, and any more of it is only on its node.
    pub truncated: bool,
}

/// Output need not be text, so JSON has it in base 64.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, content_encoding = "base64")]
pub(crate) struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(Self)
    }
}

pub(crate) const HEARTBEAT: UseCase<Json<Heartbeat>, Orders> = UseCase {
    name: "heartbeat",
    route: Route(Post, "/heartbeats"),
    rights: Rights::AGENT,
    about: "Send an agent's heartbeat\n\n\
            The first one registers the node.",
    reply: Success::Ok("What should be running"),
    run: |service, by, Json(Heartbeat { agent, node, output, ended, resends })| {
        by.require_node(&node.name)?;
        let reports = Reports {
            output: output.into_iter().map(chunk).collect::<Result<_>>()?,
            ended: ended.iter().map(|r| (r.key.container, r.key.start_ms, r.ending)).collect(),
        };
        service.engine.heartbeat(node, agent, reports, resends).map(orders)
    },
};

fn chunk(
    Printed { key, stream, offset, base64: Bytes(bytes) }: Printed,
) -> Result<(Millis, Chunk)> {
    if bytes.len() > MAX_CHUNK_BYTES.min(MAX_OUTPUT_BYTES.saturating_sub(offset)) as usize {
        return Err(Error::Invalid("a chunk of output is past the limits".into()));
    }
    Ok((key.start_ms, Chunk { container: key.container, stream, offset, bytes }))
}

fn orders(Heard { work, deferred }: Heard) -> Orders {
    let NodeWork { assignments, now, node_timeout_ms, agents, .. } = work;
    let order = |Assignment { container, request }| Order {
        key: ContainerKey { container: container.id, start_ms: container.start_ms },
        application: container.application,
        index: container.index,
        resources: container.resources,
        command: request.command.clone().unwrap_or_default(),
        directory: request.directory.clone(),
        env: request.env.clone(),
        duration_ms: request.duration_ms,
        preempt_in_ms: container.preempt_ms.map(|at| at - now),
        node_timeout_ms,
    };
    let pace = PACE_PER_AGENT * agents as Millis;
    Orders {
        containers: assignments.into_iter().map(order).collect(),
        next_heartbeat_ms: pace.max(FASTEST_PACE).min(node_timeout_ms / 4),
        deferred,
    }
}
