//! The results as text for people. Its submodules write them for other programs.

mod junit;
mod plot;
mod timings;

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

use super::checker::ArgumentSummary;
use super::session::{Failure, Outcome};
use super::{Built, DeviceRun, Report};
use crate::model::{Backend, Variant};
use crate::tuning::runs_on;

/// The most items that a note lists.
const LISTED: usize = 40;

pub(super) fn case_text(built: &Built, backend: Backend, outcome: &Outcome) -> String {
    let name = &built.cases[outcome.case].name;
    let mut text = match &outcome.skipped {
        Some(_) => format!("skipped {name} [{backend}]\n"),
        None => {
            let verdict = if outcome.failures.is_empty() { "ok" } else { "FAILED" };
            format!("{verdict:7} {name} [{backend}, {}]\n", count(outcome.fitting.len(), "variant"))
        }
    };
    for failure in &outcome.failures {
        _ = writeln!(text, "  {}", failure_text(built, outcome, failure).replace('\n', "\n    "));
    }
    text + &timings::table(built, outcome)
}

fn failure_text(built: &Built, outcome: &Outcome, failure: &Failure) -> String {
    match failure.variant {
        Some(at) => {
            let label = &built.function_of(outcome.case).variants[at].label;
            format!("variant `{label}`: {}", failure.message)
        }
        None => failure.message.clone(),
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn note(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    let mut lines: String = items.iter().take(LISTED).map(|item| format!("  {item}\n")).collect();
    if items.len() > LISTED {
        _ = writeln!(lines, "  and {} more", items.len() - LISTED);
    }
    if items.is_empty() { lines } else { format!("note: {heading}:\n{lines}") }
}

impl Report {
    /// What the run does not show to be right.
    pub fn notes(&self) -> String {
        let absent = self.absent.iter().map(|absent| {
            format!(
                "{} on {}: {}",
                count(absent.cases.len(), "case"),
                absent.backend,
                absent.reason
            )
        });
        let other_device = self.outcomes().filter_map(|(_, outcome)| outcome.skipped.clone());
        let unreached = self.runs.iter().flat_map(|run| self.unreached(run));
        [
            note("not run here", absent.chain(other_device.collect::<BTreeSet<_>>())),
            note(
                "no expected values, so only writes and the variants' agreement were checked",
                self.list_buffers(&["agreed", "written"]),
            ),
            note(
                "not compared, since the reference leaves it out or its size depends on the device",
                self.list_buffers(&["anything"]),
            ),
            note("no case reached these variants", unreached.filter(|_| !self.is_filtered)),
        ]
        .concat()
    }

    pub fn summary(&self) -> String {
        let was_used = |run: &&DeviceRun| run.outcomes.iter().any(|o| o.skipped.is_none());
        let devices = self.runs.iter().filter(was_used).map(|run| &*run.identity.name);
        let devices: Vec<&str> = devices.collect();
        let place =
            if self.ran() > 0 { format!(" on {}", devices.join(", ")) } else { String::new() };
        format!("{} passed, {} failed{place}\n", self.ran() - self.failed(), self.failed())
    }

    /// The buffers, in the cases that ran, whose check is one of `checks`.
    fn list_buffers(&self, checks: &[&str]) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (_, outcome) in self.outcomes().filter(|(_, outcome)| outcome.skipped.is_none()) {
            let function = self.built.function_of(outcome.case);
            for (arg, summary) in function.c_args().zip(&self.built.cases[outcome.case].arguments) {
                if let ArgumentSummary::Buffer { check, .. } = summary
                    && checks.contains(&check.as_str())
                {
                    found.insert(format!("`{}` of {}", arg.name, function.kernel));
                }
            }
        }
        found
    }

    /// The variants that this device could run and did not, and the targets that it cannot run.
    fn unreached(&self, run: &DeviceRun) -> Vec<String> {
        let functions = &self.built.index.functions;
        let reached = run.outcomes.iter().flat_map(|outcome| {
            let function = self.built.cases[outcome.case].function;
            outcome.fitting.iter().map(move |&variant| (function, variant))
        });
        let reached: BTreeSet<(usize, usize)> = reached.collect();
        let seen = reached.first().map(|&(function, at)| &functions[function].variants[at].target);
        let arch = run.identity.arch.as_ref().or(seen);
        let (mut lines, mut other_targets) = (Vec::new(), BTreeSet::new());
        for (position, function) in functions.iter().enumerate() {
            let is_unreached = |&(at, variant): &(usize, &Variant)| {
                variant.target.backend() == run.backend && !reached.contains(&(position, at))
            };
            for (_, variant) in function.variants.iter().enumerate().filter(is_unreached) {
                if arch.is_some_and(|arch| runs_on(variant, arch)) {
                    lines.push(format!("{}: {}", function.name, variant.label));
                } else {
                    other_targets.insert(&variant.target);
                }
            }
        }
        let others = other_targets
            .iter()
            .map(|target| format!("all for {target}, which needs another device"));
        others.chain(lines).collect()
    }
}

/// Fills in an XML or HTML template, escaping every value.
fn render_markup(template: &str, context: &impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.add_global("generated", crate::files::GENERATED);
    let text = environment.render_str(template, minijinja::value::Serde(context))?;
    // XML has no way to write the control characters that a crashing kernel may print.
    let is_forbidden = |c: char| {
        (c.is_control() && !c.is_ascii_whitespace())
            || matches!(c, '\x0c' | '\u{fffe}' | '\u{ffff}')
    };
    Ok(text.replace(is_forbidden, "\u{fffd}") + "\n")
}
