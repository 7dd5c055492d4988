//! Why a job went to its pipeline.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a job is in its pipeline.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GroupingReason {
    Rule,
    Workflow,
    GeneratedName,
    Query,
    Name,
    RunIdRemoved,
    RecurringPart,
    TooLittleHistory,
    User,
    Script,
    Size,
    TimeOfDay,
    Interactive,
    Unnamed,
    LeftAlone,
    Kept,
}

impl GroupingReason {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Rule => "A rule matches its name.",
            Self::Workflow => "Its log names the workflow and the execution that it belongs to.",
            Self::GeneratedName => "Its name has the form that a known tool generates.",
            Self::Query => "Its name is a query, which is compared without its literals.",
            Self::Name => "Its name is the pipeline's.",
            Self::RunIdRemoved => "Its name is the pipeline's, with a date or a run's id added.",
            Self::RecurringPart => "A number or id in its name recurs, so it names the pipeline.",
            Self::TooLittleHistory => {
                "A number in its name may be a run's id, but there is too little history to tell."
            }
            Self::User => "Different work shares its name, so it is told apart by its user.",
            Self::Script => "Its name says little, so it is told apart by its script.",
            Self::Size => "Its name says little, so it is told apart by its user and size.",
            Self::TimeOfDay => {
                "Its name says little, so it is told apart by its user, size and time of day."
            }
            Self::Interactive => "It is an interactive session, which does not recur.",
            Self::Unnamed => "Its log has not given its name yet.",
            Self::LeftAlone => "Its name says little, and nothing else shows that it recurs.",
            Self::Kept => {
                "It is with a pipeline that is booked, pinned, or from before an upgrade."
            }
        }
    }
}
