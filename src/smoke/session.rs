//! Runs cases on one back end, in a worker that is replaced whenever it fails.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::WORKER;
use super::protocol::{Checked, Fit, Opened, Request, Samples, Timing};
use crate::model::Backend;
use crate::process::Worker;

/// Starting a driver and loading data may be slow, however short the limit for kernels is.
const LEAST_SETUP_LIMIT: Duration = Duration::from_secs(120);

/// After this many a case is given up, since each costs the whole time limit.
const MOST_HANGS: usize = 2;

/// What became of one case on one back end.
#[derive(Default)]
pub struct Outcome {
    pub case: usize,
    /// Why it could not run on this device.
    pub skipped: Option<String>,
    pub fitting: Vec<usize>,
    pub dispatched: Option<usize>,
    pub failures: Vec<Failure>,
    /// The variants that passed, each with the seconds that its first launch took.
    pub passed: BTreeMap<usize, f64>,
    /// For `--bench`.
    pub timings: BTreeMap<usize, Samples>,
    pub seconds: f64,
}

pub struct Failure {
    /// Absent for the case as a whole.
    pub variant: Option<usize>,
    pub message: String,
}

impl Outcome {
    /// The variants that fit and did not pass.
    pub fn unproven(&self) -> impl Iterator<Item = usize> {
        self.fitting.iter().copied().filter(|variant| !self.passed.contains_key(variant))
    }

    fn fail(&mut self, variant: Option<usize>, message: impl std::fmt::Display) {
        self.failures.push(Failure { variant, message: format!("{message:#}") });
    }
}

pub struct Session<'a> {
    out: &'a Path,
    backend: Backend,
    limit: Duration,
    worker: Option<Worker>,
    /// The case that the worker has in memory.
    loaded: Option<usize>,
    hangs: usize,
}

impl<'a> Session<'a> {
    pub fn new(out: &'a Path, backend: Backend, limit: Duration) -> Self {
        Self { out, backend, limit, worker: None, loaded: None, hangs: 0 }
    }

    /// Starts a new worker.
    pub fn open(&mut self) -> Result<Opened> {
        let mut command = WORKER.command_in_user_environment();
        self.worker = Some(Worker::spawn("the test process", &mut command)?);
        let request = Request::Open { out: self.out.into(), backend: self.backend };
        self.ask(&request, self.limit.max(LEAST_SETUP_LIMIT))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request, limit: Duration) -> Result<T> {
        let (mut worker, loaded) = (self.worker.take().context("no worker")?, self.loaded.take());
        worker.send(request)?;
        let Some(reply) = worker.receive_within::<Result<T, String>>(limit)? else {
            self.hangs += 1;
            let seconds = limit.as_secs_f64();
            bail!("it hung: no end after {seconds:.1} s; if it is only slow, raise --timeout");
        };
        let reply = reply.map_err(|message| anyhow!(message))?;
        (self.worker, self.loaded) = (Some(worker), loaded);
        Ok(reply)
    }

    fn load(&mut self, case: usize) -> Result<Fit> {
        if self.worker.is_none()
            && let Opened::NoDevice(reason) = self.open()?
        {
            bail!("the device is gone: {reason}");
        }
        let fit = self.ask(&Request::Select { case }, self.limit.max(LEAST_SETUP_LIMIT))?;
        self.loaded = Some(case);
        Ok(fit)
    }

    fn ask_about<T: DeserializeOwned>(
        &mut self,
        case: usize,
        request: &Request,
        limit: Duration,
    ) -> Result<T> {
        if self.loaded != Some(case) {
            self.load(case)?;
        }
        self.ask(request, limit)
    }

    /// Runs a case under every variant that fits, and then through the dispatcher.
    pub fn check(&mut self, case: usize) -> Outcome {
        let (start, mut outcome) = (Instant::now(), Outcome { case, ..Outcome::default() });
        match self.load(case) {
            Ok(Fit::Variants { fitting, dispatched }) => {
                (outcome.fitting, outcome.dispatched) = (fitting, dispatched);
                self.check_variants(&mut outcome);
            }
            Ok(Fit::OtherDevice(reason)) => outcome.skipped = Some(reason),
            Ok(Fit::Refused(reason)) => outcome.fail(None, reason),
            Err(error) => outcome.fail(None, error),
        }
        Outcome { seconds: start.elapsed().as_secs_f64(), ..outcome }
    }

    fn check_variants(&mut self, outcome: &mut Outcome) {
        let earlier_hangs = self.hangs;
        for variant in outcome.fitting.clone() {
            if self.hangs - earlier_hangs >= MOST_HANGS {
                return outcome.fail(None, "its other variants were not run");
            }
            match self.check_one(outcome, Some(variant)) {
                Ok(seconds) => _ = outcome.passed.insert(variant, seconds),
                Err(faults) => faults.iter().for_each(|fault| outcome.fail(Some(variant), fault)),
            }
        }
        // A variant that failed would only fail, or hang, again.
        let dispatched = outcome.dispatched;
        if dispatched.is_none_or(|variant| outcome.passed.contains_key(&variant))
            && let Err(faults) = self.check_one(outcome, None)
        {
            outcome.passed.retain(|&variant, _| Some(variant) != dispatched);
            for fault in faults {
                outcome.fail(dispatched, format!("through the dispatcher: {fault}"));
            }
        }
    }

    /// The seconds that the launch took, or what was wrong.
    fn check_one(&mut self, outcome: &Outcome, variant: Option<usize>) -> Result<f64, Vec<String>> {
        let (case, baseline) = (outcome.case, outcome.passed.keys().next().copied());
        let request = Request::Check { case, variant, baseline };
        let Checked { faults, seconds } = self
            .ask_about(case, &request, self.limit)
            .map_err(|error| vec![format!("{error:#}")])?;
        if faults.is_empty() { Ok(seconds) } else { Err(faults) }
    }

    /// Times variants that passed. A variant that crashes or hangs only now fails the case too.
    pub fn time(
        &mut self,
        outcome: &mut Outcome,
        variants: &[usize],
        timing: Timing,
    ) -> BTreeMap<usize, Samples> {
        let sample = |variant| {
            let launch = outcome.passed.get(variant).copied().unwrap_or(0.0);
            (launch * f64::from(timing.number)).max(timing.min_repeat_ms / 1e3) + 1e-3
        };
        let expected = variants.iter().map(sample).sum::<f64>() * (f64::from(timing.repeat) + 1.0);
        let allowance = Duration::try_from_secs_f64(4.0 * expected).unwrap_or(Duration::MAX);
        let request = Request::Time { variants: variants.to_vec(), timing };
        let limit = self.limit.saturating_add(allowance);
        match (self.ask_about::<Vec<Samples>>(outcome.case, &request, limit), variants) {
            (Ok(samples), _) => variants.iter().copied().zip(samples).collect(),
            (Err(error), &[variant]) => {
                outcome.passed.remove(&variant);
                outcome.fail(Some(variant), error.context("while it was timed"));
                BTreeMap::new()
            }
            (Err(error), _) => {
                let failures = outcome.failures.len();
                let alone =
                    variants.iter().flat_map(|&one| self.time(outcome, &[one], timing)).collect();
                if outcome.failures.len() == failures {
                    outcome.fail(None, error.context("while its variants were timed"));
                }
                alone
            }
        }
    }
}
