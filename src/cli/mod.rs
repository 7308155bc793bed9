//! Command lines. What every tool shares is here: `@file` arguments, `--sums` and exit codes.

pub mod archive;
mod argument_files;
pub mod ascend_link;
pub mod bin2obj;
pub mod common;
pub mod compile_kernel;
pub mod compile_triton;
pub mod gen_harness;
pub mod gen_header;
pub mod gen_op;
pub mod kiln;
mod paths;
pub mod record;
pub mod smoke_run;
pub mod toolchain;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Parser};

use self::argument_files::ArgumentFiles;
use crate::files::{OutputConflict, Outputs, WriteFailure, temporary_directory};
use crate::process::{self, Helper};

/// A binary's arguments, and what it does with them.
pub trait Tool: Parser {
    /// The helper processes that it starts.
    const HELPERS: &[Helper] = &[];

    /// What is staged in `outputs` is committed when this returns `Ok`.
    fn run(self, outputs: &mut Outputs) -> Result<()>;
}

/// An error that asks for an exit status other than 1.
#[derive(Debug)]
pub enum Exit {
    Usage(String),
    /// There was no device to run on.
    Skipped(String),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Usage(message) | Self::Skipped(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Exit {}

pub fn main<T: Tool>() -> ExitCode {
    // SAFETY: no file is open yet.
    unsafe { process::join_jobserver() };
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let mut helpers = T::HELPERS.iter().chain([&process::REAPER]);
    let helper = helpers.find(|helper| {
        arguments.get(1..3).is_some_and(|given| given == [process::HELPER_FLAG, helper.name])
    });
    let mut argument_files = ArgumentFiles::default();
    let outcome = match helper {
        Some(helper) => (helper.main)(),
        None => run::<T>(arguments, &mut argument_files),
    };
    process::shut_down();
    ExitCode::from(outcome.map_or_else(|error| report(&error, &argument_files), |()| 0))
}

/// Runs a tool on a whole command line, program name included.
fn run<T: Tool>(arguments: Vec<OsString>, argument_files: &mut ArgumentFiles) -> Result<()> {
    let arguments =
        argument_files.expand(arguments).map_err(|error| Exit::Usage(format!("{error:#}")))?;
    let matches = command::<T>().try_get_matches_from(arguments)?;
    let mut outputs = paths::declare_outputs(&matches, argument_files.get_paths().collect())?;
    T::from_arg_matches(&matches)?.run(&mut outputs)?;
    outputs.finish()
}

/// A tool's whole command line, with the options that all tools have.
pub fn command<T: Tool>() -> clap::Command {
    let sums = Arg::new("sums").long("sums").value_name("FILE").value_parser(paths::OUTPUT_FILE);
    let help = "Also write the outputs' SHA-256 sums, for `sha256sum -c` in FILE's folder";
    T::command()
        .version(env!("CARGO_PKG_VERSION"))
        .arg(sums.global(true).help(help).display_order(900))
}

/// Prints a result. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn report(error: &anyhow::Error, argument_files: &ArgumentFiles) -> u8 {
    let mut message = format!("{error:#}");
    let status = if let Some(usage) = error.downcast_ref::<clap::Error>() {
        _ = usage.print();
        if !usage.use_stderr() {
            return 0;
        }
        2
    } else {
        let (heading, status) = match error.downcast_ref() {
            Some(Exit::Usage(_)) => ("error", 2),
            Some(Exit::Skipped(_)) => ("skipped", 77),
            None => ("error", if error.is::<OutputConflict>() { 2 } else { 1 }),
        };
        if status == 1 && !error.is::<WriteFailure>() {
            message = temporary_directory::explain_failure(message);
        }
        _ = writeln!(std::io::stderr(), "{heading}: {message}");
        status
    };
    if let Some(help) = argument_files.explain_error(&message) {
        _ = writeln!(std::io::stderr(), "  = help: {help}");
    }
    status
}
