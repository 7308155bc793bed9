//! Shows a worker's failure at its place in the user's files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::diagnostic::{Place, SourceText, suggest};
use crate::files;
use crate::plan::Job;

const SHOWN_LOG_LINES: usize = 12;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub cause: String,
    /// Empty if the compiler's own output has to speak.
    pub remedy: String,
    /// Of the manifest, for when there is no position.
    key: String,
    at: Option<Position>,
    /// A name, and those that it could have been.
    misspelt: Option<(String, Vec<String>)>,
    /// Unless null, the request needs a new worker, which imports the file with these options.
    pub restart: serde_json::Value,
}

#[derive(Deserialize)]
struct Position {
    file: PathBuf,
    line: usize,
    start: usize,
    end: Option<usize>,
}

impl Failure {
    pub fn new(cause: impl ToString) -> Box<Self> {
        Box::new(Self { cause: cause.to_string(), ..Self::default() })
    }

    /// Adds what the compiler printed, unless the failure is already explained.
    pub fn with_log(mut self: Box<Self>, log: &str) -> Box<Self> {
        if self.remedy.is_empty() && self.misspelt.is_none() {
            // Triton prints the whole IR around its errors.
            let telling = |line: &&str| {
                ["error", "ERROR", "Assertion"].iter().any(|word| line.contains(word))
            };
            let lines =
                log.lines().filter(telling).filter(|line| !self.cause.contains(line.trim()));
            let shown: String =
                lines.take(SHOWN_LOG_LINES).map(|line| format!("\n{line:.300}")).collect();
            self.cause += &shown;
            self.remedy =
                "try other constants, options or targets, or another version of Triton".into();
        }
        self
    }

    pub fn in_job(&self, job: &Job, folder: &Path) -> anyhow::Error {
        self.at_place(&job.title(), job.place(&self.key), folder)
    }

    /// `otherwise` is shown if the failure has no place in a Python file.
    pub fn at_place(&self, subject: &str, otherwise: &Place, folder: &Path) -> anyhow::Error {
        let remedy = self.misspelt.as_ref().map(|(name, known)| suggest(name, known));
        let place = self.at.as_ref().and_then(|at| at.place(folder));
        let cause = format!("{subject}: {}", self.cause);
        place.as_ref().unwrap_or(otherwise).error(cause, remedy.as_ref().unwrap_or(&self.remedy))
    }
}

impl Position {
    fn place(&self, folder: &Path) -> Option<Place> {
        let path = folder.join(&self.file);
        let text = files::read_text(&path, 64 << 20).ok()?;
        let mut lines = text.split_inclusive('\n');
        let offset: usize = lines.by_ref().take(self.line.checked_sub(1)?).map(str::len).sum();
        let line = lines.next()?.trim_end();
        let start = self.start.max(line.len() - line.trim_start().len());
        let span = offset + start..offset + self.end.unwrap_or(line.len());
        let here = std::env::current_dir().unwrap_or_default();
        let name = path.strip_prefix(here).unwrap_or(&path).display().to_string();
        Some(Place::new(&Arc::new(SourceText { name, text }), span))
    }
}
