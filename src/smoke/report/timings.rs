//! The timings of `--bench`, as a table and as JSON.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::smoke::checker::ArgumentSummary;
use crate::smoke::session::Outcome;
use crate::smoke::{Built, Report};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Row<'a> {
    pub variant: &'a str,
    /// Whether the dispatcher takes it for this case.
    pub dispatched: bool,
    pub median_seconds: f64,
    min_seconds: f64,
    number: u32,
    samples: &'a [f64],
}

/// Fastest first.
pub fn rows<'a>(built: &'a Built, outcome: &'a Outcome) -> Vec<Row<'a>> {
    let variants = &built.function_of(outcome.case).variants;
    let rows = outcome.timings.iter().map(|(&at, samples)| Row {
        variant: &variants[at].label,
        dispatched: outcome.dispatched == Some(at),
        median_seconds: samples.median(),
        min_seconds: samples.least(),
        number: samples.number,
        samples: &samples.seconds,
    });
    let mut rows: Vec<Row> = rows.collect();
    rows.sort_by(|a, b| a.median_seconds.total_cmp(&b.median_seconds));
    rows
}

/// Of all the elements of a case's arrays.
pub fn bytes(built: &Built, outcome: &Outcome) -> u64 {
    let get_size = |argument: &ArgumentSummary| match argument {
        ArgumentSummary::Buffer { byte_count, .. } => *byte_count,
        ArgumentSummary::Value(_) => 0,
    };
    built.cases[outcome.case].arguments.iter().map(get_size).sum()
}

pub fn duration(seconds: f64) -> String {
    let units = [("s", 1.0), ("ms", 1e3), ("µs", 1e6)];
    let (unit, scale) =
        units.into_iter().find(|(_, scale)| seconds * scale >= 1.0).unwrap_or(("ns", 1e9));
    let value = seconds * scale;
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

pub fn table(built: &Built, outcome: &Outcome) -> String {
    let rows = rows(built, outcome);
    let Some(best) = rows.first().map(|row| row.median_seconds) else { return String::new() };
    let mut text =
        format!("{:>11} {:>10} {:>8} {:>9}  variant\n", "median", "min", "vs best", "GB/s");
    for row in &rows {
        _ = writeln!(
            text,
            "{:>11} {:>10} {:>7.2}x {:>9.1}  {}{}",
            duration(row.median_seconds),
            duration(row.min_seconds),
            row.median_seconds / best,
            bytes(built, outcome) as f64 / row.median_seconds / 1e9,
            row.variant,
            if row.dispatched { "  <- dispatched" } else { "" }
        );
    }
    text + "\n"
}

impl Report {
    pub fn timings_json(&self) -> Result<String> {
        let built = &self.built;
        let timed = self.outcomes().filter(|(_, outcome)| !outcome.timings.is_empty());
        let cases = timed.map(|(run, outcome)| {
            json!({
                "case": built.cases[outcome.case].name,
                "function": built.function_of(outcome.case).name,
                "backend": run.backend,
                "device": run.identity.name,
                "bytes": bytes(built, outcome),
                "variants": rows(built, outcome),
            })
        });
        let cases: Vec<_> = cases.collect();
        let document = json!({"format": FORMAT, "library": built.index.name, "cases": cases});
        Ok(serde_json::to_string_pretty(&document)? + "\n")
    }
}
