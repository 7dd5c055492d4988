//! The words by which a Nextflow task's record is written, and later read by others.

/// Its `source`.
pub(crate) const SOURCE: &str = "nextflow";

/// The key in its `launch` for what Nextflow did when its last attempt failed, and two values.
pub(crate) const ERROR_ACTION: &str = "error_action";
pub(crate) const RETRY: &str = "RETRY";
pub(crate) const IGNORE: &str = "IGNORE";

/// The key in its `details` that says that its run took other tasks from a cache.
pub(crate) const RESUMED: &str = "resumed";
