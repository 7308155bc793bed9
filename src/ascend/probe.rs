//! Asks a linked library whether its shape is static. That runs generated code, which may crash or
//! hang, so it happens in a process of its own.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;
use serde::{Deserialize, Serialize};

use super::bisheng::Linked;
use crate::files;
use crate::process::{self, Helper, Worker};

pub const PROBE: Helper = Helper { name: "ascend-probe", main: serve };

pub struct Probe {
    /// A tuned tiling for `GenConstTilingData` to read.
    pub config_file: Option<PathBuf>,
    pub aiv_num: Option<c_int>,
    pub ub_size: Option<c_int>,
    pub time_limit: Duration,
}

#[derive(Serialize, Deserialize)]
struct Question {
    library: PathBuf,
    config_file: CString,
    aiv_num: Option<c_int>,
    ub_size: Option<c_int>,
}

impl Probe {
    /// The header with the constant tiling, if the shape is static.
    pub(super) fn constant_header(&self, library: &Linked) -> Result<Option<Vec<u8>>> {
        let config_file = self.config_file.as_ref().map(std::path::absolute).transpose()?;
        let config_file = CString::new(config_file.unwrap_or_default().as_os_str().as_bytes())?;
        let Self { aiv_num, ub_size, time_limit, .. } = *self;
        let question = Question { library: library.path.clone(), config_file, aiv_num, ub_size };

        let inherited = std::env::var_os("LD_LIBRARY_PATH");
        let inherited =
            inherited.iter().flat_map(std::env::split_paths).flat_map(std::path::absolute);
        let search =
            std::env::join_paths(library.library_folders.iter().cloned().chain(inherited))?;
        let mut command = PROBE.command_in_user_environment();
        command.current_dir(files::folder_of(&library.path)).env("LD_LIBRARY_PATH", search);

        let mut worker = Worker::spawn("the probe", &mut command)?;
        worker.send(&question)?;
        let answer: Result<_, String> = worker.receive_within(time_limit)?.with_context(|| {
            format!("it gave no answer in {} s (see --probe-timeout)", time_limit.as_secs())
        })?;
        answer.map_err(|message| anyhow!(message))
    }
}

fn serve() -> Result<()> {
    process::serve(|question: Question| answer(question).map_err(|error| format!("{error:#}")))
}

fn load(path: &Path) -> Result<&'static Library> {
    // SAFETY: running the library's code is this process's purpose, and it holds nothing to lose.
    let library = unsafe { Library::new(path) };
    // Unloading would run destructors before the answer is sent.
    Ok(Box::leak(Box::new(library.context("this machine cannot load the library")?)))
}

fn answer(question: Question) -> Result<Option<Vec<u8>>> {
    type IsStatic = unsafe extern "C" fn() -> bool;
    type Generate = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> *const c_char;

    let library = load(&question.library)?;
    // SAFETY: autofuse generates the function with this type.
    if !unsafe { library.get::<IsStatic>("AutofuseIsStaticShape")?() } {
        return Ok(None);
    }
    let (Some(aiv_num), Some(ub_size)) = (question.aiv_num, question.ub_size) else {
        bail!(
            "the shape is static, and its tiling depends on the chip; give --aiv-num (its vector \
             cores) and --ub-size (its unified buffer, in bytes)"
        );
    };
    let mut config_file = question.config_file.into_bytes_with_nul();
    // SAFETY: likewise. It returns a string that the library owns, or null.
    let header = unsafe {
        let generate = library.get::<Generate>("GenConstTilingData")?;
        let header = generate(config_file.as_mut_ptr().cast(), aiv_num, ub_size);
        if header.is_null() { c"" } else { CStr::from_ptr(header) }
    };
    ensure!(
        !header.is_empty(),
        "GenConstTilingData returned nothing; check --config-file, --aiv-num and --ub-size"
    );
    Ok(Some(header.to_bytes().to_vec()))
}
