//! Attaches to a child before it executes its program, and follows it until it exits.

use std::io::{self, Read, Write};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use libc::{c_int, c_long, pid_t, sock_filter};

use super::Tracer;
use super::syscalls::{Tracee, build_filter};
use crate::files::temporary_directory;
use crate::process::{DeferredSignals, duplicate_descriptor};

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    // A filtered process cannot open a file once its tracer has gone.
    | libc::PTRACE_O_EXITKILL;

/// The tracing of one command.
pub struct Attachment(Receiver<()>);

impl Attachment {
    /// Returns false after `timeout`. Until it returns true, `waitpid` on the child would take
    /// stops that are the tracer's.
    pub fn wait_until_detached(&self, timeout: Duration) -> bool {
        self.0.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }
}

/// Makes the next `spawn` of `command` a traced one. Drop the returned socket after it.
pub fn attach(
    command: &mut Command,
    tracer: &Arc<Tracer>,
) -> io::Result<(Attachment, impl Sized + use<>)> {
    let (mut channel, child_end) = UnixStream::pair()?;
    let child_end = duplicate_descriptor(&child_end)?;
    let (descriptor, filter) = (child_end.as_raw_fd(), build_filter());
    let prepare_child = move || {
        install_filter(descriptor, &filter);
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(prepare_child) };

    let (tracer, (detached, attachment)) = (tracer.clone(), mpsc::channel());
    // The thread inherits the mask, so it never takes a signal that the main thread defers.
    let _signals = DeferredSignals::new();
    std::thread::Builder::new().spawn(move || {
        let _detached = detached;
        let Ok(child) = receive_integer(&mut channel) else { return };
        // SAFETY: it takes no pointer.
        let is_seized =
            unsafe { libc::ptrace(libc::PTRACE_SEIZE, child, 0, c_long::from(OPTIONS)) } == 0;
        if !is_seized {
            tracer
                .observer
                .on_incomplete(&format!("ptrace failed: {}", io::Error::last_os_error()));
        }
        if channel.write_all(&[is_seized.into()]).is_ok() && is_seized {
            follow_processes(child, &tracer, channel);
        }
    })?;
    Ok((Attachment(attachment), child_end))
}

fn receive_integer(channel: &mut UnixStream) -> io::Result<c_int> {
    let mut bytes = [0; size_of::<c_int>()];
    channel.read_exact(&mut bytes)?;
    Ok(c_int::from_ne_bytes(bytes))
}

/// Runs in the child. With no tracer, the calls that the filter selects would fail, so it waits
/// for one first.
fn install_filter(channel: RawFd, filter: &[sock_filter]) {
    let len = filter.len().try_into().unwrap_or(0);
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut() };
    let mut is_seized = 0_u8;
    // SAFETY: each pointer is to a live value of the size that the call expects.
    unsafe {
        let send =
            |value: c_int| libc::write(channel, (&raw const value).cast(), size_of::<c_int>());
        send(libc::getpid());
        libc::read(channel, (&raw mut is_seized).cast(), 1);
        if is_seized != 0 {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            // Without this flag, Linux before 5.16 slows filtered programs. gVisor refuses it.
            let is_installed = [libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0].iter().any(|&flags| {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
                    == 0
            });
            send(if is_installed { 0 } else { *libc::__errno_location() });
        }
    }
}

/// Leaves `child` for its parent to reap.
fn follow_processes(child: pid_t, tracer: &Tracer, channel: UnixStream) {
    let mut channel = Some(channel);
    while let Some(thread_id) = peek_event() {
        if thread_id == child && !is_stopped(child) {
            return;
        }
        let mut status = 0;
        // SAFETY: `status` is a live integer.
        unsafe { libc::waitpid(thread_id, &mut status, libc::__WALL) };
        if !libc::WIFSTOPPED(status) {
            // ptxas exits with 0 after truncating its output, which its parent is about to remove.
            _ = temporary_directory::check_space(&[]);
            continue;
        }
        let (tracee, event) = (Tracee { thread_id, tracer }, status >> 16);
        match event {
            libc::PTRACE_EVENT_SECCOMP => record_syscall(&tracee),
            libc::PTRACE_EVENT_EXEC => {
                // By its first `exec`, the child has said whether it has the filter.
                if let Some(Ok(errno @ 1..)) = channel.take().as_mut().map(receive_integer) {
                    let error = io::Error::from_raw_os_error(errno);
                    tracer.observer.on_incomplete(&format!("seccomp failed: {error}"));
                }
                tracee.record_executable();
            }
            _ => {}
        }
        let signal = if event == 0 { libc::WSTOPSIG(status) } else { 0 };
        // SAFETY: it takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_CONT, thread_id, 0, c_long::from(signal)) };
    }
}

fn is_stopped(thread_id: pid_t) -> bool {
    let mut message: libc::c_ulong = 0;
    // SAFETY: `message` is a live integer.
    unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, thread_id, 0, &mut message) == 0 }
}

/// The next thread that has stopped or exited. gVisor's `waitid` does not say which.
fn peek_event() -> Option<pid_t> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: `siginfo_t` is plain data, and `waitid` fills in the field that is read.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        while libc::waitid(libc::P_ALL, 0, &mut info, flags) != 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
        Some(info.si_pid())
    }
}

fn record_syscall(tracee: &Tracee) {
    let mut registers = MaybeUninit::<libc::user_regs_struct>::zeroed();
    let size = size_of_val(&registers);
    let mut buffer = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size };
    let set = c_long::from(libc::NT_PRSTATUS);
    // SAFETY: `buffer` describes `registers`.
    if unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tracee.thread_id, set, &mut buffer) } != 0 {
        return;
    }
    if buffer.iov_len != size {
        return tracee.report_incomplete("is a 32-bit program");
    }
    // SAFETY: registers are plain data.
    let registers = unsafe { registers.assume_init() };
    #[cfg(target_arch = "x86_64")]
    let (number, arguments) = (registers.orig_rax, [registers.rdi, registers.rsi, registers.rdx]);
    #[cfg(target_arch = "aarch64")]
    let (number, arguments) = (registers.regs[8], [0, 1, 2].map(|index| registers.regs[index]));
    tracee.record_syscall(number.cast_signed(), arguments);
}
