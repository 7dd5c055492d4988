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
    ("exceeded the lifetime", Cause::Timeout),
    ("preempted", Cause::Preempted),
    ("*lost* node", Cause::NodeFailure),
];

/// The message itself is never kept, since it may quote a password.
pub(super) fn cause(message: &[u8]) -> Option<Cause> {
    let found = SIGNS.iter().find(|(sign, _)| memmem::find(message, sign.as_bytes()).is_some());
    found.map(|(_, cause)| *cause)
}

/// Whether a message that tells of running out of memory means a JVM's heap.
pub(super) fn is_about_the_heap(message: &[u8]) -> bool {
    let signs = ["Java heap space", "GC overhead limit"];
    signs.iter().any(|sign| memmem::find(message, sign.as_bytes()).is_some())
}

/// By the numbers of YARN's `ContainerExitStatus`. A process's own status, such as the 137 of any
/// SIGKILL, does not say why.
pub(super) fn cause_of_yarn_exit(status: i32) -> Option<Cause> {
    match status {
        -103 | -104 => Some(Cause::OutOfMemory),
        -102 => Some(Cause::Preempted),
        -100 | -101 => Some(Cause::NodeFailure),
        _ => None,
    }
}
