//! What an agent must keep doing even while the server does not answer: showing its supervisors
//! that it is alive, and watching memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime};

use sysinfo::System;

use super::folder::{Exited, Peak, Stop, WorkFolder};
use super::session::{Session, members};
use crate::api::agents::Order;
use crate::model::Resource;
use crate::scheduler::Exit;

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

/// A container's memory is the sum of what its processes have resident.
fn check_memory(work: &WorkFolder, system: &mut System) -> io::Result<()> {
    let running = work.running()?;
    if running.is_empty() {
        return Ok(());
    }
    let mut sessions = BTreeMap::<_, u64>::new();
    for (session, _, process) in members(system) {
        *sessions.entry(session).or_default() += process.memory();
    }
    for (_, folder) in running {
        let (Some(order), Some(session), None) =
            (folder.read::<Order>(), folder.read::<Session>(), folder.read::<Exited>())
        else {
            continue;
        };
        let used_mb = sessions.get(&session.id).map_or(0, |bytes| bytes >> 20);
        if used_mb > folder.read::<Peak>().unwrap_or_default().0.into() {
            folder.write(&Peak(used_mb as u32))?;
        }
        if used_mb > order.resources.get(&Resource::Memory) {
            folder.stop(Stop { exit: Exit::OutOfMemory, kill_ms: 0 })?;
        }
    }
    Ok(())
}
