//! What a heartbeat says of its node's containers.

use super::Result;
use crate::model::{ContainerId, Millis};
use crate::scheduler::Ending;
use crate::store::{Chunk, Tx};

/// Each container is named by its id and its start.
#[derive(Default)]
pub(crate) struct Reports {
    pub output: Vec<(Millis, Chunk)>,
    pub ended: Vec<(ContainerId, Millis, Ending)>,
}

impl Reports {
    pub(super) fn is_empty(&self) -> bool {
        self.output.is_empty() && self.ended.is_empty()
    }

    /// Storing them twice changes nothing.
    pub(super) fn store(&self, tx: &Tx, node: &str) -> Result<()> {
        for (start_ms, chunk) in &self.output {
            if let Some(application) = tx.owner(chunk.container, node, *start_ms)? {
                tx.append_output(application, chunk)?;
            }
        }
        for (container, start_ms, ending) in &self.ended {
            if tx.owner(*container, node, *start_ms)?.is_some() {
                tx.save_ending(*container, ending)?;
            }
        }
        Ok(())
    }
}
