//! A container's processes. They are known by their session, which its supervisor leads, because
//! everyday tools such as `timeout` and shells start process groups of their own.

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};
use serde::{Deserialize, Serialize};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// How far two readings of the time of boot may differ, in seconds.
const BOOT_JITTER: u64 = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Session {
    pub id: i32,
    /// The system's times of boot and of the leader's start, which tell it from a later session.
    booted: u64,
    started: u64,
}

impl Session {
    /// Makes this process the leader of a new one.
    pub fn start() -> nix::Result<Self> {
        let id = nix::unistd::setsid()?.as_raw();
        Ok(Self {
            id,
            booted: System::boot_time().unwrap_or(0),
            started: start_time(id).unwrap_or(0),
        })
    }

    /// Signals every process but the leader.
    pub fn signal(self, signal: Signal) {
        let Ok(mut system) = System::new() else { return };
        for (_, pid, _) in members(&mut system).filter(|(session, ..)| *session == self.id) {
            _ = kill(pid, signal);
        }
    }

    /// Whether it has any process but the leader.
    pub fn has_members(self) -> bool {
        System::new().is_ok_and(|mut system| members(&mut system).any(|(id, ..)| id == self.id))
    }

    /// For a session whose leader has died. The id is not reused while any member lives.
    pub fn kill_orphans(self) {
        let same_boot =
            System::boot_time().is_ok_and(|booted| booted.abs_diff(self.booted) < BOOT_JITTER);
        if same_boot && start_time(self.id).is_none_or(|started| started == self.started) {
            self.signal(Signal::SIGKILL);
        }
    }
}

/// Each process that does not lead its session, with that session's id.
pub(super) fn members(system: &mut System) -> impl Iterator<Item = (i32, Pid, &Process)> {
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, memory);
    system.processes().iter().filter_map(|(pid, process)| {
        let pid = Pid::from_raw(pid.as_u32() as i32);
        Some((getsid(Some(pid)).ok().filter(|session| *session != pid)?.as_raw(), pid, process))
    })
}

fn start_time(pid: i32) -> Option<u64> {
    let (pid, mut system) = (sysinfo::Pid::from_u32(pid as u32), System::new().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    system.process(pid).map(Process::start_time)
}
