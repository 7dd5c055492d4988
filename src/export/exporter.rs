//! What the file of each target declares.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::slurm::SlurmLimits;
use super::subject::Subject;
use crate::model::InvalidInput;
use crate::model::time::Timestamp;
use crate::sizing::StepAdvice;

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
#[derive(Default)]
pub(crate) struct Circumstances {
    pub now: Timestamp,
    /// What another cluster made of the subject's booking, if it gave it an id when it was applied.
    pub booked_as: Option<Booked>,
    /// The steps of the subject's pipeline, with the one that holds most first. Without a history,
    /// there are none.
    pub steps: Vec<StepAdvice>,
    /// Whether their recommendations were allowed to lower sizes.
    pub right_size: bool,
    pub slurm: SlurmLimits,
}

/// A reservation in another cluster.
pub(crate) struct Booked {
    pub id: String,
    /// The queue that a job must name together with the id, if it is known.
    pub queue: Option<String>,
    /// Why naming the id would harm a job, if it would.
    pub obstacle: Option<String>,
    /// Where the cluster placed it.
    pub start: Timestamp,
    pub end: Timestamp,
}

/// A subject in a target's terms.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Translation {
    /// JSON for YARN, arguments for Spark, shell lines for Slurm, and a config for Nextflow.
    pub text: String,
    /// What to add to the command that submits the job, one argument each and not quoted.
    pub arguments: Vec<String>,
    /// Whether the target then keeps the room for the job.
    pub enforced: bool,
    pub enforcement: String,
    /// What the target cannot express.
    pub losses: Vec<String>,
    /// The job's present settings beside ours.
    #[serde(default)]
    pub settings: Vec<Setting>,
}

/// One of a job's settings, under the target's own name for it.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ExportedSetting)]
pub(crate) struct Setting {
    /// The step that it is for, where the pipeline has several.
    pub step: Option<String>,
    pub name: String,
    /// What the newest run had. Null if its log does not say.
    pub present: Option<String>,
    /// Null if it is left to the job.
    pub ours: Option<String>,
    /// What happens to a job that exceeds it.
    pub if_exceeded: String,
}

impl Setting {
    /// Its name, the present value, ours, and what exceeding it does, as people read them.
    pub fn cells(&self) -> [String; 4] {
        [
            self.step.iter().chain([&self.name]).cloned().collect::<Vec<_>>().join(": "),
            self.present.clone().unwrap_or_else(|| "unknown".into()),
            self.ours.clone().unwrap_or_else(|| "left to the job".into()),
            self.if_exceeded.clone(),
        ]
    }
}
