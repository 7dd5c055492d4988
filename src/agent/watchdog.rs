//! What an agent must keep doing even while the server does not answer: showing its supervisors
//! that it is alive, and watching memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime};

use nix::unistd::{Pid, getpgid};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::folder::{Exited, Peak, Process, Stop, WorkFolder};
use crate::model::Resource;
use crate::scheduler::Exit;
use crate::service::Order;

const PERIOD: Duration = Duration::from_millis(250);
const PRUNE_EVERY: u32 = 4 * 3600;

pub(super) fn run(work: &WorkFolder, agent_file: &File) {
    let mut system = System::new().ok();
    for round in 0.. {
        let checks = [
            agent_file.set_modified(SystemTime::now()),
            system.as_mut().map_or(Ok(()), |system| check_memory(work, system)),
            if round % PRUNE_EVERY == 0 { work.prune() } else { Ok(()) },
        ];
        // A container's folder may be moved while it is being looked at.
        for error in checks.into_iter().filter_map(Result::err) {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("{}: {error}", work.0.display());
            }
        }
        std::thread::sleep(PERIOD);
    }
}

/// A container's memory is the sum of what its process group has resident.
fn check_memory(work: &WorkFolder, system: &mut System) -> io::Result<()> {
    let running = work.running()?;
    if running.is_empty() {
        return Ok(());
    }
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, memory);
    let mut groups = BTreeMap::<_, u64>::new();
    for (pid, process) in system.processes() {
        if let Ok(group) = getpgid(Some(Pid::from_raw(pid.as_u32() as i32))) {
            *groups.entry(group.as_raw()).or_default() += process.memory();
        }
    }
    for (_, folder) in running {
        let (Some(order), Some(process), None) =
            (folder.read::<Order>(), folder.read::<Process>(), folder.read::<Exited>())
        else {
            continue;
        };
        let used_mb = groups.get(&process.group).map_or(0, |bytes| bytes >> 20);
        if used_mb > folder.read::<Peak>().unwrap_or_default().0.into() {
            folder.write(&Peak(used_mb as u32))?;
        }
        if used_mb > order.resources.get(&Resource::Memory) {
            folder.stop(Stop { exit: Exit::OutOfMemory, kill_ms: 0 })?;
        }
    }
    Ok(())
}

/// When a process began, in seconds, if it exists.
pub(super) fn start_time(pid: Pid) -> Option<u64> {
    let pid = sysinfo::Pid::from_u32(pid.as_raw() as u32);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    system.process(pid).map(sysinfo::Process::start_time)
}
