//! Offers a machine to the cluster, and runs the commands of the containers placed on it.
//!
//! The agent keeps nothing in memory that matters. Each round it reads the state of its containers
//! from their [`folder`]s, tells the server, and makes what is running match the reply.

mod capacity;
mod folder;
mod session;
mod supervisor;
mod watchdog;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};

pub(crate) use capacity::CapacityRules;
pub(crate) use supervisor::supervise;

use self::folder::{ContainerFolder, Exited, Peak, Stop, WorkFolder};
use self::session::Session;
use crate::api::agents::{
    Bytes, ContainerKey, Heartbeat, MAX_CHUNK_BYTES, MAX_OUTPUT_BYTES, Order, Orders, Printed,
    Report,
};
use crate::clock::Clock;
use crate::model::Stream;
use crate::scheduler::{Ending, Exit, NodeSpec};

/// With this many chunks, a heartbeat is still below the server's limit on a body.
const MAX_CHUNKS: usize = 32;
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Agent {
    id: String,
    node: NodeSpec,
    work: WorkFolder,
    /// How much of each stream the server has. After a restart it is all sent again.
    sent: BTreeMap<ContainerKey, [u32; 2]>,
    supervisors: Vec<Child>,
}

impl Agent {
    /// Takes up whatever an earlier agent left running in the folder.
    pub fn open(node: NodeSpec, folder: PathBuf) -> Result<Self> {
        let work = WorkFolder(std::path::absolute(folder)?);
        let failed = || format!("cannot use {}", work.0.display());
        work.create().with_context(failed)?;
        let mut options = File::options();
        let mut file = options
            .read(true)
            .append(true)
            .create(true)
            .open(work.agent_file())
            .with_context(failed)?;
        if file.try_lock().is_err() {
            bail!("another agent is using {}", work.0.display());
        }
        let mut id = io::read_to_string(&file)?;
        if id.is_empty() {
            id = format!("{:032x}", fastrand::u128(..));
            file.write_all(id.as_bytes())?;
        }
        file.set_modified(SystemTime::now())?;
        let watched = work.clone();
        std::thread::spawn(move || watchdog::run(&watched, &file));
        Ok(Self { id, node, work, sent: BTreeMap::new(), supervisors: Vec::new() })
    }

    /// Sends one heartbeat, obeys the reply, and waits until the next is due.
    pub fn round(&mut self, send: impl FnOnce(&Heartbeat) -> Result<Orders>) -> Result<()> {
        let mut heartbeat = self.heartbeat()?;
        let orders = send(&heartbeat)?;
        if orders.deferred {
            (heartbeat.output, heartbeat.ended) = Default::default();
        }
        for Printed { key, stream, offset, base64 } in &heartbeat.output {
            self.sent.entry(*key).or_default()[*stream as usize] = offset + base64.0.len() as u32;
        }
        for Report { key, .. } in &heartbeat.ended {
            self.work.retire(*key)?;
            self.sent.remove(key);
        }
        self.obey(&orders.containers)?;

        let due = Instant::now() + Duration::from_millis(orders.next_heartbeat_ms.unsigned_abs());
        while !self.reap() && heartbeat.output.len() < MAX_CHUNKS && Instant::now() < due {
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    /// Whether a supervisor has just ended.
    fn reap(&mut self) -> bool {
        let before = self.supervisors.len();
        self.supervisors.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        self.supervisors.len() < before
    }

    fn heartbeat(&self) -> io::Result<Heartbeat> {
        let (mut output, mut ended) = (Vec::new(), Vec::new());
        let mut running = self.work.running()?;
        // No container's output may crowd out another's for good.
        fastrand::shuffle(&mut running);
        for (key, folder) in running {
            // The end is read first, so that no output can come after it.
            let ending = ending(&folder);
            let sent = self.sent.get(&key).copied().unwrap_or_default();
            for (stream, offset) in STREAMS.into_iter().zip(sent) {
                let chunks = chunks(&folder, stream, offset, MAX_CHUNKS - output.len())?;
                output.extend(chunks.into_iter().map(|(offset, base64)| Printed {
                    key,
                    stream,
                    offset,
                    base64,
                }));
            }
            ended.extend(
                ending.filter(|_| output.len() < MAX_CHUNKS).map(|ending| Report { key, ending }),
            );
        }
        Ok(Heartbeat {
            agent: self.id.clone(),
            node: self.node.clone(),
            output,
            ended,
            resends: true,
        })
    }

    fn obey(&mut self, orders: &[Order]) -> io::Result<()> {
        let mut orders: BTreeMap<_, _> = orders.iter().map(|order| (order.key, order)).collect();
        let mut room = self.node.capacity.clone();
        for (key, folder) in self.work.running()? {
            let order = orders.remove(&key);
            let Some(own) = folder.read::<Order>().filter(|_| folder.is_supervised()) else {
                continue;
            };
            room = room.minus(&own.resources);
            let stop = match order {
                Some(order) => order.preempt_in_ms.map(|left| (Exit::Preempted, left)),
                None => Some((Exit::Lost, supervisor::COURTESY)),
            };
            match stop {
                Some((exit, left)) => {
                    folder.stop(Stop { exit, kill_ms: Clock::system().now() + left })?
                }
                None => folder.reprieve()?,
            }
        }
        // The server may already have given away the room of a command that is still dying.
        for order in orders.into_values().filter(|order| order.preempt_in_ms.is_none()) {
            if order.resources.fits_in(&room)
                && let Some(folder) = self.work.claim(order.key)?
            {
                room = room.minus(&order.resources);
                self.supervisors.push(supervisor::launch(&folder, order)?);
            }
        }
        Ok(())
    }
}

/// How a container ended, once its supervisor has. One that left no word is lost.
fn ending(folder: &ContainerFolder) -> Option<Ending> {
    if folder.is_supervised() {
        return None;
    }
    let Exited { exit, code, peak_memory_mb, cpu_ms, at_ms } = folder.read().unwrap_or_else(|| {
        folder.read().into_iter().for_each(Session::kill_orphans);
        let at_ms = Clock::system().now();
        Exited { exit: Exit::Lost, code: None, peak_memory_mb: 0, cpu_ms: None, at_ms }
    });
    Some(Ending {
        exit,
        exit_code: code,
        peak_memory_mb: peak_memory_mb.max(folder.read::<Peak>().unwrap_or_default().0),
        cpu_ms,
        ago_ms: (Clock::system().now() - at_ms).clamp(0, u32::MAX.into()) as u32,
    })
}

/// Up to `most` chunks of a stream, each with its offset.
fn chunks(
    folder: &ContainerFolder,
    stream: Stream,
    from: u32,
    most: usize,
) -> io::Result<Vec<(u32, Bytes)>> {
    let Ok(mut file) = File::open(folder.output(stream)) else { return Ok(Vec::new()) };
    file.seek(SeekFrom::Start(from.into()))?;
    let mut bytes = Vec::new();
    file.take((MAX_OUTPUT_BYTES - from).min(most as u32 * MAX_CHUNK_BYTES).into())
        .read_to_end(&mut bytes)?;
    let offsets = (from..).step_by(MAX_CHUNK_BYTES as usize);
    Ok(offsets
        .zip(bytes.chunks(MAX_CHUNK_BYTES as usize).map(|chunk| Bytes(chunk.into())))
        .collect())
}
