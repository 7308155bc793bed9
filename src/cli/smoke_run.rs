//! `smoke-run`: checks, times and tunes a built library.

use std::io::IsTerminal;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use super::paths::{OUTPUT_FILE, UPDATED_FILE};
use super::{Exit, Tool, print};
use crate::bundle::{self, Index};
use crate::files::{Blob, OutputPath, Outputs};
use crate::model::Backend;
use crate::pipeline::ownership;
use crate::process::Helper;
use crate::smoke::{self, Report, Settings, Timing};
use crate::tuning::Tuning;

const DEFAULT_REPEAT: u32 = 20;

/// Runs a built library's test cases through the dispatcher and every variant that fits
#[derive(Parser)]
#[command(
    name = "smoke-run",
    after_help = "Exits 0 if all cases pass, 1 if any fails, and 77 with no usable device.\n\nExamples:\n  smoke-run out --junit report.xml\n  smoke-run out --tune tuning.json\n  smoke-run --merge a100.json --merge h100.json --tune tuning.json"
)]
pub struct Args {
    /// The folder that `kiln test` wrote, with lib/, bundle/ and tests/
    #[arg(required_unless_present = "merge")]
    out: Option<PathBuf>,

    /// Run nothing, and add this tuning file's entries to that of --tune
    #[arg(long, value_name = "FILE", requires = "tune", conflicts_with = "out")]
    merge: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// Run only on this back end: cuda, hip or cpu [default: all that the library has]
    #[arg(long, value_name = "B")]
    backend: Option<Backend>,

    /// With no GPU for the library's GPU kernels, exit 77 or 1
    #[arg(long, value_enum, value_name = "ACTION", default_value = "skip")]
    no_device: NoDevice,

    /// Run only the cases whose name holds this, such as `matmul_fp16` or `M=1024`
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,

    /// A launch that takes longer has hung
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    timeout: Duration,

    /// List the cases that pass, even when not on a terminal
    #[arg(long, short)]
    verbose: bool,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = OUTPUT_FILE)]
    junit: Option<OutputPath>,

    /// Find the fastest variants on this device, and put them into this tuning file
    #[arg(long, value_name = "FILE", value_parser = UPDATED_FILE)]
    tune: Option<OutputPath>,

    /// Time every variant that passes, and print a table; the options below imply it
    #[arg(long)]
    bench: bool,

    /// Launches in each sample [default: 1]
    #[arg(long, value_name = "N")]
    number: Option<NonZero<u32>>,

    /// Samples of each variant [default: 20]
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<u32>>,

    /// Raise --number until a sample lasts this long
    #[arg(long, alias = "min_repeat_ms", value_name = "MS")]
    min_repeat_ms: Option<u32>,

    /// Write the timings as JSON
    #[arg(long, value_name = "FILE", value_parser = OUTPUT_FILE)]
    json: Option<OutputPath>,

    /// Plot the timings on one self-contained page
    #[arg(long, value_name = "FILE", value_parser = OUTPUT_FILE)]
    html: Option<OutputPath>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum NoDevice {
    Skip,
    Fail,
}

impl Tool for Args {
    const HELPERS: &[Helper] = &[smoke::WORKER];

    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let tuning = self.options.read_tuning()?;
        if let Some(out) = &self.out {
            if outputs.get_declared_files().next().is_some() {
                outputs.add_inputs(ownership::list_build_files(out));
                outputs.add_inputs(find_test_sources(out, outputs));
                // Nothing is staged: this only checks, before the tests take their time.
                outputs.commit()?;
            }
            return self.options.run(out, tuning, outputs);
        }
        let Some((output, mut tuning)) = self.options.tune.as_ref().zip(tuning) else {
            bail!(Exit::Usage("name the directory that `kiln test` wrote".into()));
        };
        for other in &self.merge {
            tuning.merge(Tuning::read(other)?);
        }
        outputs.stage_bytes(output, tuning.to_text())
    }
}

/// The outputs that are the originals of references or recordings in the bundle of `out`. A bundle
/// holds no source directory, so they are recognized by file name and content.
fn find_test_sources(out: &Path, outputs: &Outputs) -> Vec<PathBuf> {
    let files = Index::read(&bundle::locate(out)).map(|it| it.tests.files).unwrap_or_default();
    let is_original = |path: &PathBuf| {
        let digest = Blob::File(path.clone()).digest().ok();
        let has_name = |name: &str| Path::new(name).file_name() == path.file_name();
        files.iter().any(|(name, expected)| has_name(name) && digest == Some(*expected))
    };
    let paths = outputs.get_declared_files().flat_map(|output| output.path.canonicalize());
    paths.filter(is_original).collect()
}

impl Options {
    /// The `--tune` file as it is. Its entries for other devices and functions are kept.
    pub fn read_tuning(&self) -> Result<Option<Tuning>> {
        let read = |OutputPath { path, .. }: &OutputPath| {
            let has_content = path.metadata().is_ok_and(|file| file.len() > 0);
            if has_content { Tuning::read(path) } else { Ok(Tuning::default()) }
        };
        self.tune.as_ref().map(read).transpose()
    }

    pub fn run(&self, out: &Path, mut tuning: Option<Tuning>, outputs: &mut Outputs) -> Result<()> {
        let (lists_all, mut has_printed) = (self.verbose || std::io::stderr().is_terminal(), false);
        let report = smoke::run(out, &self.settings(), tuning.as_mut(), |text, is_notable| {
            has_printed |= is_notable;
            if lists_all || is_notable { print(text) } else { Ok(()) }
        })?;
        let notes = report.notes();
        if lists_all || has_printed || !notes.is_empty() {
            print(&(notes + &report.summary()))?;
        }
        self.stage_reports(&report, tuning.as_ref(), outputs)?;
        // The reports of a failed run are written too.
        self.verdict(&report).or_else(|error| outputs.commit().and(Err(error)))
    }

    fn settings(&self) -> Settings {
        let counts =
            [self.number.map(NonZero::get), self.repeat.map(NonZero::get), self.min_repeat_ms];
        let is_implied =
            counts.iter().any(Option::is_some) || self.json.is_some() || self.html.is_some();
        let [number, repeat, min_repeat_ms] = counts;
        let bench = (self.bench || is_implied).then(|| Timing {
            number: number.unwrap_or(1),
            repeat: repeat.unwrap_or(DEFAULT_REPEAT),
            min_repeat_ms: min_repeat_ms.unwrap_or(0).into(),
        });
        Settings {
            backend: self.backend,
            filter: self.filter.clone(),
            timeout: self.timeout,
            bench,
        }
    }

    fn stage_reports(
        &self,
        report: &Report,
        tuning: Option<&Tuning>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let mut write = |output: &Option<OutputPath>, format: &dyn Fn() -> Result<String>| {
            output.iter().try_for_each(|output| outputs.stage_bytes(output, format()?))
        };
        // A machine with no device must not replace measurements with nothing.
        if report.ran() > 0 {
            write(&self.tune, &|| Ok(tuning.map(Tuning::to_text).unwrap_or_default()))?;
            write(&self.json, &|| report.timings_json())?;
            write(&self.html, &|| report.timings_html())?;
        }
        write(&self.junit, &|| report.junit())
    }

    fn verdict(&self, report: &Report) -> Result<()> {
        if report.failed() > 0 {
            bail!("{} of {} cases failed", report.failed(), report.ran());
        }
        let Some(reason) = report.missing_gpu() else { return Ok(()) };
        let mut message = format!("there is no usable GPU: {reason}");
        if report.ran() > 0 {
            message += "\nThe CPU cases passed; `--backend cpu` runs only those.";
        }
        match self.no_device {
            NoDevice::Skip => bail!(Exit::Skipped(message)),
            NoDevice::Fail => bail!(message),
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("write a number of seconds above 0")
}
