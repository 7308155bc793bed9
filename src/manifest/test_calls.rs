//! Reads a kernel's `tests`, `reference`, `inputs` and `tolerance`.

use std::sync::Arc;

use anyhow::Result;

use super::read::{self, Types};
use super::{Library, test_files};
use crate::bundle::{KernelTests, TestCall, Tolerance};
use crate::model::expr::EvalError;
use crate::model::{Arg, Function, Scope, Type, Value};
use crate::plan::Plan;
use crate::yaml::{Data, Entry, Fields, Node};

const RECORDED: &str = "recorded";

/// `functions` are one kernel's, and there is at least one.
pub fn add(
    plan: &mut Plan,
    fields: &Fields,
    functions: &[Arc<Function>],
    library: &Library,
) -> Result<()> {
    let mut python =
        |key| fields.get(key).map(|node| test_files::add_function(plan, node, library)).transpose();
    let mut tests = KernelTests {
        reference: python("reference")?,
        inputs: python("inputs")?,
        tolerance: fields.get("tolerance").map_or(Ok(Tolerance::default()), tolerance)?,
        calls: Vec::new(),
        akg: fields.get("mapping").is_some(),
    };
    for node in fields.get("tests").map_or(&[][..], Node::items) {
        tests.calls.push(call(plan, node, functions, library)?);
    }
    plan.tests.kernels.insert(functions[0].kernel.clone(), tests);
    Ok(())
}

fn tolerance(node: &Node) -> Result<Tolerance> {
    let fields = node.fields("a tolerance with `rtol` and `atol`", &["rtol", "atol"])?;
    let bound = |node: &Node| {
        let usable = Some(node.float()?).filter(|value| value.is_finite() && *value >= 0.0);
        usable.ok_or_else(|| {
            node.place.error("this is no tolerance", "write a finite number, zero or more")
        })
    };
    Ok(Tolerance {
        rtol: fields.get("rtol").map(bound).transpose()?,
        atol: fields.get("atol").map(bound).transpose()?,
    })
}

fn call(
    plan: &mut Plan,
    node: &Node,
    functions: &[Arc<Function>],
    library: &Library,
) -> Result<TestCall> {
    let entries = node.entries("a map from each scalar argument to its value")?;
    let (typings, others): (Vec<&Entry>, Vec<&Entry>) =
        entries.iter().partition(|entry| functions[0].types.contains_key(entry.name));
    let mut call = TestCall::default();
    for entry in typings {
        let scalar = read::scalar(entry.value.text("a type")?, &entry.value.place, &Types::new())?;
        call.types.insert(entry.name.to_owned(), scalar);
    }
    let mut functions: Vec<&Function> =
        functions.iter().map(Arc::as_ref).filter(|function| call.applies_to(function)).collect();
    if functions.is_empty() {
        return Err(node.place.error(
            "no function has this test's types",
            "use types that the kernel lists under `types`",
        ));
    }
    // Where a type variable makes a scalar both float and integer, the integer reading is kept.
    functions.sort_by_key(|function| {
        function.types.values().filter(|scalar| !scalar.is_float()).count()
    });
    for entry in others {
        if entry.name == RECORDED && functions[0].arg(RECORDED).is_none() {
            call.recorded = Some(test_files::add_data(plan, entry.value, library)?);
        } else {
            functions.iter().try_for_each(|function| set_argument(&mut call, entry, function))?;
        }
    }
    functions.iter().try_for_each(|function| check_complete(&call, function, node))?;
    Ok(call)
}

fn set_argument(call: &mut TestCall, entry: &Entry, function: &Function) -> Result<()> {
    let (name, node) = (entry.name.to_owned(), entry.value);
    let Some(arg) = function.c_args().find(|arg| arg.name == name) else {
        let remedy = match function.arg(&name) {
            Some(_) => "it has a `value`, so the launcher computes it".to_owned(),
            None => entry.remedy(function.c_args().map(|arg| &arg.name)),
        };
        return Err(entry
            .place
            .error(format!("`{}` takes no argument `{name}`", function.kernel), remedy));
    };
    let value = match (arg.ty, &node.data) {
        (Type::Scalar(scalar), _) if scalar.is_float() => Value::Float(node.float()?),
        (Type::Scalar(scalar), _) => read::integer_of_type(node, scalar)?,
        (Type::Bytes, _) => {
            let digits = node.text("the struct's bytes in hex")?.replace(' ', "");
            hex::decode(&digits)
                .map_err(|_| node.expected("two hex digits for each byte, in quotes"))?;
            Value::Text(digits)
        }
        (_, Data::List(axes)) if arg.shape.is_none() => {
            call.shapes.insert(name, axes.iter().map(Node::integer).collect::<Result<_>>()?);
            return Ok(());
        }
        _ if read::value(node, &Types::new()).is_ok_and(|value| value == Value::Null) => {
            Value::Null
        }
        _ => {
            let remedy = "write null, or a shape such as [4, 64] if the argument has none; `inputs` fills arrays";
            return Err(node
                .place
                .error(format!("a test cannot give the pointer `{name}` this value"), remedy));
        }
    };
    call.values.insert(name, value);
    Ok(())
}

fn check_complete(call: &TestCall, function: &Function, node: &Node) -> Result<()> {
    let not_given = || function.c_args().filter(|arg| !call.values.contains_key(&arg.name));
    if let Some(Arg { name, .. }) = not_given().find(|arg| matches!(arg.ty, Type::Scalar(_))) {
        return Err(node
            .place
            .error(format!("this test gives no value for `{name}`"), format!("add `{name}: …`")));
    }
    let scope = Scope { function, args: &call.values, constants: None, sm_count: None };
    for arg in not_given().filter(|arg| arg.ty.is_pointer()) {
        let name = &arg.name;
        if arg.shape.is_none() && !call.shapes.contains_key(name) && call.recorded.is_none() {
            let remedy =
                format!("give the argument a `shape`, or add `{name}: [rows, cols]` to the test");
            return Err(node.place.error(format!("this test cannot size `{name}`"), remedy));
        }
        for axis in arg.shape.iter().flatten() {
            let fault = match scope.eval(axis) {
                Ok(size) if size < 0 => format!("it comes to {size}"),
                Ok(_) | Err(EvalError::Unknown(_)) => continue,
                Err(error) => error.to_string(),
            };
            return Err(node.place.error(
                format!("`{axis}`, in the shape of `{name}`, is no size: {fault}"),
                "change the test's values",
            ));
        }
    }
    Ok(())
}
