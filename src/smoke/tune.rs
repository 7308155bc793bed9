//! Finds the fastest variants: a race on each case, then a ranking for each bucket.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::checker::ArgumentSummary;
use super::protocol::{Samples, Timing};
use super::session::{Outcome, Session};
use super::{Built, DeviceRun};
use crate::cases::{ANY_ADDRESS, element};
use crate::model::{Arg, Function, Scope, Type, Value};
use crate::tuning::{Coverage, Pick, Tuning};

/// Each round's samples, and how far behind a variant may then be and still go on.
const ROUNDS: [(u32, f64); 3] = [(3, 1.15), (10, 1.03), (30, 1.0)];

/// Slow kernels vary less, so they get fewer samples: about this long for each in each round.
const ROUND_SECONDS: f64 = 0.01;

/// An earlier winner stays until another is this much faster, so that noise changes no file.
const INCUMBENT_ADVANTAGE: f64 = 1.02;

/// Below what any timer resolves.
const LEAST_SECONDS: f64 = 1e-9;

/// The median seconds of each variant that passed one case.
pub type Medians = BTreeMap<usize, f64>;

pub fn race(session: &mut Session, function: &Function, outcome: &mut Outcome) -> Medians {
    let mut samples: BTreeMap<usize, Samples> =
        outcome.passed.keys().map(|&variant| (variant, Samples::default())).collect();
    let mut contenders: Vec<usize> = samples.keys().copied().collect();
    let coverage = Coverage::of(function);
    for (most, margin) in ROUNDS {
        if contenders.len() < 2 {
            break;
        }
        let fastest = contenders.iter().map(|at| samples[at].median()).fold(f64::MAX, f64::min);
        let affordable = |&repeat: &u32| f64::from(repeat) * fastest <= ROUND_SECONDS;
        let repeat = (3..=most).rfind(affordable).unwrap_or(3);
        let timing = Timing { number: 1, repeat, min_repeat_ms: 0.0 };
        for (variant, more) in session.time(outcome, &contenders, timing) {
            samples.entry(variant).or_default().seconds.extend(more.seconds);
        }
        contenders.retain(|variant| outcome.passed.contains_key(variant));
        contenders = still_in_the_race(&coverage, &contenders, &samples, margin);
    }
    samples.iter().map(|(&at, samples)| (at, samples.median().max(LEAST_SECONDS))).collect()
}

/// A slow variant goes on if it takes calls that no faster one does.
fn still_in_the_race(
    coverage: &Coverage,
    contenders: &[usize],
    samples: &BTreeMap<usize, Samples>,
    margin: f64,
) -> Vec<usize> {
    let mut by_speed: Vec<_> = contenders.iter().map(|at| (samples[at].median(), *at)).collect();
    by_speed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_beaten = |at: usize| {
        let best_try = samples[&at].least();
        let mut faster = by_speed.iter().take_while(|(median, _)| median * margin < best_try);
        faster.any(|&(_, other)| coverage.covers(other, at))
    };
    contenders.iter().copied().filter(|&at| !is_beaten(at)).collect()
}

/// Puts one device's results into the file. A `partial` run keeps the buckets that it left out.
pub fn record(
    tuning: &mut Tuning,
    built: &Built,
    run: &DeviceRun,
    medians: &BTreeMap<usize, Medians>,
    partial: bool,
) -> Result<()> {
    let ran: Vec<&Outcome> =
        run.outcomes.iter().filter(|outcome| outcome.skipped.is_none()).collect();
    let same_function =
        |a: &&Outcome, b: &&Outcome| built.cases[a.case].function == built.cases[b.case].function;
    for outcomes in ran.chunk_by(same_function) {
        let (function, device) = (built.function_of(outcomes[0].case), &run.identity.name);
        let faulty: BTreeSet<usize> =
            outcomes.iter().flat_map(|outcome| outcome.unproven()).collect();
        let mut buckets: BTreeMap<Vec<i64>, Vec<Medians>> = BTreeMap::new();
        for outcome in outcomes.iter().filter(|outcome| !outcome.passed.is_empty()) {
            let mut medians = medians[&outcome.case].clone();
            medians.retain(|variant, _| !faulty.contains(variant));
            let bucket = bucket_of(built, outcome.case, run.identity.sm_count)?;
            buckets.entry(bucket).or_default().push(medians);
        }

        let (earlier, coverage) = (tuning.valid_picks(function, device), Coverage::of(function));
        let is_left_out = |pick: &&Pick| partial && !buckets.contains_key(&pick.bucket);
        let mut picks: Vec<Pick> = earlier.iter().filter(is_left_out).cloned().collect();
        picks.iter_mut().for_each(|pick| pick.variants.retain(|at| !faulty.contains(at)));
        for (bucket, cases) in buckets {
            let incumbents = earlier.iter().find(|pick| pick.bucket == bucket);
            let incumbents = incumbents.map_or(&[][..], |pick| &pick.variants);
            let variants = rank(&cases, incumbents, |a, b| coverage.covers(a, b));
            let Some(&winner) = variants.first() else { continue };
            let arch = run.identity.arch.as_ref().unwrap_or(&function.variants[winner].target);
            picks.push(Pick { device: device.clone(), arch: arch.clone(), bucket, variants });
        }
        picks.retain(|pick| !pick.variants.is_empty());
        tuning.replace(function, device, picks);
    }
    Ok(())
}

fn bucket_of(built: &Built, case: usize, sm_count: i64) -> Result<Vec<i64>> {
    let (function, case) = (built.function_of(case), &built.cases[case]);
    let get_value = |(arg, summary): (&Arg, &ArgumentSummary)| {
        let value = match (summary, arg.ty) {
            (ArgumentSummary::Buffer { .. }, _) => ANY_ADDRESS,
            (ArgumentSummary::Value(bits), Type::Scalar(scalar)) if !scalar.is_float() => {
                let bytes = &bits.to_le_bytes()[..element::size(scalar)];
                element::integer(scalar, bytes).try_into().ok()?
            }
            (ArgumentSummary::Value(_), _) => 0,
        };
        Some((arg.name.clone(), Value::Int(value)))
    };
    let args = function.c_args().zip(&case.arguments).filter_map(get_value).collect();
    let scope = Scope { function, args: &args, constants: None, sm_count: Some(sm_count) };
    let value = |expr| {
        scope
            .eval(expr)
            .with_context(|| format!("cannot compute `tune_by: {expr}` for {}", case.name))
    };
    function.tune_by.iter().map(value).collect()
}

/// Orders variants by their mean slowdown over the cases that they fit, and leaves out those that
/// no call could then reach.
fn rank(
    cases: &[Medians],
    incumbents: &[usize],
    covers: impl Fn(usize, usize) -> bool,
) -> Vec<usize> {
    let mut slowdowns: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for medians in cases {
        let best = medians.values().copied().fold(f64::MAX, f64::min);
        for (&variant, median) in medians {
            slowdowns.entry(variant).or_default().push(median / best);
        }
    }
    let score = |(variant, slowdowns): (usize, Vec<f64>)| {
        let mean = slowdowns.iter().sum::<f64>() / slowdowns.len() as f64;
        (if incumbents.contains(&variant) { mean / INCUMBENT_ADVANTAGE } else { mean }, variant)
    };
    let mut scores: Vec<(f64, usize)> = slowdowns.into_iter().map(score).collect();
    scores.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut ranked: Vec<usize> = Vec::new();
    for (_, variant) in scores {
        if !ranked.iter().any(|&faster| covers(faster, variant)) {
            ranked.push(variant);
        }
    }
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_winner_stays_until_it_is_clearly_beaten() {
        let rank = |second: f64| rank(&[[(0, 1.0), (1, second)].into()], &[1], |_, _| true);
        assert_eq!((rank(1.01), rank(1.03)), (vec![1], vec![0]));
    }

    #[test]
    fn a_slower_variant_is_listed_only_for_the_calls_that_it_alone_takes() {
        let aligned_call = [(0, 2.0), (1, 1.0), (2, 4.0), (3, 3.0)].into();
        let unaligned_call = [(2, 9.0), (3, 8.0)].into();
        let covers = |wide, narrow| wide >= 2 || narrow < 2;
        assert_eq!(rank(&[aligned_call, unaligned_call], &[], covers), [1, 3]);
    }
}
