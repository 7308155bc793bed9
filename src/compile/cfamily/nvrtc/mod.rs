//! CUDA through NVRTC, which runs in a process of its own so that its crashes are only errors.

mod library;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Deserialize;

pub use self::library::NVRTC;
use self::library::{IMAGE, REQUEST, Request, SOURCE, SYMBOLS};
use super::cached::{Product, Vendor};
use super::workspace::{PROLOGUE_FILE, TOOLKIT, Workspace, generated};
use super::{flags, ptx, signature, spelling};
use crate::compile::backend::Context;
use crate::files::{self, Blob};
use crate::model::ImageKind;
use crate::plan::Job;
use crate::toolchain::cuda::Cuda;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// NVRTC lets nothing redefine these. The values are gcc's at the start of 1970.
const CLOCK: [(&str, &str); 2] = [("__DATE__", "\"Jan  1 1970\""), ("__TIME__", "\"00:00:00\"")];
const LINE_INFO_FLAGS: [&str; 4] = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];

pub struct Nvrtc;

impl Vendor for Nvrtc {
    fn locate_tools(&self, context: &Context, _: &Job) -> Result<Vec<PathBuf>> {
        let cuda = Cuda::of(context.toolchain)?;
        Ok(vec![cuda.find_nvrtc(context.cache)?, cuda.include_folder().into()])
    }

    fn compile(&self, workspace: &mut Workspace) -> Result<Product> {
        let (context, translation) = (workspace.context, workspace.translation);
        let (job, cuda) = (translation.job(), Cuda::of(context.toolchain)?);
        let library = cuda.find_nvrtc(context.cache)?;
        workspace.lend_toolkit(cuda.root)?;
        let mut flags = flags::joined(job);
        flags.extend(job.recipe.line_info.then(|| "-lineinfo".to_owned()));
        // NVRTC would put folders and file times into line info, so then it stops at PTX.
        let line_info = flags.iter().any(|flag| LINE_INFO_FLAGS.contains(&&**flag));
        let own_headers = Path::new(TOOLKIT).join(cuda.include_folder());
        let search =
            [&flags::include_folders(job)[..], &[own_headers.clone(), own_headers.join("cccl")]]
                .concat();
        let target = job.target.to_string();
        let mut options = vec![
            format!("-arch={}", if line_info { target.replace("sm", "compute") } else { target }),
            // Its cache would start the driver, and its seed for anonymous namespaces is random.
            "--no-cache".to_owned(),
            "--frandom-seed=1".to_owned(),
            // It lists the headers for `check_clock`, which must also work where tracing does not.
            format!("--fdevice-time-trace={}", generated("trace")),
        ];
        options.extend(
            search.iter().map(|folder| format!("-I{}", Path::new(".").join(folder).display())),
        );
        // The constants precede the kernel's own forced includes.
        let prologue = workspace.write(PROLOGUE_FILE, &translation.opening)?;
        options.push(format!("--pre-include={prologue}"));
        options.extend(flags.iter().cloned());
        workspace.write(SOURCE, assemble_source(workspace)?)?;
        let request = Request {
            library: library.clone(),
            name: job.recipe.source.to_string_lossy().into_owned(),
            entries: (0..)
                .zip(&translation.entries)
                .map(|(at, it)| signature::resolved(at, it))
                .collect(),
            options,
            wants_ptx: line_info,
        };
        workspace.write(REQUEST, serde_json::to_vec(&request)?)?;
        let mut helper = workspace.prepare(NVRTC.command());
        // It opens its built-in functions by name.
        let folder = files::folder_of(&library).strip_prefix(cuda.root)?;
        helper.env("LD_LIBRARY_PATH", Path::new(TOOLKIT).join(folder));
        if let (false, log) = workspace.attempt("NVRTC", &mut helper)? {
            return Err(workspace.explain(&log, remedy(&log)));
        }

        let mut headers = headers_in(&workspace.read("trace.json")?)?;
        // The trace also has its built-in header, and every name after `#line`.
        headers
            .retain(|header| !header.starts_with(TOOLKIT) && context.folder.join(header).is_file());
        check_clock(context, job, &headers)?;
        let mut bytes = workspace.read(IMAGE)?;
        if line_info {
            bytes = assemble(workspace, &cuda, &String::from_utf8_lossy(&bytes), &flags)?;
        }
        let symbols = workspace.read_text(SYMBOLS)?.lines().map(str::to_owned).collect();
        Ok(Product::single(ImageKind::Cubin, bytes, symbols))
    }
}

/// Preserves bytes that are not UTF-8, which a string literal may contain.
fn assemble_source(workspace: &Workspace) -> Result<Vec<u8>> {
    let (translation, bytes) = (workspace.translation, workspace.read_source()?);
    // NVRTC takes the byte 0xff for the end of the file, and a raw string cannot escape it.
    if bytes.contains(&0xff) && has_raw_string(&String::from_utf8_lossy(&bytes)) {
        return Err(translation.job().place("source").error(
            "NVRTC cannot read the byte 0xff in a source that has raw string literals",
            "save it as UTF-8, or use `compiler: nvcc`",
        ));
    }
    let mut source = Vec::new();
    for chunk in bytes.utf8_chunks() {
        let mut text = chunk.valid();
        if source.is_empty() {
            text = text.trim_start_matches(BYTE_ORDER_MARK);
        }
        source.extend(spelling::words(text).map(fix_clock).flat_map(str::bytes));
        source.extend(if chunk.invalid() == [0xff] { br"\377" } else { chunk.invalid() });
    }
    source.extend(translation.ending(|_, _| String::new()).bytes());
    Ok(source)
}

fn has_raw_string(code: &str) -> bool {
    let mut pairs = spelling::words(code).zip(spelling::words(code).skip(1));
    pairs.any(|(word, next)| {
        matches!(word, "R" | "LR" | "uR" | "UR" | "u8R") && next.starts_with('"')
    })
}

fn fix_clock(word: &str) -> &str {
    CLOCK.iter().find(|(name, _)| *name == word).map_or(word, |(_, value)| value)
}

fn check_clock(context: &Context, job: &Job, headers: &[PathBuf]) -> Result<()> {
    for header in headers {
        let bytes = Blob::File(context.folder.join(header)).read()?;
        let text = String::from_utf8_lossy(&bytes);
        if let Some((name, _)) = CLOCK.iter().find(|(name, _)| text.contains(name)) {
            return Err(job.place("source").error(
                format!(
                    "{} uses {name}, so NVRTC would give other code in each build",
                    header.display()
                ),
                "remove it, or use `compiler: nvcc`",
            ));
        }
    }
    Ok(())
}

fn remedy(log: &str) -> Option<&'static str> {
    if log.contains(BYTE_ORDER_MARK) {
        return Some(
            "NVRTC cannot read a header that starts with a byte-order mark; save it without, \
             or use `compiler: nvcc`",
        );
    }
    (log.contains("open source file") || log.contains("host function")).then_some(
        "NVRTC takes no C library headers and no host code; `compiler: nvcc` takes any file",
    )
}

fn assemble(workspace: &Workspace, cuda: &Cuda, ptx: &str, flags: &[String]) -> Result<Vec<u8>> {
    let ptx = ptx::without_folders(ptx.trim_end_matches('\0'), workspace.context.folder, cuda.root);
    let is_debug = flags.iter().any(|flag| flag == "-G" || flag == "--device-debug");
    let mut ptxas = workspace.command(&cuda.program("ptxas")?);
    ptxas.arg(format!("-arch={}", workspace.translation.job().target));
    ptxas.arg(if is_debug { "-g" } else { "-lineinfo" });
    ptxas.args(
        flags::values(flags, ["-Xptxas", "--ptxas-options"])
            .flat_map(|options| options.split([',', ' '])),
    );
    for name in ["maxrregcount", "fmad"] {
        let spellings = [format!("-{name}"), format!("--{name}")];
        ptxas.args(
            flags::values(flags, [&spellings[0], &spellings[1]]).map(|it| format!("--{name}={it}")),
        );
    }
    ptxas.arg(workspace.write("unit.ptx", ptx)?).args(["-o", &generated("unit.cubin")]);
    workspace.run("ptxas", &mut ptxas)?;
    workspace.read("unit.cubin")
}

fn headers_in(trace: &[u8]) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Trace {
        #[serde(rename = "traceEvents")]
        events: Vec<Event>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Event {
        name: String,
        args: Details,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Details {
        detail: String,
    }
    let trace: Trace = serde_json::from_slice(trace).context("NVRTC wrote a damaged trace")?;
    let headers = trace.events.into_iter().filter(|event| event.name == "Processing Header File");
    Ok(headers.map(|event| event.args.detail.into()).collect())
}
