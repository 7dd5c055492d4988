//! Runs an agent until it is stopped, through any outage of the server.

use std::path::PathBuf;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::link::Link;
use super::options::Global;
use super::output::printable;
use crate::agent::{Agent, CapacityRules};
use crate::api::Json;
use crate::api::agents::HEARTBEAT;
use crate::machine::Machine;
use crate::scheduler::{DEFAULT_RACK, NodeSpec};
use crate::service::beside;

#[derive(clap::Args)]
pub(super) struct AgentArguments {
    /// The node's name (default: this machine's). It replaces a declared node of the same name
    #[arg(long)]
    name: Option<String>,
    /// The node's rack
    #[arg(long, default_value = DEFAULT_RACK)]
    rack: String,
    /// Take only the requests with this label
    #[arg(long)]
    label: Option<String>,
    /// Where to keep state and output (default: <database>.work/<name>)
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    capacity: CapacityRules,
}

pub(super) fn run(global: &Global, arguments: AgentArguments) -> Result<()> {
    let AgentArguments { name, rack, label, work_dir, capacity } = arguments;
    let name = name.or(sysinfo::System::host_name().ok()).context("give the node a --name")?;
    let capacity = capacity.capacity(Machine::detect())?;
    let folder = work_dir.unwrap_or_else(|| {
        let name = utf8_percent_encode(&name, &const { NON_ALPHANUMERIC.remove(b'-') }).to_string();
        beside(&global.database(), "work").join(name)
    });
    let mut greeting = Some(printable(&format!("Node {name} offers {capacity}.")));
    let node = NodeSpec { name, rack, label, capacity };
    node.check()?;

    let mut agent = Agent::open(node, folder)?;
    let mut link = Link::new(global);
    loop {
        let round = link.attempt(|client| {
            agent.round(|heartbeat| client.call(&HEARTBEAT, Json(heartbeat.clone())))
        });
        if let Some(greeting) = round?.and_then(|()| greeting.take()) {
            say!("{greeting}");
        }
    }
}
