//! The timings as one HTML page, with a chart of time by variant and size for each function.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::render_markup;
use super::timings::{bytes, duration, rows};
use crate::smoke::session::Outcome;
use crate::smoke::{Built, Report};

/// Positions are percentages of the plot's width and height.
#[derive(Serialize)]
struct Chart<'a> {
    function: &'a str,
    device: &'a str,
    /// The cases, smallest first.
    columns: Vec<Column<'a>>,
    ticks: Vec<Tick>,
    /// The best variant for the largest case comes first.
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Column<'a> {
    x: f64,
    values: &'a str,
    size: String,
}

#[derive(Serialize)]
struct Tick {
    y: f64,
    time: String,
}

#[derive(Serialize)]
struct Line<'a> {
    variant: &'a str,
    /// One for each column; absent where the variant does not fit.
    points: Vec<Option<Point>>,
}

#[derive(Clone, Serialize)]
struct Point {
    x: f64,
    y: f64,
    time: String,
    slowdown: f64,
    best: bool,
    dispatched: bool,
}

#[derive(Serialize)]
struct Page<'a> {
    library: &'a str,
    charts: Vec<Chart<'a>>,
}

impl Report {
    pub fn timings_html(&self) -> Result<String> {
        let (built, mut charts) = (&self.built, Vec::new());
        for run in &self.runs {
            let mut timed: Vec<_> = run.outcomes.iter().filter(|o| !o.timings.is_empty()).collect();
            let function = |outcome: &Outcome| built.cases[outcome.case].function;
            timed.sort_by_key(|outcome| (function(outcome), bytes(built, outcome)));
            let groups = timed.chunk_by(|a, b| function(a) == function(b));
            charts.extend(groups.map(|outcomes| chart(built, &run.identity.name, outcomes)));
        }
        render_markup(include_str!("plot.html.j2"), &Page { library: &built.index.name, charts })
    }
}

fn chart<'a>(built: &'a Built, device: &'a str, outcomes: &[&'a Outcome]) -> Chart<'a> {
    let function = &built.function_of(outcomes[0].case).name;
    let times = outcomes.iter().flat_map(|outcome| outcome.timings.values());
    let axis = Axis::around(&times.map(|samples| samples.median()).collect::<Vec<_>>());
    let x = |column: usize| 100.0 * (column as f64 + 0.5) / outcomes.len() as f64;
    let mut lines: IndexMap<&str, Vec<Option<Point>>> = IndexMap::new();
    for (column, outcome) in outcomes.iter().enumerate().rev() {
        let rows = rows(built, outcome);
        for (place, row) in rows.iter().enumerate() {
            let points = lines.entry(row.variant).or_insert_with(|| vec![None; outcomes.len()]);
            points[column] = Some(Point {
                x: x(column),
                y: axis.y(row.median_seconds),
                time: duration(row.median_seconds),
                slowdown: row.median_seconds / rows[0].median_seconds,
                best: place == 0,
                dispatched: row.dispatched,
            });
        }
    }
    let column = |(at, outcome): (usize, &&Outcome)| Column {
        x: x(at),
        values: built.cases[outcome.case].name.split_once(' ').map_or("", |(_, values)| values),
        size: indicatif::HumanBytes(bytes(built, outcome)).to_string(),
    };
    Chart {
        function,
        device,
        columns: outcomes.iter().enumerate().map(column).collect(),
        ticks: axis.0.iter().map(|&time| Tick { y: axis.y(time), time: duration(time) }).collect(),
        lines: lines.into_iter().map(|(variant, points)| Line { variant, points }).collect(),
    }
}

/// The ticks of a logarithmic time axis, in rising order.
struct Axis(Vec<f64>);

impl Axis {
    fn around(times: &[f64]) -> Self {
        let least = times.iter().copied().fold(f64::MAX, f64::min);
        let most = times.iter().copied().fold(0.0, f64::max);
        let steps: &[f64] = if most > 300.0 * least { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let all = (-9..6).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let all: Vec<f64> = all.collect();
        let first = all.partition_point(|&tick| tick <= least).saturating_sub(1).min(all.len() - 2);
        let last = all.partition_point(|&tick| tick < most).clamp(first + 1, all.len() - 1);
        Self(all[first..=last].to_vec())
    }

    fn y(&self, seconds: f64) -> f64 {
        let (low, high) = (self.0[0], self.0[self.0.len() - 1]);
        100.0 * (high / seconds.clamp(low, high)).ln() / (high / low).ln()
    }
}
