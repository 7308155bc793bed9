//! The one Python process that imports Triton, and the workers that it forks.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use super::fault::Failure;
use super::request::Kernel;
use crate::compile::backend;
use crate::embed_python_package;
use crate::process::{self, Accesses, ProcessGroup, Tracer, Worker};
use crate::toolchain::python;

const START: &str = "import os, sys; sys.path.insert(0, os.getcwd()); import kiln_python; \
    from kiln_triton.server import main; del sys.path[0]; main()";
/// LLVM and ptxas allocate without pause; this spares them most page faults.
const MALLOC: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=134217728:\
    glibc.malloc.tcache_count=1000";

/// Python's first message, sent before it imports Triton.
#[derive(Deserialize)]
pub struct Greeting {
    pub python: (u32, u32),
    pub path: Vec<PathBuf>,
    pub triton: Option<PathBuf>,
}

pub struct Server {
    /// Before the folder, so that it ends before its files go.
    python: Mutex<Worker>,
    workers: UnixListener,
    folder: TempDir,
    tracer: Arc<Tracer>,
    is_ready: bool,
}

impl Server {
    pub fn start(context: &backend::Context) -> Result<(Self, Greeting)> {
        let folder = process::scratch()?;
        let mut package = python::list_importer_files();
        let modules = embed_python_package!("", "kiln_triton":
            constants decorators faults frontend hints hooks packed server signature stages stores
            table target worker
        );
        package.nest("kiln_triton", modules);
        package.add("kiln_triton/__init__.py", "");
        package
            .unpack(folder.path())
            .context("cannot write temporary files; check TMPDIR and free space")?;

        let mut command = context.toolchain.python()?;
        command.args(["-c", START]).current_dir(folder.path());
        for name in ["TMPDIR", "HOME", "TRITON_HOME"] {
            command.env(name, folder.path());
        }
        command.env("TRITON_BACKENDS_IN_TREE", "1").env("GLIBC_TUNABLES", MALLOC);
        let tracer = context.cache.create_tracer(Some(context.folder));
        let mut python =
            Worker::spawn_traced("Python, which was to run Triton,", &mut command, &tracer)?;
        // A socket's path has room for only 107 bytes.
        let handle = File::open(folder.path())?;
        let workers = UnixListener::bind(format!("/proc/self/fd/{}/workers", handle.as_raw_fd()))
            .context("cannot create a socket in the temporary folder; check TMPDIR")?;
        let greeting = python.receive()?;
        Ok((
            Self { python: Mutex::new(python), workers, folder, tracer, is_ready: false },
            greeting,
        ))
    }

    fn python(&self) -> MutexGuard<'_, Worker> {
        self.python.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The server in `slot`, or a new one, once it has imported Triton.
    pub fn ready<'a>(slot: &'a mut Option<Self>, context: &backend::Context) -> Result<&'a Self> {
        // Waiting jobs would each hold a token, and keep other compilers from starting.
        let _importing = context.jobs.acquire();
        let mut server = slot.take().map_or_else(|| Ok(Self::start(context)?.0), anyhow::Ok)?;
        if !std::mem::replace(&mut server.is_ready, true) {
            server.python().receive::<()>()?;
        }
        Ok(slot.insert(server))
    }

    pub fn take_startup_accesses(&self) -> Accesses {
        self.tracer.take_accesses(None)
    }

    /// The worker in `slot`, replaced by a fresh one if it has imported another file or target.
    pub fn fork_for<'a, 's>(
        &'s self,
        kernel: &Kernel,
        slot: &'a mut Option<Fork<'s>>,
    ) -> Result<&'a mut Fork<'s>> {
        let import = Kernel { entry: String::new(), ..kernel.clone() };
        match slot.take().filter(|fork| fork.import == import) {
            Some(fork) => Ok(slot.insert(fork)),
            None => Ok(slot.insert(self.fork(import, Value::Null)?)),
        }
    }

    fn fork(&self, import: Kernel, import_options: Value) -> Result<Fork<'_>> {
        let mut python = self.python();
        let pid = python.call(&Value::Null)?;
        let group = ProcessGroup::adopt(pid);
        self.tracer.add_group(pid);
        let channel = BufReader::new(self.workers.accept()?.0);
        Ok(Fork {
            server: self,
            pid,
            _group: group,
            channel,
            import,
            import_options,
            inherited_accesses: Accesses::default(),
            compiler_accesses: Accesses::default(),
        })
    }
}

/// A reply, and any image that comes with it.
pub type Answer<T> = Result<(T, Vec<u8>), Box<Failure>>;

/// A worker. It ends when this is dropped.
pub struct Fork<'a> {
    server: &'a Server,
    pid: u32,
    channel: BufReader<UnixStream>,
    /// The one import that it performs. `entry` is empty, since it serves all of them.
    import: Kernel,
    /// The `restart` of the worker that it replaces, or null.
    import_options: Value,
    /// Those of the worker that it replaces, which decided `import_options`.
    inherited_accesses: Accesses,
    _group: ProcessGroup,
    /// What Triton, and not the user's code, has accessed so far.
    pub compiler_accesses: Accesses,
}

impl Drop for Fork<'_> {
    fn drop(&mut self) {
        self.server.tracer.remove_group(self.pid);
    }
}

impl Fork<'_> {
    /// What the worker has accessed since the last call.
    pub fn take_accesses(&mut self) -> Accesses {
        let mut accesses = self.server.tracer.take_accesses(Some(self.pid));
        accesses.merge(&std::mem::take(&mut self.inherited_accesses));
        accesses
    }

    /// Relative paths start at `folder`.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        action: &str,
        request: &impl Serialize,
        folder: &Path,
    ) -> Answer<T> {
        let mut exchange = || loop {
            match self.exchange(&(action, folder, request, self.import_options.clone()))? {
                Err(failure) if !failure.restart.is_null() => {
                    let accesses = self.take_accesses();
                    *self = self.server.fork(self.import.clone(), failure.restart)?;
                    self.inherited_accesses = accesses;
                }
                answer => return anyhow::Ok(answer),
            }
        };
        exchange().unwrap_or_else(|error| Err(Failure::new(error))).map_err(|failure| {
            let log = fs::read(self.server.folder.path().join(format!("{}.log", self.pid)));
            failure.with_log(&String::from_utf8_lossy(&log.unwrap_or_default()))
        })
    }

    fn exchange<T: DeserializeOwned>(&mut self, message: &impl Serialize) -> Result<Answer<T>> {
        let mut line = serde_json::to_string(message)? + "\n";
        // If the worker has died, the read says so.
        _ = self.channel.get_mut().write_all(line.as_bytes());
        line.clear();
        _ = self.channel.read_line(&mut line);
        ensure!(line.ends_with('\n'), self.ending()?);
        Ok(match serde_json::from_str(&line)? {
            Ok((reply, size)) => {
                let mut image = vec![0; size];
                ensure!(self.channel.read_exact(&mut image).is_ok(), self.ending()?);
                Ok((reply, image))
            }
            Err(failure) => Err(failure),
        })
    }

    fn ending(&self) -> Result<String> {
        let status = ExitStatus::from_raw(self.server.python().call(&self.pid)?);
        let output = Output { status, stdout: Vec::new(), stderr: Vec::new() };
        Ok(process::failure("Triton".as_ref(), &output))
    }
}
