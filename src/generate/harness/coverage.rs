//! Rejects tests that would check nothing, without a device.

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use super::Data;
use super::call::{Call, Slot};
use super::reference::Computed;
use crate::cases::{Layout, element};
use crate::digest::Digest;
use crate::generate::c::conditions::{self, Condition};
use crate::generate::c::terms::Terms;
use crate::model::expr::EvalError;
use crate::model::{Role, Scope, Value, Values};

/// Evaluates the dispatcher's conditions. One that depends on the device counts as satisfied.
pub fn require_serving_variant(call: &Call) -> Result<()> {
    let (function, args) = (call.function, get_argument_values(call));
    let find_violation = |conditions: Vec<Condition>, constants| {
        let scope = Scope { function, args: &args, constants, sm_count: None };
        conditions.into_iter().find_map(|Condition { key, range, text }| match scope.eval(&key) {
            Ok(value) if range.contains(&value) => None,
            Err(EvalError::Unknown(_)) => None,
            Ok(_) => Some(text),
            Err(error) => Some(format!("{text} ({error})")),
        })
    };
    let (mut terms, no_constants) = (Terms::default(), Values::new());
    let requirements = conditions::of_function(&terms.names(function, &no_constants));
    if let Some(condition) = find_violation(requirements, None) {
        bail!("no variant serves this test: every call needs {condition}; change the test");
    }
    let mut labels_by_condition = IndexMap::<String, Vec<&str>>::new();
    for variant in &function.variants {
        let conditions =
            conditions::of_variant(&terms.names(function, &variant.constants), variant);
        let Some(condition) = find_violation(conditions, Some(&variant.constants)) else {
            return Ok(());
        };
        labels_by_condition.entry(condition).or_default().push(&variant.label);
    }
    let lines = labels_by_condition.iter().map(|(condition, labels)| match labels.len() - 1 {
        0 => format!("\n  `{}` needs {condition}", labels[0]),
        others => format!("\n  `{}` and {others} more need {condition}", labels[0]),
    });
    bail!(
        "no variant serves this test; change it, or add a variant with `specialize` or `when`:{}",
        lines.collect::<String>()
    )
}

/// Each buffer gets a distinct address, with the alignment that the checker gives it.
fn get_argument_values(call: &Call) -> Values {
    let values = call.slots.iter().zip(1i64..).map(|((arg, slot), number)| {
        let value = match slot {
            Slot::Value { value, .. } => value.clone(),
            Slot::Array(array) => {
                let origin = array.layout.as_ref().map_or(0, Layout::origin);
                Value::Int((number << 44) + (origin * element::size(array.element)) as i64)
            }
        };
        (arg.name.clone(), value)
    });
    values.collect()
}

impl Computed {
    /// A byte for each element of the output `name`, 0 where the reference did not change it.
    /// Absent if it changed all of them.
    pub(super) fn get_mask(&self, name: &str) -> Option<Digest> {
        self.expected.get(&format!("{name}.mask")).copied()
    }
}

/// One test's result may equal its initial data. If every test's does, an empty kernel passes.
pub fn require_changed_outputs(calls: &[Call], computed: &[Computed], data: &Data) -> Result<()> {
    let tests: Vec<_> = calls.iter().zip(computed).collect();
    for tests in tests.chunk_by(|a, b| a.0.function.name == b.0.function.name) {
        let Some(reference) = &tests[0].0.tests.reference else { continue };
        let (mut has_output, mut has_change) = (false, false);
        for (call, computed) in tests {
            for (arg, slot) in call.slots.iter().filter(|(arg, _)| arg.role != Role::In) {
                let Slot::Array(array) = slot else { continue };
                let is_empty = computed.counts.get(&arg.name) == Some(&0);
                let is_compared =
                    !array.depends_on_device && computed.expected.contains_key(&arg.name);
                let mask = computed.get_mask(&arg.name).map(|mask| data.get(mask));
                has_output |= !is_empty;
                has_change |= !is_empty && is_compared && mask.is_none_or(|m| m.contains(&1));
            }
        }
        ensure!(
            has_change || !has_output,
            "{}: `{}` changes no compared output in any test of `{}`, so an empty kernel would \
             pass; add a test whose result differs from the initial data (zeros, for a `zeroed` \
             output), in an output whose size does not depend on `sm_count`",
            reference.file,
            reference.function,
            tests[0].0.function.name
        );
    }
    Ok(())
}
