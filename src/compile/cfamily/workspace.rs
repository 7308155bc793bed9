//! Runs a compiler so that no folder's name can reach its output, and explains its failures.
//!
//! The compiler starts in the manifest's folder, and sees the user's files by relative paths. Our
//! own files are in a temporary folder that it knows as [`GENERATED`].

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use tempfile::TempDir;

use super::spelling::Language;
use super::translation::{ENTRY_FILE, Translation};
use super::{flags, signature, spelling};
use crate::compile::backend::Context;
use crate::files::{Blob, Bytes};
use crate::process::{self, Access, Command, Tracer};

pub const GENERATED: &str = "/proc/self/fd/100";
/// Where the compiler finds the folder given to [`Workspace::lend_toolkit`].
pub const TOOLKIT: &str = "/proc/self/fd/101";
const FIRST_DESCRIPTOR: RawFd = 100;

/// gcc and clang take the date from `SOURCE_DATE_EPOCH`, but not a file's time.
pub const FIXED_TIMESTAMP: &str =
    "#undef __TIMESTAMP__\n#define __TIMESTAMP__ \"Thu Jan  1 00:00:00 1970\"\n";
/// Holds [`Translation::opening`].
pub const PROLOGUE_FILE: &str = "opening.h";
/// Errors that say nothing about an entry, even if the compiler reports them on its line.
const NOT_LOOKUP_ERRORS: [&str; 4] =
    ["fatal error", "catastrophic error", "internal compiler error", "[-Werror"];
const MAX_LINES_SHOWN: usize = 60;

pub struct Workspace<'a> {
    pub context: &'a Context<'a>,
    pub translation: &'a Translation<'a>,
    pub tracer: Arc<Tracer>,
    scratch: TempDir,
    lent: Vec<OwnedFd>,
}

/// A generated file's path, as the compiler sees it.
pub fn generated(name: &str) -> String {
    format!("{GENERATED}/{name}")
}

impl<'a> Workspace<'a> {
    pub fn new(context: &'a Context, translation: &'a Translation) -> Result<Self> {
        let scratch = process::scratch()?;
        let lent = vec![open_above_targets(scratch.path())?];
        let tracer = context.cache.create_tracer(Some(context.folder));
        Ok(Self { context, translation, tracer, scratch, lent })
    }

    pub fn lend_toolkit(&mut self, root: &Path) -> Result<()> {
        self.tracer.record(root, Access::Content);
        self.lent.push(open_above_targets(root)?);
        Ok(())
    }

    /// For the compilers that are given the source's text, or a copy of it.
    pub fn read_source(&self) -> Result<Bytes> {
        let job = self.translation.job();
        self.tracer.record(&job.recipe.source, Access::Content);
        Blob::File(job.source_in(self.context.folder)).read()
    }

    /// Returns the path that the compiler knows it by.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        fs::write(self.scratch.path().join(name), content)
            .context("cannot write a temporary file; check TMPDIR and free space")?;
        Ok(generated(name))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.scratch.path().join(name)).map_err(|_| {
            let cause = format!("the compiler succeeded, but wrote no {name}");
            self.translation
                .job()
                .place("flags")
                .error(cause, "remove flags that choose its output")
        })
    }

    pub fn read_text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }

    /// The arguments that compile the user's source and then `ending` with the kernel's flags, for
    /// a driver like gcc's.
    pub fn source_arguments(&self, ending: &str) -> Result<Vec<PathBuf>> {
        let recipe = &self.translation.job().recipe;
        let opening = [FIXED_TIMESTAMP, &self.translation.opening].concat();
        let mut arguments: Vec<PathBuf> = Vec::new();
        for folder in &recipe.includes {
            arguments.extend(["-I".into(), as_argument(folder)]);
        }
        arguments.extend(["-include".into(), self.write(PROLOGUE_FILE, opening)?.into()]);
        arguments.push(self.write("unit", ending)?.into());
        arguments.extend(recipe.flags.iter().map(PathBuf::from));
        arguments.extend(self.format_source_include());
        Ok(arguments)
    }

    /// Makes the source the last forced include. A driver passes on `-include` options first, then
    /// those of `-Wp` and `-Xpreprocessor`, and then those of `-Xclang`.
    fn format_source_include(&self) -> Vec<PathBuf> {
        let job = self.translation.job();
        let source = as_argument(&job.recipe.source);
        if self.translation.language == Language::Cuda {
            let forwarded = "-Xpreprocessor,-include,-Xpreprocessor";
            let options = format!("{forwarded},\\\"{}\\\"", source.display());
            return vec!["-Xcompiler".into(), options.into()];
        }
        let flags = flags::expand_option_files(job, self.context.folder);
        let uses_xclang = flags.iter().any(|flag| flag.starts_with("-Xclang"));
        let forward = if uses_xclang { "-Xclang" } else { "-Xpreprocessor" };
        vec![forward.into(), "-include".into(), forward.into(), source]
    }

    pub fn command(&self, program: &Path) -> Command {
        self.prepare(process::command(program))
    }

    pub fn prepare(&self, mut command: Command) -> Command {
        // gcc and clang write $PWD into debug information.
        command.current_dir(self.context.folder).env("PWD", "/proc/self/cwd");
        let lent: Vec<RawFd> = self.lent.iter().map(AsRawFd::as_raw_fd).collect();
        let pass_on = move || {
            for (&from, to) in lent.iter().zip(FIRST_DESCRIPTOR..) {
                // SAFETY: this is the child's own table, and `from` stays open as long as `self`.
                if unsafe { libc::dup2(from, to) } < 0 {
                    return Err(std::io::Error::last_os_error());
                }
            }
            Ok(())
        };
        // SAFETY: the closure neither allocates nor locks.
        unsafe { command.pre_exec(pass_on) };
        command
    }

    /// Returns what the compiler printed.
    pub fn run(&self, name: &str, command: &mut Command) -> Result<String> {
        let (succeeded, log) = self.attempt(name, command)?;
        if succeeded { Ok(log) } else { Err(self.explain(&log, None)) }
    }

    /// Whether it succeeded, and what it printed. After a failure, the first line says how it ended.
    pub fn attempt(&self, name: &str, command: &mut Command) -> Result<(bool, String)> {
        let output = process::capture_traced(command, &self.tracer)?;
        Ok(if output.status.success() {
            (true, String::from_utf8_lossy(&output.stderr).into_owned())
        } else {
            (false, process::failure(name.as_ref(), &output))
        })
    }

    /// The error for the log of a failed [`Self::attempt`].
    pub fn explain(&self, log: &str, remedy: Option<&str>) -> anyhow::Error {
        let translation = self.translation;
        let mut lines = log.lines().filter(|line| !line.trim().is_empty());
        let ending = lines.next().unwrap_or_default();
        let lines: Vec<&str> = lines.collect();
        let first_error = lines.iter().find(|line| line.contains("error")).unwrap_or(&"");
        let is_ours = first_error.contains(ENTRY_FILE) || first_error.contains(PROLOGUE_FILE);
        if is_ours
            && let Some((index, declared)) = signature::failed_check(log)
            && let Some(entry) = translation.entries.get(index)
            && let Err(mismatch) = signature::compare(entry, &declared, translation.language)
        {
            return mismatch;
        }
        let entry = first_error.split_once(ENTRY_FILE).and_then(|(_, rest)| {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
            translation.entries.get(digits.parse::<usize>().ok()?)
        });
        let is_lookup_error = !NOT_LOOKUP_ERRORS.iter().any(|text| first_error.contains(text));
        if let Some(entry) = entry.filter(|_| is_lookup_error) {
            let (job, said) = (entry.job, first_error.split_once("error").unwrap_or_default().1);
            let source = job.recipe.source.display();
            if translation.language == Language::C {
                let cause = format!("{source} has no function `{}`{said}", entry.expression);
                return job.place("entry").error(cause, "set `entry` to the function's name");
            }
            return job.place("entry").error(
                format!("{source} gives no single function for `{}`{said}", entry.expression),
                "set `entry` to its name, with all template arguments, as in `gelu<T, 4>`; \
                 if it is overloaded, give `args` the exact types of one, `const` included",
            );
        }
        let job = translation.job();
        let is_shown =
            |name: &&str| lines.iter().flat_map(|line| spelling::words(line)).any(|it| it == *name);
        let hint = translation.macros().find(is_shown).map(|name| {
            format!(
                "the manifest makes `{name}` a macro; to pass it to a template, name it in `entry`"
            )
        });
        let remedy = remedy.or(hint.as_deref()).unwrap_or("correct the error below");
        let error = job.place("source").error(format!("{}: {ending}", job.title()), remedy);
        let more = if lines.len() > MAX_LINES_SHOWN { "\n…" } else { "" };
        let shown = lines[..lines.len().min(MAX_LINES_SHOWN)].join("\n");
        anyhow!(
            "{error}\n{}{more}",
            shown.replace(GENERATED, "<generated>").replace(TOOLKIT, "<cuda>")
        )
    }
}

/// A path that no compiler takes for an option.
pub fn as_argument(path: &Path) -> PathBuf {
    let first = path.as_os_str().as_encoded_bytes().first();
    if matches!(first, None | Some(b'-' | b'@' | b'=')) {
        Path::new(".").join(path)
    } else {
        path.into()
    }
}

/// So that passing on one descriptor cannot overwrite another that is still to be passed.
fn open_above_targets(folder: &Path) -> Result<OwnedFd> {
    let file = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    process::duplicate_descriptor(&file).context("raise the limit on open files")
}
