//! The helper process: one call of NVRTC, from a request file to output files.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use serde::{Deserialize, Serialize};

use crate::compile::cfamily::workspace::generated;
use crate::process::Helper;

pub const NVRTC: Helper = Helper { name: "nvrtc", main };

pub const REQUEST: &str = "request.json";
/// Not part of the request, since it need not be UTF-8.
pub const SOURCE: &str = "source";
pub const IMAGE: &str = "image";
/// One line for each entry.
pub const SYMBOLS: &str = "symbols";

/// The first version with all the options that make it reproducible.
const OLDEST_VERSION: (c_int, c_int) = (12, 9);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub library: PathBuf,
    pub name: String,
    pub entries: Vec<String>,
    pub options: Vec<String>,
    pub wants_ptx: bool,
}

type Program = *mut c_void;
type Text = *const c_char;

/// Calls a function of NVRTC by name, with its arguments and their C types, and gives its status.
macro_rules! call {
    ($library:expr, $name:expr, $($value:expr => $type:ty),*) => {{
        let name: &str = $name;
        // SAFETY: each use states the types of nvrtc.h, and passes memory that outlives the call.
        unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name)?($($value),*) }
    }};
}

fn main() -> Result<()> {
    let request: Request = serde_json::from_slice(&fs::read(generated(REQUEST))?)?;
    // SAFETY: it is the compiler that the user chose, and this process does nothing else.
    let library = unsafe { Library::new(&request.library) }
        .with_context(|| format!("cannot load {}", request.library.display()))?;
    // Unloading would only cost time.
    let library: &Library = Box::leak(Box::new(library));
    let mut version = (0, 0);
    call!(library, "nvrtcVersion", &mut version.0 => *mut c_int, &mut version.1 => *mut c_int);
    ensure!(
        version >= OLDEST_VERSION,
        "NVRTC {}.{} is older than {}.{}; use `compiler: nvcc`, or a newer toolkit",
        version.0,
        version.1,
        OLDEST_VERSION.0,
        OLDEST_VERSION.1
    );

    let source = CString::new(fs::read(generated(SOURCE))?)
        .context("the source holds a NUL byte; save it as UTF-8")?;
    let c_string = |text: &String| CString::new(&**text).context("an option contains a NUL byte");
    let c_strings = |texts: &[String]| texts.iter().map(c_string).collect::<Result<Vec<_>>>();
    let name = c_string(&request.name)?;
    let (entries, options) = (c_strings(&request.entries)?, c_strings(&request.options)?);
    let mut program: Program = null_mut();
    let status = call!(library, "nvrtcCreateProgram", &mut program => *mut Program, source.as_ptr() => Text,
        name.as_ptr() => Text, 0 => c_int, null() => *const Text, null() => *const Text);
    ensure!(status == 0, "nvrtcCreateProgram returned {status}");
    for entry in &entries {
        call!(library, "nvrtcAddNameExpression", program => Program, entry.as_ptr() => Text);
    }
    let pointers: Vec<Text> = options.iter().map(|option| option.as_ptr()).collect();
    let count = c_int::try_from(pointers.len())?;
    let status = call!(library, "nvrtcCompileProgram", program => Program, count => c_int,
        pointers.as_ptr() => *const Text);
    if status != 0 {
        eprintln!(
            "{}",
            String::from_utf8_lossy(&fetch(library, program, "ProgramLog")?).trim_end_matches('\0')
        );
        std::process::exit(1);
    }

    let mut symbols = String::new();
    for entry in &entries {
        let mut symbol: Text = null();
        let status = call!(library, "nvrtcGetLoweredName", program => Program, entry.as_ptr() => Text,
            &mut symbol => *mut Text);
        ensure!(status == 0 && !symbol.is_null(), "NVRTC has no symbol for {entry:?}");
        // SAFETY: the program owns this string, and is never destroyed.
        symbols += unsafe { CStr::from_ptr(symbol) }.to_str()?;
        symbols.push('\n');
    }
    fs::write(generated(SYMBOLS), symbols)?;
    let image = fetch(library, program, if request.wants_ptx { "PTX" } else { "CUBIN" })?;
    Ok(fs::write(generated(IMAGE), image)?)
}

/// One of the outputs that have an `nvrtcGet…Size` and an `nvrtcGet…`.
fn fetch(library: &Library, program: Program, output: &str) -> Result<Vec<u8>> {
    let mut size = 0;
    call!(library, &format!("nvrtcGet{output}Size"), program => Program, &mut size => *mut usize);
    ensure!(size > 0, "NVRTC made no {output}; remove flags that choose its output");
    let mut bytes = vec![0_u8; size];
    call!(library, &format!("nvrtcGet{output}"), program => Program, bytes.as_mut_ptr() => *mut u8);
    Ok(bytes)
}
