//! The system calls that reveal something about a file: the filter that selects them, and what
//! their arguments mean.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter,
};

use super::{Access, Tracer};
use crate::process::reaper::is_in_scratch;

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const NATIVE_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

#[derive(Clone, Copy)]
enum Signature {
    /// `(path, …)`, or `(directory, path, …)` if the flag is set.
    Path(bool, Access),
    /// The same, followed by the flags of `open`.
    Open(bool),
    List,
    Connect,
    IoUring,
}

const SYSCALLS: &[(c_long, Signature)] = &[
    (libc::SYS_openat, Signature::Open(true)),
    (libc::SYS_openat2, Signature::Path(true, Access::Content)),
    (libc::SYS_newfstatat, Signature::Path(true, Access::Metadata)),
    (libc::SYS_statx, Signature::Path(true, Access::Metadata)),
    (libc::SYS_faccessat, Signature::Path(true, Access::Metadata)),
    (libc::SYS_faccessat2, Signature::Path(true, Access::Metadata)),
    (libc::SYS_readlinkat, Signature::Path(true, Access::Link)),
    (libc::SYS_linkat, Signature::Path(true, Access::Content)),
    (libc::SYS_execve, Signature::Path(false, Access::Content)),
    (libc::SYS_execveat, Signature::Path(true, Access::Content)),
    (libc::SYS_chdir, Signature::Path(false, Access::Content)),
    (libc::SYS_getdents64, Signature::List),
    (libc::SYS_connect, Signature::Connect),
    (libc::SYS_io_uring_setup, Signature::IoUring),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Signature::Open(false)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Signature::Path(false, Access::Metadata)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Signature::Path(false, Access::Metadata)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Signature::Path(false, Access::Metadata)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, Signature::Path(false, Access::Link)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Signature::Path(false, Access::Content)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_getdents, Signature::List),
];

/// Stops at each of [`SYSCALLS`], and at every call of another architecture.
#[expect(clippy::cast_possible_truncation, reason = "opcodes, call numbers and jumps are small")]
pub fn build_filter() -> Vec<sock_filter> {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let jump = |test, value, jt, jf| instruction(BPF_JMP | test | BPF_K, value, jt, jf);
    let count = SYSCALLS.len() as u8;
    // Offsets in `seccomp_data`.
    let (number, arch, fourth_argument) = (0, 4, 40);
    let mut filter = vec![
        load(arch),
        jump(BPF_JEQ, NATIVE_ARCH, 0, count + 5),
        load(number),
        // glibc implements `fstat` this way, and that is a third of all the calls.
        jump(BPF_JEQ, libc::SYS_newfstatat as u32, 0, 2),
        load(fourth_argument),
        jump(BPF_JSET, libc::AT_EMPTY_PATH.cast_unsigned(), count, count + 1),
    ];
    let matches = SYSCALLS.iter().zip((1..=count).rev());
    filter
        .extend(matches.map(|((number, _), distance)| jump(BPF_JEQ, *number as u32, distance, 0)));
    let actions = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRACE];
    filter.extend(actions.map(|action| instruction(BPF_RET | BPF_K, action, 0, 0)));
    filter
}

/// A thread that the filter has stopped.
pub struct Tracee<'a> {
    pub thread_id: libc::pid_t,
    pub tracer: &'a Tracer,
}

impl Tracee<'_> {
    #[expect(clippy::cast_possible_truncation, reason = "these arguments are C ints")]
    pub fn record_syscall(&self, number: c_long, arguments: [u64; 3]) {
        let Some(&(_, signature)) = SYSCALLS.iter().find(|(known, _)| *known == number) else {
            return;
        };
        let (is_at, access) = match signature {
            Signature::Path(is_at, access) => (is_at, access),
            Signature::Open(is_at) => {
                let flags = arguments[usize::from(is_at) + 1] as i32;
                if flags & libc::O_ACCMODE == libc::O_WRONLY || flags & libc::O_TRUNC != 0 {
                    return;
                }
                (is_at, Access::Content)
            }
            Signature::List => {
                return self.record(arguments[0] as i32, ".".as_ref(), Access::Listing);
            }
            Signature::Connect => return self.check_connection(arguments[1], arguments[2]),
            Signature::IoUring => return self.report_incomplete("uses io_uring"),
        };
        let directory = if is_at { arguments[0] as i32 } else { libc::AT_FDCWD };
        let bytes = self.read_bytes(arguments[usize::from(is_at)]).take(libc::PATH_MAX as usize);
        let path = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
        if !path.is_empty() {
            self.record(directory, OsStr::from_bytes(&path).as_ref(), access);
        }
    }

    /// The kernel opens a script's interpreter itself.
    pub fn record_executable(&self) {
        let executable = self.read_link("exe");
        if let Some(path) =
            executable.filter(|path| fs::read_link("/proc/self/exe").ok().as_ref() != Some(path))
        {
            self.record(libc::AT_FDCWD, &path, Access::Content);
        }
    }

    pub fn report_incomplete(&self, action: &str) {
        let program = self.read_link("exe").unwrap_or_else(|| "a compiler".into());
        self.tracer.observer.on_incomplete(&format!("{} {action}", program.display()));
    }

    fn record(&self, descriptor: i32, path: &Path, access: Access) {
        // SAFETY: it takes no pointer.
        let group = unsafe { libc::getpgid(self.thread_id) }.cast_unsigned();
        let through_proc = || {
            let mut parts = path.strip_prefix("/proc/self").ok()?.iter();
            match parts.next()?.to_str()? {
                "cwd" => Some((libc::AT_FDCWD, parts.as_path())),
                "fd" => Some((parts.next()?.to_str()?.parse().ok()?, parts.as_path())),
                _ => None,
            }
        };
        let (descriptor, path) = through_proc().unwrap_or((descriptor, path));
        let directory = || match descriptor {
            libc::AT_FDCWD => self.read_link("cwd"),
            _ => self.read_link(&format!("fd/{descriptor}")),
        };
        self.tracer.record_syscall(group, path, directory, access);
    }

    /// A server such as sccache's reads files on its client's behalf.
    #[expect(clippy::cast_possible_truncation, reason = "the length is at most 110")]
    fn check_connection(&self, address: u64, length: u64) {
        let length = length.min(size_of::<libc::sockaddr_un>() as u64);
        let mut buffer = Vec::from_iter(self.read_bytes(address).take(length as usize));
        buffer.resize(buffer.len().max(2), 0);
        let is_local = i32::from(u16::from_ne_bytes([buffer[0], buffer[1]])) == libc::AF_UNIX;
        let name = buffer[2..].split(|&byte| byte == 0).next().unwrap_or_default();
        let path = self.read_link("cwd").unwrap_or_default().join(OsStr::from_bytes(name));
        // These are glibc's look-ups of users and groups.
        let is_name_service = ["/var/run/nscd", "/run/systemd", "/var/lib/sss"]
            .iter()
            .any(|directory| path.starts_with(directory));
        if !(is_local && !name.is_empty() && (is_name_service || is_in_scratch(&path))) {
            self.report_incomplete("connects to a server");
        }
    }

    fn read_link(&self, name: &str) -> Option<PathBuf> {
        let target = fs::read_link(format!("/proc/{}/{name}", self.thread_id));
        if target.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
        {
            self.tracer.observer.on_incomplete("a compiler's /proc directory cannot be read");
        }
        target.ok()
    }

    /// Reads whole aligned words, which never cross into a page that may be unmapped. Older
    /// versions of gVisor have no `process_vm_readv`.
    fn read_bytes(&self, address: u64) -> impl Iterator<Item = u8> {
        let read_word = |address: u64| {
            let (request, mut word) = (libc::PTRACE_PEEKDATA, [0_u8; 8]);
            // SAFETY: the system call, unlike its wrapper, stores the word at its last argument.
            let status = unsafe {
                libc::syscall(libc::SYS_ptrace, request, self.thread_id, address, &mut word)
            };
            let error = std::io::Error::last_os_error();
            // Rust's standard library passes a null path to find out whether `statx` exists.
            if status != 0 && address != 0 && error.raw_os_error() != Some(libc::ESRCH) {
                self.report_incomplete(&format!("has memory that cannot be read: {error}"));
            }
            (status == 0).then_some(word)
        };
        (address & !7..).step_by(8).map_while(read_word).flatten().skip((address & 7) as usize)
    }
}
