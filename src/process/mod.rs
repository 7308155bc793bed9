//! The one place that starts other programs. None of them outlives this process.

mod jobs;
mod reaper;
mod trace;
mod worker;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
pub use std::process::Command;
use std::process::{ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use wait_timeout::ChildExt;

use crate::files::temporary_directory;

pub use jobs::{Jobs, Token, both, join_jobserver};
pub use reaper::{REAPER, remove_if_killed, scratch, shut_down};
pub use trace::{Access, Accesses, Observer, Tracer};
pub use worker::{Worker, serve};

/// The first argument that makes any of our binaries run a [`Helper`].
pub const HELPER_FLAG: &str = "--kiln-helper";

const FIRST_PRIVATE_DESCRIPTOR: RawFd = 128;

/// Part of this program that runs in a process of its own, because it may crash or hang.
#[derive(Clone, Copy)]
pub struct Helper {
    pub name: &'static str,
    pub main: fn() -> Result<()>,
}

impl Helper {
    /// Runs with a compiler's clean environment.
    pub fn command(&self) -> Command {
        let mut command = command("/proc/self/exe");
        command.args([HELPER_FLAG, self.name]);
        command
    }

    /// Runs with the user's environment, which GPU drivers and vendor libraries read.
    pub fn command_in_user_environment(&self) -> Command {
        let mut command = self.command();
        command.envs(std::env::vars_os());
        command
    }
}

/// A command whose result cannot depend on the user's environment.
pub fn command(program: impl AsRef<Path>) -> Command {
    let program = program.as_ref();
    // Compiler drivers find their assembler and linker on PATH.
    let folders = program.parent().into_iter().chain(["/usr/bin", "/bin"].map(Path::new));
    let mut command = Command::new(program);
    command.env_clear().env("LC_ALL", "C.UTF-8").env("TZ", "UTC").env("SOURCE_DATE_EPOCH", "0");
    command.env("PATH", std::env::join_paths(folders).unwrap_or_default());
    command
}

/// Runs a command to its end. If it fails, the error holds what it printed.
pub fn run(command: &mut Command) -> Result<Output> {
    check_status(capture(command, None)?, command)
}

/// As [`run`], and `tracer` records the files that the command uses.
pub fn run_traced(command: &mut Command, tracer: &Arc<Tracer>) -> Result<Output> {
    check_status(capture_traced(command, tracer)?, command)
}

fn check_status(output: Output, command: &Command) -> Result<Output> {
    if !output.status.success() {
        bail!("{}", failure(command.get_program(), &output));
    }
    Ok(output)
}

/// Runs a command to its end, whatever its exit status. Passing `limit` is an error.
pub fn capture(command: &mut Command, limit: Option<Duration>) -> Result<Output> {
    capture_output(command, limit, None)
}

/// As [`capture`], and `tracer` records the files that the command uses.
pub fn capture_traced(command: &mut Command, tracer: &Arc<Tracer>) -> Result<Output> {
    capture_output(command, None, Some(tracer))
}

fn capture_output(
    command: &mut Command,
    limit: Option<Duration>,
    tracer: Option<&Arc<Tracer>>,
) -> Result<Output> {
    let temporary = scratch()?;
    let (mut stdout, mut stderr) = (log_file()?, log_file()?);
    command.env("TMPDIR", temporary.path());
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = Child::spawn(command, tracer)?.wait(limit)?;
    let (stdout, stderr) = (read_log(&mut stdout)?, read_log(&mut stderr)?);
    // A compiler may exit with 0 after truncating its output.
    temporary_directory::check_space(&[&stdout[..], &stderr[..]].concat())?;
    match status {
        Some(status) => Ok(Output { status, stdout, stderr }),
        None => bail!(
            "{} was stopped after {} s\n{}",
            command.get_program().display(),
            limit.unwrap_or_default().as_secs_f64(),
            String::from_utf8_lossy(&stderr).trim_end()
        ),
    }
}

/// Runs the user's own program on their terminal, in their environment. Ctrl-C is then its to answer.
pub fn run_in_foreground(command: &mut Command) -> Result<ExitStatus> {
    // Unlike an ignored signal, a handler is not inherited.
    extern "C" fn keep_waiting(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    let before =
        unsafe { libc::signal(libc::SIGINT, keep_waiting as *const () as libc::sighandler_t) };
    let status = command.status();
    // SAFETY: this is what the call above replaced.
    unsafe { libc::signal(libc::SIGINT, before) };
    status.with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// Says how a program failed, and what it printed.
pub fn failure(program: &OsStr, output: &Output) -> String {
    let name = Path::new(program).file_name().unwrap_or(program).display();
    let printed = [&output.stdout[..], &output.stderr[..]].concat();
    format!("{name} {}\n{}", ending(output.status), String::from_utf8_lossy(&printed))
        .trim_end()
        .to_owned()
}

fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGKILL) => "was killed; if memory ran out, lower --jobs".to_owned(),
        Some(_) => format!("crashed ({status})"),
        None => format!("failed ({status})"),
    }
}

/// Finds a program as a shell would.
pub fn find(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())?;
    std::path::absolute(found).ok()
}

/// In memory, so that a full TMPDIR cannot truncate the message that reports it.
fn log_file() -> Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    unsafe {
        match libc::memfd_create(c"kiln-log".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => Err(std::io::Error::last_os_error()).context("cannot create a log file"),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

fn read_log(file: &mut File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A copy that survives a child's `dup2` to any number below [`FIRST_PRIVATE_DESCRIPTOR`].
pub fn duplicate_descriptor(file: &impl AsRawFd) -> std::io::Result<OwnedFd> {
    // SAFETY: it only duplicates a descriptor that is open, and nothing else owns the copy.
    unsafe {
        match libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR) {
            ..0 => Err(std::io::Error::last_os_error()),
            copy => Ok(OwnedFd::from_raw_fd(copy)),
        }
    }
}

/// A process group that ends when this is dropped, or when this process dies.
pub struct ProcessGroup(u32);

impl ProcessGroup {
    pub fn adopt(leader: u32) -> Self {
        reaper::watch(leader);
        Self(leader)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        reaper::kill_group(self.0);
        reaper::forget(self.0);
    }
}

/// A process in a group of its own. Dropping it ends the group, since nvcc has children too.
struct Child {
    process: std::process::Child,
    group: Option<ProcessGroup>,
    attachment: Option<trace::Attachment>,
}

impl Child {
    fn spawn(command: &mut Command, tracer: Option<&Arc<Tracer>>) -> Result<Self> {
        reaper::start()?;
        let mut spawn = || {
            let traced = tracer.map(|tracer| trace::attach(command, tracer)).transpose()?;
            let (attachment, _channel) = traced.unzip();
            let process = command.process_group(0).spawn()?;
            let group = Some(ProcessGroup::adopt(process.id()));
            std::io::Result::Ok(Self { process, group, attachment })
        };
        spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    fn wait(&mut self, timeout: Option<Duration>) -> Result<Option<ExitStatus>> {
        if let Some(attachment) = &self.attachment
            && !attachment.wait_until_detached(timeout.unwrap_or(Duration::MAX))
        {
            return Ok(None);
        }
        Ok(match timeout {
            Some(timeout) => self.process.wait_timeout(timeout)?,
            None => Some(self.process.wait()?),
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.group = None;
        _ = self.wait(None);
    }
}

/// Holds back Ctrl-C and its kin on this thread until dropped.
pub struct DeferredSignals(libc::sigset_t);

impl DeferredSignals {
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Self {
        // SAFETY: both sets are plain data that these calls initialize.
        unsafe {
            let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigemptyset(&mut blocked);
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
                libc::sigaddset(&mut blocked, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            Self(before)
        }
    }
}

impl Drop for DeferredSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
