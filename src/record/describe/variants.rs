//! Chooses the variants to build: the combinations that the JIT compiled, and no untried ones.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::signature::{Arg, Signature};
use crate::model::expr::{Binary, EvalError, Unary};
use crate::model::{Expr, Scalar, Value, Values};
use crate::record::history::{Call, Passed};

/// Keeps a `when` within the limit on expressions.
const MAX_TESTS_IN_WHEN: usize = 100;
/// What any pointer that is not null counts as.
const PRESENT: i64 = 16;

/// The values of the arguments that decide which variant a call takes.
type Point = Vec<i64>;

pub struct Config {
    pub constants: Values,
    pub options: Values,
    pub when: Option<Expr>,
}

pub struct Variants {
    /// `None` stands for `any`.
    pub specialize: HashMap<String, Vec<Option<Value>>>,
    pub configs: Vec<Config>,
}

pub fn choose(signature: &Signature) -> Variants {
    let args = &signature.args;
    let (mut settings, mut points) = (IndexMap::<String, Values>::new(), Vec::new());
    for call in &signature.group.calls {
        for setting in settings_for(signature, call) {
            let point: Option<Point> = args
                .iter()
                .map(|arg| value_of(signature, &arg.parameter.name, call, &setting).ok())
                .collect();
            let (index, _) = settings.insert_full(format!("{setting:?}"), setting);
            points.extend(point.map(|point| (index, point)));
        }
    }
    let column = |at: usize| points.iter().map(|(_, point)| point[at]).collect::<BTreeSet<_>>();
    let specialize: HashMap<_, _> = (args.iter().enumerate())
        .filter_map(|(at, arg)| {
            Some((arg.parameter.name.clone(), specializations(signature, arg, &column(at))?))
        })
        .collect();

    let axes: Vec<Axis> = (args.iter().enumerate())
        .filter_map(|(at, arg)| Axis::of(signature, &specialize, arg, at, column(at)))
        .collect();
    let group = signature.group;
    let is_parameter = |name: &String| group.calls[0].args.contains_key(name);
    let is_option = |name: &String| group.calls.iter().any(|call| call.options.contains_key(name));
    let mut configs = Vec::new();
    for (index, setting) in settings.into_values().enumerate() {
        let own = points.iter().filter(|(owner, _)| *owner == index);
        let own = own.map(|(_, point)| axes.iter().map(|axis| point[axis.at]).collect());
        let (mut constants, mut options) = (setting.clone(), setting);
        constants.retain(|name, _| is_parameter(name) && group.is_tuned(name));
        options.retain(|name, _| !is_parameter(name) || is_option(name));
        let config = |when| Config { constants: constants.clone(), options: options.clone(), when };
        configs.extend(conditions(&axes, &own.collect()).into_iter().map(config));
    }
    Variants { specialize, configs }
}

/// The constants and options that `call` is known to work with, the autotuner's choice first.
fn settings_for(signature: &Signature, call: &Call) -> Vec<Values> {
    let group = signature.group;
    let is_default = |name: &str, value: &Value| {
        *value == Value::Null || (name == "num_ctas" && *value == Value::Int(1))
    };
    let with_options = |config: &Values| {
        let own = call.options.iter().filter(|(name, _)| !group.is_tuned(name));
        let all = config.iter().chain(own);
        let kept =
            all.filter(|(name, value)| call.args.contains_key(*name) || !is_default(name, value));
        kept.map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let (Some(tuning), Some(tuner), true) = (&call.tuning, &group.kernel.tuner, group.is_tunable)
    else {
        return vec![with_options(&Values::new())];
    };
    let all_trials =
        group.calls.iter().flat_map(|call| &call.tuning).flat_map(|tuning| &tuning.trials);
    let trials: Vec<_> = if tuning.trials.is_empty() && !tuner.pruned {
        all_trials.collect()
    } else {
        tuning.trials.iter().collect()
    };
    let works = |config: &usize| {
        let untried = trials.is_empty() && !tuner.pruned;
        untried || (trials.contains(&&(*config, true)) && !trials.contains(&&(*config, false)))
    };
    let usable: IndexSet<usize> =
        tuning.chosen.into_iter().chain((0..tuner.configs.len()).filter(works)).collect();
    usable.into_iter().map(|config| with_options(&tuner.configs[config])).collect()
}

fn value_of(
    signature: &Signature,
    name: &str,
    call: &Call,
    setting: &Values,
) -> Result<i64, EvalError> {
    let formula = signature.group.value(name);
    match (setting.get(name), formula, call.args.get(name)) {
        (Some(value), ..) | (_, None, Some(Passed::Value(value))) => {
            Ok(value.as_integer().unwrap_or(0))
        }
        (_, Some(formula), _) => formula.eval(&|name| value_of(signature, name, call, setting)),
        (.., Some(Passed::Pointer { .. })) => Ok(PRESENT),
        (.., None) => Err(EvalError::Unknown(name.to_owned())),
    }
}

fn is_pointer(signature: &Signature, arg: &Arg) -> bool {
    !signature.group.types_of(arg.parameter).is_empty()
}

fn specializations(
    signature: &Signature,
    arg: &Arg,
    seen: &BTreeSet<i64>,
) -> Option<Vec<Option<Value>>> {
    let (parameter, calls) = (arg.parameter, &signature.group.calls);
    if is_pointer(signature, arg) {
        return seen.contains(&0).then(|| vec![Some(Value::Null), None]);
    }
    let scalar = Some(signature.scalar_type(parameter)).filter(|scalar| !scalar.is_float())?;
    let typed = |value: i64| {
        Some(if scalar == Scalar::Bool { Value::Bool(value != 0) } else { Value::Int(value) })
    };
    if signature.is_built_both_ways(arg) {
        return Some(vec![typed(0), typed(1)]);
    }
    if parameter.constexpr {
        return Some(seen.iter().copied().map(typed).collect());
    }
    // The JIT compiles in every 1. For a stride that decides how memory is read; for a size that was
    // sometimes more, it gains too little to double the variants.
    let is_stride = parameter.name.to_lowercase().contains("stride")
        || calls.iter().any(|call| call.formulas.strides.contains(&parameter.name));
    match (is_stride, seen.len()) {
        _ if !parameter.specialized || scalar == Scalar::Bool || !seen.contains(&1) => None,
        (true, 1) => Some(vec![typed(1)]),
        (true, _) | (false, 1) => Some(vec![typed(1), None]),
        (false, _) => None,
    }
}

/// An argument that `when` may have to test.
struct Axis {
    /// Its position among the arguments.
    at: usize,
    name: Expr,
    kind: AxisKind,
    /// The values that get past its `specialize`; absent if it has none.
    built: Option<BTreeSet<i64>>,
}

enum AxisKind {
    Pointer,
    Bool,
    Integer,
}

impl Axis {
    fn of(
        signature: &Signature,
        specialize: &HashMap<String, Vec<Option<Value>>>,
        arg: &Arg,
        at: usize,
        seen: BTreeSet<i64>,
    ) -> Option<Self> {
        let (group, name) = (signature.group, &arg.parameter.name);
        let kind = match signature.scalar_type(arg.parameter) {
            _ if is_pointer(signature, arg) => AxisKind::Pointer,
            Scalar::Bool => AxisKind::Bool,
            scalar if scalar.is_float() => return None,
            _ => AxisKind::Integer,
        };
        let is_compiled_in = |name: &str| {
            let mut named = signature.args.iter().filter(|arg| arg.parameter.name == name);
            named.all(|arg| arg.parameter.constexpr || is_pointer(signature, arg))
        };
        let follows_others =
            arg.value.is_some_and(|value| value.names().into_iter().all(is_compiled_in));
        let is_pruning_key = group.is_tunable
            && group.kernel.tuner.iter().any(|tuner| tuner.pruned && tuner.keys.contains(name));
        let built = if specialize.contains_key(name) && is_compiled_in(name) {
            Some((!follows_others && !signature.is_built_both_ways(arg)).then_some(seen)?)
        } else {
            (is_pruning_key && !is_pointer(signature, arg)).then_some(None)?
        };
        Some(Self { at, name: Expr::name(name), kind, built })
    }

    /// The test for having one of `values`, unless there is no other.
    fn test(&self, values: &BTreeSet<i64>) -> Option<Expr> {
        let name = || self.name.clone();
        let test = |&value: &i64| match (&self.kind, value) {
            (AxisKind::Pointer, 0) => Expr::binary(Binary::Equal, name(), Expr::Null),
            (AxisKind::Pointer, _) => Expr::binary(Binary::NotEqual, name(), Expr::Null),
            (AxisKind::Bool, 0) => Expr::unary(Unary::Not, name()),
            (AxisKind::Bool, _) => name(),
            (AxisKind::Integer, _) => Expr::binary(Binary::Equal, name(), Expr::Int(value)),
        };
        join(Binary::Or, values.iter().map(test)).filter(|_| self.built.as_ref() != Some(values))
    }
}

/// The `when` of each config that it takes to admit just `points`.
fn conditions(axes: &[Axis], points: &IndexSet<Point>) -> Vec<Option<Expr>> {
    let admit = |columns: &[BTreeSet<i64>]| {
        join(Binary::And, axes.iter().zip(columns).filter_map(|(axis, values)| axis.test(values)))
    };
    let columns: Vec<BTreeSet<i64>> =
        (0..axes.len()).map(|at| points.iter().map(|point| point[at]).collect()).collect();
    let sizes = || columns.iter().map(BTreeSet::len);
    if sizes().fold(1, usize::saturating_mul) == points.len()
        && sizes().sum::<usize>() <= MAX_TESTS_IN_WHEN
    {
        return vec![admit(&columns)];
    }
    let only =
        |point: &Point| admit(&point.iter().map(|value| [*value].into()).collect::<Vec<_>>());
    let each: Vec<Expr> = points.iter().filter_map(only).collect();
    let chunks = each.chunks((MAX_TESTS_IN_WHEN / axes.len().max(1)).max(1));
    chunks.map(|chunk| join(Binary::Or, chunk.iter().cloned())).collect()
}

fn join(operator: Binary, parts: impl Iterator<Item = Expr>) -> Option<Expr> {
    parts.reduce(|left, right| Expr::binary(operator, left, right))
}
