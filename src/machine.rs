//! How much of this machine a process may use.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Each amount is held to the limits of this process's cgroup and CPU affinity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    /// Zero where the system will not tell.
    pub memory_mb: u64,
    pub cores: u64,
    pub processors: u64,
}

impl Machine {
    pub fn detect() -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let cores = System::physical_core_count().map_or(processors, |cores| cores.min(processors));
        let memory_mb = memory_bytes().unwrap_or(0) >> 20;
        Self { memory_mb, cores: cores as u64, processors: processors as u64 }
    }
}

fn memory_bytes() -> Option<u64> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let mut system = System::new_with_specifics(ram).ok()?;
    let own = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let limits = [system.cgroup_limits(), system.process(own).and_then(|own| own.cgroup_limits())];
    limits
        .into_iter()
        .flatten()
        .map(|limits| limits.total_memory)
        .chain([system.total_memory()])
        .min()
}
