//! Tells why something failed from the message that YARN, Kubernetes or a JVM gave for it.

use memchr::memmem;

use crate::model::Cause;

const SIGNS: &[(&str, Cause)] = &[
    ("OutOfMemoryError", Cause::OutOfMemory),
    ("Java heap space", Cause::OutOfMemory),
    ("GC overhead limit", Cause::OutOfMemory),
    ("OOMKilled", Cause::OutOfMemory),
    // "running beyond physical memory limits", "killed by YARN for exceeding memory limits"
    ("memory limit", Cause::OutOfMemory),
    ("exceeding its lifetime", Cause::Timeout),
    ("preempted", Cause::Preempted),
    ("*lost* node", Cause::NodeFailure),
];

/// The message itself is never kept, since it may quote a password.
pub(super) fn cause(message: &[u8]) -> Option<Cause> {
    let found = SIGNS.iter().find(|(sign, _)| memmem::find(message, sign.as_bytes()).is_some());
    found.map(|(_, cause)| *cause)
}
