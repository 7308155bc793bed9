//! A long-lived child that exchanges lines of JSON on its standard streams.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Child, Tracer};

/// Dropping a worker ends it and all that it started.
pub struct Worker {
    name: String,
    child: Child,
    requests: ChildStdin,
    replies: Receiver<String>,
    log: File,
}

impl Worker {
    /// `name` is what errors call the worker, such as "NVRTC".
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        Self::start(name, command, None)
    }

    /// As [`Self::spawn`], and `tracer` records the files that the worker uses.
    pub fn spawn_traced(name: &str, command: &mut Command, tracer: &Arc<Tracer>) -> Result<Self> {
        Self::start(name, command, Some(tracer))
    }

    fn start(name: &str, command: &mut Command, tracer: Option<&Arc<Tracer>>) -> Result<Self> {
        let log = super::log_file()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut child = Child::spawn(command, tracer)?;
        let (requests, stdout) =
            child.process.stdin.take().zip(child.process.stdout.take()).context("no pipes")?;
        let (sender, replies) = mpsc::channel();
        let signals = super::DeferredSignals::new();
        // The thread inherits the mask, so it never takes a signal that the main thread defers.
        std::thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        drop(signals);
        Ok(Self { name: name.to_owned(), child, requests, replies, log })
    }

    pub fn send(&mut self, request: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.requests.write_all(&line).map_err(|_| self.ended())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.receive_within(Duration::MAX)?.context("no reply")
    }

    /// `None` if no reply came within `limit`.
    pub fn receive_within<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<Option<T>> {
        match self.replies.recv_timeout(limit) {
            Ok(line) => serde_json::from_str(&line)
                .map(Some)
                .with_context(|| format!("{} sent an unexpected reply: {line:.200}", self.name)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.ended()),
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        self.send(request)?;
        self.receive()
    }

    fn ended(&mut self) -> anyhow::Error {
        let status = self.child.wait(Some(Duration::from_secs(5))).ok().flatten();
        let ending = status.map_or_else(|| "stopped answering".to_owned(), super::ending);
        let log = super::read_log(&mut self.log).unwrap_or_default();
        if let Err(error) = crate::files::temporary_directory::check_space(&log) {
            return error;
        }
        anyhow!(
            "{}",
            format!("{} {ending}\n{}", self.name, String::from_utf8_lossy(&log)).trim_end()
        )
    }
}

/// The child's side: answers each request until the parent is gone.
pub fn serve<Q: DeserializeOwned, A: Serialize>(mut answer: impl FnMut(Q) -> A) -> Result<()> {
    // What kernels and vendor libraries print goes to the log, not into the replies.
    let mut replies = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    // SAFETY: both descriptors are open for the life of the process.
    unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    for line in std::io::stdin().lines() {
        let mut reply = serde_json::to_vec(&answer(serde_json::from_str(&line?)?))?;
        reply.push(b'\n');
        replies.write_all(&reply)?;
    }
    Ok(())
}
