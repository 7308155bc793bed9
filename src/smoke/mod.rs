//! Runs a built library's test cases, and times and tunes its variants.

mod checker;
mod protocol;
pub mod report;
mod session;
mod tune;
mod worker;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use checker::CaseSummary;
pub use protocol::Timing;
use protocol::{Identity, Opened};
use session::{Outcome, Session};
pub use worker::WORKER;

use crate::bundle::Index;
use crate::model::{Backend, Function};
use crate::tuning::Tuning;

const TESTS_FOLDER: &str = "tests";

pub struct Settings {
    pub backend: Option<Backend>,
    /// Text that a case's name must hold.
    pub filter: Option<String>,
    /// For one launch and its check.
    pub timeout: Duration,
    pub bench: Option<Timing>,
}

/// What `kiln test` leaves in its folder, but for the library itself.
struct Built {
    index: Index,
    cases: Vec<CaseSummary>,
}

impl Built {
    fn read(out: &Path) -> Result<Self> {
        let index = Index::read(&out.join("bundle"))?;
        Ok(Self { cases: checker::read_cases(&out.join(TESTS_FOLDER), &index)?, index })
    }

    fn function_of(&self, case: usize) -> &Function {
        &self.index.functions[self.cases[case].function]
    }

    fn cases_for(&self, backend: Backend, settings: &Settings) -> Vec<usize> {
        let is_wanted = |&case: &usize| {
            settings.backend.is_none_or(|only| only == backend)
                && settings.filter.as_ref().is_none_or(|text| self.cases[case].name.contains(text))
                && self.function_of(case).backends().contains(&backend)
        };
        (0..self.cases.len()).filter(is_wanted).collect()
    }
}

pub struct Report {
    built: Built,
    runs: Vec<DeviceRun>,
    absent: Vec<AbsentDevice>,
    is_filtered: bool,
}

struct DeviceRun {
    backend: Backend,
    identity: Identity,
    outcomes: Vec<Outcome>,
}

struct AbsentDevice {
    backend: Backend,
    reason: String,
    cases: Vec<usize>,
}

/// Runs the cases in `out`, and puts the winners into `tuning`. `show` gets each case's text as it
/// ends, and whether that is more than a plain pass.
pub fn run(
    out: &Path,
    settings: &Settings,
    mut tuning: Option<&mut Tuning>,
    mut show: impl FnMut(&str, bool) -> Result<()>,
) -> Result<Report> {
    let built = Built::read(out)?;
    let work = Backend::ALL.map(|backend| (backend, built.cases_for(backend, settings)));
    let name = &built.index.name;
    ensure!(!built.cases.is_empty(), "`{name}` has no test cases; add `tests` to its kernels");
    ensure!(
        work.iter().any(|(_, cases)| !cases.is_empty()),
        "none of the {} cases of `{name}` matches --backend and --filter",
        built.cases.len()
    );
    let (mut runs, mut absent) = (Vec::new(), Vec::new());
    for (backend, cases) in work.into_iter().filter(|(_, cases)| !cases.is_empty()) {
        let mut session = Session::new(out, backend, settings.timeout);
        let mut run = match session.open()? {
            Opened::Device(identity) => DeviceRun { backend, identity, outcomes: Vec::new() },
            Opened::NoDevice(reason) => {
                absent.push(AbsentDevice { backend, reason, cases });
                continue;
            }
        };
        let mut medians = BTreeMap::new();
        for case in cases {
            let mut outcome = session.check(case);
            if tuning.is_some() {
                medians
                    .insert(case, tune::race(&mut session, built.function_of(case), &mut outcome));
            }
            if let Some(timing) = settings.bench.filter(|_| !outcome.passed.is_empty()) {
                let passed: Vec<usize> = outcome.passed.keys().copied().collect();
                outcome.timings = session.time(&mut outcome, &passed, timing);
            }
            let is_notable = !outcome.failures.is_empty() || !outcome.timings.is_empty();
            show(&report::case_text(&built, backend, &outcome), is_notable)?;
            run.outcomes.push(outcome);
        }
        if let Some(tuning) = tuning.as_deref_mut() {
            tune::record(tuning, &built, &run, &medians, settings.filter.is_some())?;
        }
        runs.push(run);
    }
    Ok(Report { built, runs, absent, is_filtered: settings.filter.is_some() })
}

impl Report {
    fn outcomes(&self) -> impl Iterator<Item = (&DeviceRun, &Outcome)> {
        self.runs.iter().flat_map(|run| run.outcomes.iter().map(move |outcome| (run, outcome)))
    }

    pub fn ran(&self) -> usize {
        self.outcomes().filter(|(_, outcome)| outcome.skipped.is_none()).count()
    }

    pub fn failed(&self) -> usize {
        self.outcomes().filter(|(_, outcome)| !outcome.failures.is_empty()).count()
    }

    /// Why no GPU case ran, if there are some and none did.
    pub fn missing_gpu(&self) -> Option<String> {
        let mut reasons: Vec<&str> = self.absent.iter().map(|absent| &*absent.reason).collect();
        for run in self.runs.iter().filter(|run| run.backend != Backend::Cpu) {
            let skipped = run.outcomes.iter().map(|outcome| outcome.skipped.as_deref());
            reasons.extend(skipped.collect::<Option<Vec<_>>>()?.first());
        }
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}
