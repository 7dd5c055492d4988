//! The words by which a Spark application's record is written, and later read by its export.

use super::Attempt;

/// The roles of its containers.
pub(crate) const DRIVER: &str = "driver";
pub(crate) const EXECUTOR: &str = "executor";
/// The role of the executors of a further resource profile is this and the profile's number.
pub(crate) const PROFILE_EXECUTOR: &str = "executor-profile-";

/// The key in its `details` for the most executors that ran at once.
pub(crate) const MOST_EXECUTORS: &str = "most_executors";

/// The key in its `details` for what it ran on, and two of the values.
pub(crate) const CLUSTER_MANAGER: &str = "cluster_manager";
pub(crate) const YARN: &str = "yarn";
pub(crate) const KUBERNETES: &str = "kubernetes";

/// A further profile that names no memory gets that of the default one, which a log does not show.
/// So a cut to the default executors could starve others that need more.
pub(crate) fn has_further_profiles(attempt: &Attempt) -> bool {
    let mut roles = attempt.used.iter().filter_map(|used| used.role.as_deref());
    roles.any(|role| role.starts_with(PROFILE_EXECUTOR))
}
