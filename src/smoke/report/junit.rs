//! The results as JUnit XML: a suite for each back end.

use anyhow::Result;
use serde::Serialize;

use super::{failure_text, render_markup};
use crate::model::Backend;
use crate::smoke::Report;

#[derive(Serialize)]
struct Suite<'a> {
    name: String,
    cases: Vec<TestCase<'a>>,
}

#[derive(Serialize)]
struct TestCase<'a> {
    name: &'a str,
    seconds: String,
    skipped: Option<&'a str>,
    failures: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    suites: Vec<Suite<'a>>,
}

impl Report {
    pub fn junit(&self) -> Result<String> {
        let built = &self.built;
        let suite = |backend: Backend, cases| Suite {
            name: format!("{}.{backend}", built.index.name),
            cases,
        };
        let case = |case: usize, seconds: f64, skipped, failures| TestCase {
            name: &built.cases[case].name,
            seconds: format!("{seconds:.3}"),
            skipped,
            failures,
        };
        let ran = self.runs.iter().map(|run| {
            let cases = run.outcomes.iter().map(|outcome| {
                let failures = outcome.failures.iter().map(|f| failure_text(built, outcome, f));
                case(outcome.case, outcome.seconds, outcome.skipped.as_deref(), failures.collect())
            });
            suite(run.backend, cases.collect())
        });
        let absent = self.absent.iter().map(|absent| {
            let cases = absent.cases.iter().map(|&at| case(at, 0.0, Some(&absent.reason), vec![]));
            suite(absent.backend, cases.collect())
        });
        render_markup(
            include_str!("junit.xml.j2"),
            &Document { suites: ran.chain(absent).collect() },
        )
    }
}
