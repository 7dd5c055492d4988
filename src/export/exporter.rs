//! What the file of each target declares.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::subject::Subject;
use crate::model::InvalidInput;
use crate::model::time::Timestamp;

pub(super) struct Exporter {
    /// As the user types it.
    pub name: &'static str,
    /// As people write it.
    pub title: &'static str,
    /// For `--help`.
    pub about: &'static str,
    /// It can book a time only for a named user.
    pub books_for_a_user: bool,
    pub export: fn(&Subject, Circumstances) -> Result<Translation, InvalidInput>,
}

/// What a target may need besides the subject.
pub(crate) struct Circumstances {
    pub now: Timestamp,
    /// The id that another cluster gave the subject's booking when it was applied there.
    pub booked_as: Option<String>,
}

/// A subject in a target's terms.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Translation {
    /// JSON for YARN, properties for Spark, and shell lines for Slurm.
    pub text: String,
    /// What to add to the command that submits the job, one argument each and not quoted.
    pub arguments: Vec<String>,
    /// Whether the target then keeps the room for the job.
    pub enforced: bool,
    pub enforcement: String,
    /// What the target cannot express.
    pub losses: Vec<String>,
}
