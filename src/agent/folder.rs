//! The files through which an agent and its supervisors talk, and outlive each other.
//!
//! ```text
//! agent                  its id; locked while it runs, and touched to show that it is alive
//! running/<id>-<start>/  a container that the server has not yet heard the end of
//!     order              what to run; locked for as long as its supervisor lives
//!     session            where the command's processes are
//!     stdout, stderr
//!     peak               the most memory that it was seen to use
//!     stop               the agent's wish that it stop
//!     exit               how it ended
//! ended/<id>-<start>/    the same afterwards
//! ```
//!
//! A container's folder is made before its command starts, and that is what keeps any command from
//! starting twice.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::session::Session;
use crate::api::agents::{ContainerKey, Order};
use crate::model::{ContainerId, Millis, Stream};
use crate::scheduler::Exit;

/// How long the files of an ended container are kept.
const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// A file of JSON in a container's folder.
pub(super) trait Note: Serialize + DeserializeOwned {
    const NAME: &str;
}

impl Note for Order {
    const NAME: &str = "order";
}

impl Note for Session {
    const NAME: &str = "session";
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Peak(pub u32);

impl Note for Peak {
    const NAME: &str = "peak";
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stop {
    pub exit: Exit,
    /// Until then it is only asked to stop.
    pub kill_ms: Millis,
}

impl Note for Stop {
    const NAME: &str = "stop";
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exited {
    pub exit: Exit,
    pub code: Option<i32>,
    pub peak_memory_mb: u32,
    pub cpu_ms: Option<u64>,
    pub at_ms: Millis,
}

impl Note for Exited {
    const NAME: &str = "exit";
}

#[derive(Clone)]
pub(super) struct WorkFolder(pub PathBuf);

pub(super) struct ContainerFolder(pub PathBuf);

impl WorkFolder {
    pub fn agent_file(&self) -> PathBuf {
        self.0.join("agent")
    }

    pub fn create(&self) -> io::Result<()> {
        let mut private = fs::DirBuilder::new();
        private.recursive(true).mode(0o700);
        ["running", "ended"].iter().try_for_each(|part| private.create(self.0.join(part)))
    }

    pub fn running(&self) -> io::Result<Vec<(ContainerKey, ContainerFolder)>> {
        let container = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (id, start) = name.split_once('-')?;
            let key = ContainerKey {
                container: ContainerId(id.parse().ok()?),
                start_ms: start.parse().ok()?,
            };
            Some((key, ContainerFolder(entry.path())))
        };
        Ok(fs::read_dir(self.0.join("running"))?.flatten().filter_map(container).collect())
    }

    /// Makes a container's folder, durably, unless it has ever had one.
    pub fn claim(&self, key: ContainerKey) -> io::Result<Option<ContainerFolder>> {
        let path = self.path("running", key);
        if path.exists() || self.path("ended", key).exists() {
            return Ok(None);
        }
        fs::create_dir(&path)?;
        File::open(self.0.join("running"))?.sync_all()?;
        Ok(Some(ContainerFolder(path)))
    }

    pub fn retire(&self, key: ContainerKey) -> io::Result<()> {
        fs::rename(self.path("running", key), self.path("ended", key))
    }

    pub fn prune(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.0.join("ended"))?.flatten() {
            if modified(&entry.path())
                .and_then(|at| at.elapsed().ok())
                .is_some_and(|age| age > KEPT)
            {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    fn path(&self, part: &str, key: ContainerKey) -> PathBuf {
        self.0.join(part).join(format!("{}-{}", key.container, key.start_ms))
    }
}

impl ContainerFolder {
    pub fn work_folder(&self) -> WorkFolder {
        WorkFolder(self.0.ancestors().nth(2).unwrap_or(&self.0).into())
    }

    pub fn read<N: Note>(&self) -> Option<N> {
        serde_json::from_slice(&fs::read(self.0.join(N::NAME)).ok()?).ok()
    }

    /// A reader sees the whole note or none.
    pub fn write<N: Note>(&self, note: &N) -> io::Result<File> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(note)?)?;
        Ok(file.persist(self.0.join(N::NAME))?)
    }

    /// Asks for a stop, unless one as early has been asked for.
    pub fn stop(&self, stop: Stop) -> io::Result<()> {
        match self.read::<Stop>() {
            Some(earlier) if earlier.kill_ms <= stop.kill_ms => Ok(()),
            earlier => {
                self.write(&Stop { kill_ms: stop.kill_ms, ..earlier.unwrap_or(stop) }).map(drop)
            }
        }
    }

    /// Takes back a stop for preemption, if there is one.
    pub fn reprieve(&self) -> io::Result<()> {
        let noticed = self.read::<Stop>().filter(|stop| stop.exit == Exit::Preempted);
        noticed.map_or(Ok(()), |_| fs::remove_file(self.0.join(Stop::NAME)))
    }

    pub fn is_supervised(&self) -> bool {
        File::open(self.0.join(Order::NAME)).is_ok_and(|order| order.try_lock_shared().is_err())
    }

    pub fn output(&self, stream: Stream) -> PathBuf {
        self.0.join(match stream {
            Stream::Stdout => "stdout",
            Stream::Stderr => "stderr",
        })
    }
}

/// When a file was changed, or `None` if it is gone.
pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}
