//! The process that stands between an agent and one command.
//!
//! It is the command's parent, so the exit is recorded even while the agent is down. It stops the
//! command when asked, when its duration is up, and when the agent has been gone for so long that
//! the server has given the work to another node.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::folder::{ContainerFolder, Exited, Stop, modified};
use super::session::Session;
use crate::api::agents::Order;
use crate::clock::Clock;
use crate::model::time::SECOND;
use crate::model::{Millis, Resource, Stream};
use crate::scheduler::Exit;

const TICK: Duration = Duration::from_millis(25);

/// How long a command may overrun its duration, and how long it then has between the two signals.
pub(super) const COURTESY: Millis = SECOND;

/// Starts a supervisor for a folder that has just been claimed.
pub(super) fn launch(folder: &ContainerFolder, order: &Order) -> io::Result<std::process::Child> {
    // The lock is taken here and inherited, so there is no moment at which the container is about
    // to start but seems abandoned.
    let locked = folder.write(order)?;
    locked.lock()?;
    let output = |stream| File::options().create(true).append(true).open(folder.output(stream));
    // Linux keeps this path good when the program is replaced by an upgrade.
    let own = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
    Command::new(own.map_or_else(std::env::current_exe, Ok)?)
        .arg0("skyline")
        .arg("supervise")
        .arg(&folder.0)
        .env_remove("SKYLINE_TOKEN")
        .stdin(locked)
        .stdout(output(Stream::Stdout)?)
        .stderr(output(Stream::Stderr)?)
        .spawn()
}

/// Runs the command that a container's folder describes, to its end.
pub(crate) fn supervise(path: PathBuf) -> Result<()> {
    let folder = ContainerFolder(path);
    let order: Order = folder.read().context("this is not the folder of a container")?;
    let session = Session::start()?;
    folder.write(&session)?;
    // What the command orphans comes to us, to be reaped and counted.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;

    let (exit, code) = match spawn(&folder, &order) {
        Ok(leader) => watch(&folder, &order, session, leader),
        Err(error) => {
            say!("skyline: cannot run {:?}: {error}", order.command[0]);
            (Exit::Failed, if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
        }
    };
    let at_ms = Clock::system().now();
    reap_the_killed(session);
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    // This is exact for the largest single process, however briefly it lived.
    let unit = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let peak_memory_mb = (usage.max_rss() / unit) as u32;
    let cpu_ms = (usage.user_time() + usage.system_time()).num_milliseconds().try_into().ok();
    folder.write(&Exited { exit, code: Some(code), peak_memory_mb, cpu_ms, at_ms })?.sync_all()?;
    Ok(())
}

fn spawn(folder: &ContainerFolder, order: &Order) -> io::Result<Pid> {
    let directory = match order.directory.as_deref().map(Path::new) {
        Some(asked) if asked.is_dir() => asked.into(),
        asked => {
            if let Some(asked) = asked {
                say!("skyline: this node has no {}; running in an empty folder", asked.display());
            }
            std::fs::create_dir(folder.0.join("work"))?;
            folder.0.join("work")
        }
    };
    let amount =
        |resource: Resource| resource.to_number(order.resources.get(&resource)).to_string();
    let child = Command::new(&order.command[0])
        .args(&order.command[1..])
        .current_dir(&directory)
        .env("PWD", &directory)
        .env("SKYLINE_APPLICATION", order.application.to_string())
        .env("SKYLINE_CONTAINER", order.key.container.to_string())
        .env("SKYLINE_INDEX", order.index.to_string())
        .env("SKYLINE_MEMORY_MB", amount(Resource::Memory))
        .env("SKYLINE_VCORES", amount(Resource::Vcores))
        .envs(&order.env)
        .stdin(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok(Pid::from_raw(child.id() as i32))
}

/// Returns once the command has ended, and whatever it left running has been killed.
fn watch(folder: &ContainerFolder, order: &Order, session: Session, leader: Pid) -> (Exit, i32) {
    let limit_ms = order.duration_ms.map(|duration| Clock::system().now() + duration + COURTESY);
    let mut agent =
        AgentWatch { file: folder.work_folder().agent_file(), seen: (None, Instant::now()) };
    let (mut stopping, mut code) = (None::<Stop>, None);
    loop {
        let alone = reap(Some(leader), &mut code);
        let abandoned = agent.silence().is_none_or(|silence| silence > order.node_timeout_ms);
        let wishes = [
            folder.read(),
            abandoned.then(|| Stop { exit: Exit::Lost, kill_ms: Clock::system().now() }),
            limit_ms
                .filter(|at| Clock::system().now() >= *at)
                .map(|at| Stop { exit: Exit::TimedOut, kill_ms: at + COURTESY }),
        ];
        match (&mut stopping, wishes.into_iter().flatten().min_by_key(|stop| stop.kill_ms)) {
            (Some(stop), Some(wish)) => stop.kill_ms = stop.kill_ms.min(wish.kill_ms),
            // It has outlived a notice that was withdrawn.
            (Some(stop), None)
                if code.is_none()
                    && Clock::system().now() >= stop.kill_ms
                    && stop.exit == Exit::Preempted =>
            {
                stopping = None
            }
            (None, Some(wish)) if code.is_none() => {
                stopping = Some(wish);
                session.signal(if Clock::system().now() < wish.kill_ms {
                    Signal::SIGTERM
                } else {
                    Signal::SIGKILL
                });
            }
            _ => {}
        }
        // A shell dies of the first signal, but its children may use the whole grace period.
        let over = stopping.map_or(code.is_some(), |stop| Clock::system().now() >= stop.kill_ms);
        if over && !(alone && cfg!(target_os = "linux")) {
            session.signal(Signal::SIGKILL);
            _ = killpg(leader, Signal::SIGKILL);
        }
        if let Some(code) = code.filter(|_| over || alone) {
            let own = if code == 0 { Exit::Released } else { Exit::Failed };
            return (stopping.map_or(own, |stop| stop.exit), code);
        }
        std::thread::sleep(TICK);
    }
}

/// A process counts in our usage only once it has been reaped, and a killed one takes a moment to
/// die. One that has left the session was not killed, and is not waited for.
fn reap_the_killed(session: Session) {
    let given_up = Instant::now() + Duration::from_millis(COURTESY.unsigned_abs());
    while !reap(None, &mut None) && session.has_members() && Instant::now() < given_up {
        std::thread::sleep(TICK);
    }
}

/// Collects the children that have ended, and returns whether none is left.
fn reap(leader: Option<Pid>, code: &mut Option<i32>) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, status)) if Some(pid) == leader => *code = Some(status),
            Ok(WaitStatus::Signaled(pid, signal, _)) if Some(pid) == leader => {
                *code = Some(128 + signal as i32)
            }
            Ok(WaitStatus::StillAlive) => return false,
            Ok(_) => {}
            Err(_) => return true,
        }
    }
}

/// Times the agent's silence on a steady clock, so that setting the system's kills nothing.
struct AgentWatch {
    file: PathBuf,
    seen: (Option<SystemTime>, Instant),
}

impl AgentWatch {
    /// `None` if its file is gone.
    fn silence(&mut self) -> Option<Millis> {
        let touched = modified(&self.file);
        if touched != self.seen.0 {
            self.seen = (touched, Instant::now());
        }
        touched.map(|_| self.seen.1.elapsed().as_millis() as Millis)
    }
}
