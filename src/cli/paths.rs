//! Sorts the paths on a command line into inputs and outputs.
//!
//! A path is an input unless its option is parsed as an output, and only an output can be written.
//! So a new option is checked without further code.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgMatches, Command};

use crate::bundle;
use crate::files::{OutputKind, OutputPath, Outputs};

pub const OUTPUT_FILE: OutputParser = OutputParser(OutputKind::File);
pub const UPDATED_FILE: OutputParser = OutputParser(OutputKind::UpdatedFile);
pub const OUTPUT_DIRECTORY: OutputParser = OutputParser(OutputKind::Directory);

#[derive(Clone)]
pub struct OutputParser(OutputKind);

impl TypedValueParser for OutputParser {
    type Value = OutputPath;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<OutputPath, clap::Error> {
        let path = PathBufValueParser::new().parse_ref(command, arg, value)?;
        let option = format!("--{}", arg.and_then(Arg::get_long).unwrap_or("out"));
        Ok(OutputPath { option, path, kind: self.0 })
    }
}

pub fn declare_outputs(matches: &ArgMatches, mut inputs: Vec<PathBuf>) -> Result<Outputs> {
    let sums = matches.get_one::<OutputPath>("sums").cloned();
    let mut declared = Vec::new();
    for matches in std::iter::successors(Some(matches), |it| Some(it.subcommand()?.1)) {
        for id in matches.ids().map(clap::Id::as_str).filter(|id| *id != "sums") {
            declared.extend(get_values::<OutputPath>(matches, id));
            inputs.extend(get_values::<PathBuf>(matches, id));
            inputs.extend(get_values::<OsString>(matches, id).map(PathBuf::from));
        }
    }
    declared.extend(sums.clone());
    let named_paths = inputs.clone();
    let mut outputs = Outputs::new(declared, sums, inputs)?;
    outputs.add_input_source(move |_| named_paths.iter().flat_map(bundle::list_files).collect());
    Ok(outputs)
}

/// Nothing if the argument `id` has another type.
fn get_values<T: Clone + Send + Sync + 'static>(
    matches: &ArgMatches,
    id: &str,
) -> impl Iterator<Item = T> {
    matches.try_get_many::<T>(id).into_iter().flatten().flatten().cloned()
}
