//! Multiplies out a function's targets, configs, sweeps and assumptions into jobs.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::config::{Config, Sweep};
use super::kernel::Draft;
use super::reach::Candidate;
use super::read::Written;
use super::source::Source;
use crate::diagnostic::Place;
use crate::model::{Expr, Function, Target, Value, Values};
use crate::plan::{Abi, Compiler, Job, Places, Recipe};

const MAX_VARIANTS: usize = 200_000;

pub fn check_limit(variants: usize, place: &Place) -> Result<()> {
    if variants <= MAX_VARIANTS {
        return Ok(());
    }
    let cause = format!(
        "this brings the library to {variants} variants or more, and the limit is {MAX_VARIANTS}"
    );
    Err(place.error(
        cause,
        "every list multiplies the others; name the sets that you need under `configs`",
    ))
}

pub fn size<'a, T: 'a>(axes: impl IntoIterator<Item = (&'a String, &'a Vec<T>)>) -> usize {
    axes.into_iter().fold(1, |size, (_, values)| size.saturating_mul(values.len()))
}

/// The last axis changes fastest.
pub fn combinations<'a, T: Clone + 'a>(
    axes: impl IntoIterator<Item = (&'a String, &'a Vec<T>)>,
) -> Vec<IndexMap<String, T>> {
    axes.into_iter().fold(vec![IndexMap::new()], |partial, (name, values)| {
        let mut longer = Vec::with_capacity(partial.len() * values.len());
        for chosen in partial {
            for (mut chosen, value) in std::iter::repeat_n(chosen, values.len()).zip(values) {
                chosen.insert(name.clone(), value.clone());
                longer.push(chosen);
            }
        }
        longer
    })
}

/// How many jobs [`expand`] gives at most, without making any.
pub fn count(draft: &Draft, targets: &[Target]) -> usize {
    let per_source = |(config, source): (&Config, &Source)| {
        let alignments = alignments(config, &Values::new(), has_fallback(draft, source)).len();
        let factors = [
            size(&config.constants),
            size(options(config, source)),
            size(specializations(draft)),
            alignments,
        ];
        factors.into_iter().fold(1, usize::saturating_mul)
    };
    builds(draft, targets)
        .map(|(_, config, source)| per_source((config, source)))
        .fold(0, usize::saturating_add)
}

fn builds<'a>(
    draft: &'a Draft,
    targets: &'a [Target],
) -> impl Iterator<Item = (&'a Target, &'a Config, &'a Source)> {
    targets.iter().flat_map(|target| {
        draft
            .configs
            .iter()
            .filter_map(move |config| Some((target, config, config.source_for(target)?)))
    })
}

fn specializations(draft: &Draft) -> impl Iterator<Item = (&String, &Vec<Option<Value>>)> {
    draft
        .args
        .iter()
        .filter(|spec| !spec.specialize.is_empty())
        .map(|spec| (&spec.arg.name, &spec.specialize))
}

/// Other sources make the assumption themselves, so the same code cannot serve without it.
fn has_fallback(draft: &Draft, source: &Source) -> bool {
    draft.fallback.unwrap_or(source.compiler == Compiler::Triton)
}

/// A kernel with a source for each backend writes its GPU options once, and the CPU has none.
fn options<'a>(
    config: &'a Config,
    source: &Source,
) -> impl Iterator<Item = (&'a String, &'a Vec<Value>)> + use<'a> {
    let apply = source.compiler != Compiler::Cpu || config.sources.len() == 1;
    Sweep::iter(&config.options).filter(move |_| apply)
}

fn takes_block(source: &Source) -> bool {
    !matches!(source.compiler, Compiler::Triton | Compiler::Cpu)
}

pub fn expand(function: &Arc<Function>, draft: &Draft, targets: &[Target]) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    let named = Arc::new(
        draft.expressions().flat_map(|written| written.expr.names()).map(str::to_owned).collect(),
    );
    for (target, config, source) in builds(draft, targets) {
        check_launch_keys(function, draft, config, source)?;
        let recipe = Arc::new(Recipe {
            named: Arc::clone(&named),
            ..recipe(function, draft, config, source)?
        });
        let (option_sets, choices) =
            (combinations(options(config, source)), combinations(specializations(draft)));
        let specialized_sets: Vec<Values> = choices
            .into_iter()
            .map(|choice| {
                choice.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
            })
            .collect();
        for constants in combinations(&convert_constants(config, source)?) {
            for (options, specialized) in option_sets
                .iter()
                .flat_map(|set| specialized_sets.iter().map(move |values| (set, values)))
            {
                let known: Values = constants
                    .iter()
                    .chain(specialized)
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect();
                let candidate = Candidate { function, draft, config, known };
                if !candidate.is_reachable()? {
                    continue;
                }
                candidate.check_sizes()?;
                let when = candidate.when()?;
                for aligned in alignments(config, specialized, has_fallback(draft, source)) {
                    jobs.push(Job {
                        function: function.clone(),
                        recipe: recipe.clone(),
                        label: String::new(),
                        order: jobs.len(),
                        target: target.clone(),
                        constants: constants.clone(),
                        options: options.clone(),
                        specialized: specialized.clone(),
                        aligned,
                        when: when.clone(),
                        grid: three_axes(&config.grid),
                        block: takes_block(source).then(|| three_axes(&config.block)),
                        shared: config
                            .shared
                            .as_ref()
                            .filter(|_| takes_block(source))
                            .map(|shared| shared.expr.clone()),
                    });
                }
            }
        }
    }
    label(&mut jobs, draft.configs.iter().any(|config| config.aligned.len() > 1));
    Ok(jobs)
}

/// Only Triton evaluates Python. For other sources a dotted name is text.
fn convert_constants(config: &Config, source: &Source) -> Result<Sweep> {
    let mut constants = config.constants.clone();
    if source.compiler == Compiler::Triton {
        return Ok(constants);
    }
    for (name, values) in &mut constants {
        for value in values {
            if let Value::Python { python } = value {
                let path = source.path.display();
                return Err(config.places[&format!("constants.{name}")].error(
                    format!("`{python}` is a Python expression, and {path} is no Triton source"),
                    "write a number, a boolean, a dtype such as tl.float16, or text in quotes",
                ));
            }
            *value = value.to_plain_value();
        }
    }
    Ok(constants)
}

fn check_launch_keys(
    function: &Function,
    draft: &Draft,
    config: &Config,
    source: &Source,
) -> Result<()> {
    let missing = |key: &str, example: &str| {
        draft.place.error(
            format!("`{}` has no `{key}`", function.kernel),
            format!("add a line such as `{key}: {example}`"),
        )
    };
    if config.grid.is_empty() && source.compiler != Compiler::Cpu {
        return Err(missing("grid", "[\"cdiv(n, 256)\"]"));
    }
    if config.block.is_empty() && takes_block(source) {
        return Err(missing("block", "[256]"));
    }
    let unused =
        ["block", "shared"].into_iter().find_map(|key| Some((key, config.places.get(key)?)));
    match unused
        .filter(|_| !draft.configs.iter().flat_map(|config| &config.sources).any(takes_block))
    {
        Some((key, place)) => Err(place.error(
            format!("`{key}` is for CUDA, HIP and prebuilt kernels"),
            "remove it; for Triton, set `options: {num_warps: N}`",
        )),
        None => Ok(()),
    }
}

fn recipe(function: &Function, draft: &Draft, config: &Config, source: &Source) -> Result<Recipe> {
    let takes_abi = |source: &Source| match draft.abi {
        Abi::Plain => true,
        Abi::Memref => source.compiler != Compiler::Triton,
        Abi::Packed => source.compiler == Compiler::Triton,
        _ => source.compiler == Compiler::Cpu,
    };
    if !config.sources.iter().any(takes_abi) {
        let place = config.places.get("abi").unwrap_or(&draft.place);
        let remedy = "triton-* are for CPU sources; Triton sources take plain or packed";
        return Err(
            place.error(format!("this ABI does not apply to {}", source.path.display()), remedy)
        );
    }
    let mut keys = config.places.clone();
    keys.insert("source".to_owned(), source.place.clone());
    Ok(Recipe {
        source: source.path.clone(),
        compiler: source.compiler,
        entry: config.entry.clone().unwrap_or_else(|| function.kernel.clone()),
        abi: if takes_abi(source) { draft.abi } else { Abi::Plain },
        device_shapes: draft.device_shapes.clone(),
        includes: draft.includes.clone(),
        flags: config.flags.clone(),
        line_info: draft.line_info,
        named: Arc::default(),
        places: Places { kernel: draft.place.clone(), keys },
    })
}

fn alignments(config: &Config, specialized: &Values, fallback: bool) -> IndexSet<Vec<String>> {
    let assumed = |tier: &Vec<(String, Place)>| {
        let names =
            tier.iter().map(|(name, _)| name).filter(|name| !specialized.contains_key(*name));
        names.collect::<IndexSet<_>>().into_iter().cloned().collect()
    };
    let unaligned = (fallback || config.aligned.is_empty()).then(Vec::new);
    config.aligned.iter().map(assumed).chain(unaligned).collect()
}

fn three_axes(axes: &[Written]) -> [Expr; 3] {
    std::array::from_fn(|axis| axes.get(axis).map_or(Expr::Int(1), |written| written.expr.clone()))
}

fn label(jobs: &mut [Job], has_tiers: bool) {
    let entries_differ = jobs.windows(2).any(|pair| pair[0].recipe.entry != pair[1].recipe.entry);
    let mut uses: HashMap<String, usize> = HashMap::new();
    for job in jobs {
        let mut label = job.target.to_string();
        if entries_differ {
            _ = write!(label, " {}", job.recipe.entry);
        }
        for (name, value) in job.constants.iter().chain(&job.options).chain(&job.specialized) {
            _ = write!(label, " {name}={value}");
        }
        match job.aligned.join(",") {
            names if names.is_empty() => {}
            names if has_tiers => _ = write!(label, " aligned({names})"),
            _ => label += " aligned",
        }
        let used = uses.entry(label.clone()).and_modify(|count| *count += 1).or_insert(1);
        job.label = if *used == 1 { label } else { format!("{label} #{used}") };
    }
}
