//! Tells from a failure's message which part of a container's memory ran out.

use std::sync::LazyLock;

use regex::bytes::Regex;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MemoryKill {
    /// The JVM threw an `OutOfMemoryError`, on which an executor exits with code 52.
    Heap,
    /// YARN or Kubernetes killed the container. The JVM keeps its heap within the limit, so what
    /// grew too large is the overhead.
    Container,
}

impl MemoryKill {
    /// Exit code 137 alone is no sign, since any `kill -9` gives it.
    pub fn in_message(message: &[u8]) -> Option<Self> {
        static CONTAINER: LazyLock<Regex> =
            LazyLock::new(|| pattern!(r"OOMKilled|(exceeding|beyond).{0,20} memory limit"));
        // YARN quotes an executor's command line, which has `-XX:OnOutOfMemoryError` in it.
        static HEAP: LazyLock<Regex> = LazyLock::new(|| {
            pattern!(
                r"(?x-u) \b (Spark)? OutOfMemoryError | Java\ heap\ space | GC\ overhead\ limit
                  | Not\ enough\ memory\ to\ build\ and\ broadcast
                  | (exit(ed\ with)?\ code | Exit\ (code|status)) (:|\ is)? \ 52 \b"
            )
        });
        match CONTAINER.is_match(message) {
            true => Some(Self::Container),
            false => HEAP.is_match(message).then_some(Self::Heap),
        }
    }
}
