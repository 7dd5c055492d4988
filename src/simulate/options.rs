//! What a user can choose about a replay.

use super::Deadline;
use crate::model::time::Duration;
use crate::model::{InvalidInput, invalid};

const MAX_FAILURES: u32 = 100_000;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Replay")]
#[group(id = "replay_options")]
pub(crate) struct ReplayOptions {
    /// Size the cluster so that mean demand is this share of its scarcer resource (default: the
    /// nodes of --config as they are, or else 0.7)
    #[arg(long, value_name = "SHARE")]
    pub load: Option<f64>,
    /// When runs are due: 4h after submission, by 06:00, or within 3x the longest of the first
    /// ten; may be repeated (default: 2x, for pipelines with a schedule)
    #[arg(long, value_name = "[PIPELINE=]DUE")]
    pub deadline: Vec<Deadline>,
    /// Also find the smallest cluster on which each policy misses no more than this share
    #[arg(long, value_name = "SHARE")]
    pub smallest: Option<f64>,
    /// Lose this many nodes, at random times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub failures: u32,
    /// How long a lost node is down
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub outage: Duration,
    /// Have jobs prefer the hosts of their data, of which there are this many copies
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub replicas: u8,
    /// Decides which nodes fail and when, and where data is
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[cfg(test)]
impl Default for ReplayOptions {
    fn default() -> Self {
        let outage = "30m".parse().unwrap();
        let deadline = Vec::new();
        Self { load: None, deadline, smallest: None, failures: 0, outage, replicas: 0, seed: 0 }
    }
}

impl ReplayOptions {
    pub fn check(&self) -> Result<(), InvalidInput> {
        match (self.load, self.smallest) {
            (Some(load), _) if !(0.01..=2.0).contains(&load) => {
                Err(invalid!("load is {load}; expected a share from 0.01 to 2, like 0.7"))
            }
            (_, Some(share)) if !(0.0..1.0).contains(&share) => {
                Err(invalid!("smallest is {share}; expected a share below 1, like 0.01"))
            }
            _ if self.failures > MAX_FAILURES => {
                Err(invalid!("failures is {}; expected {MAX_FAILURES} at most", self.failures))
            }
            _ => Ok(()),
        }
    }
}
