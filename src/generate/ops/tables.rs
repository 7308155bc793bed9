//! An operator as the templates see it: the rows of its C tables, and its names in Python.

use indexmap::IndexSet;
use serde::Serialize;

use super::model::{Kind, Operator, Param};
use super::{Framework, layout, spell, tensorflow, torch};
use crate::generate::c::{c_comment, c_expression, c_string, c_type};
use crate::model::{Expr, Function, ParamSource, Type};

#[derive(Serialize)]
pub struct OpRow<'a> {
    name: &'a str,
    alias: String,
    /// A C string.
    signature: String,
    /// The Python function's parameters, and its docstring.
    parameters: String,
    doc: Vec<String>,
    /// No array says where it runs.
    placeless: bool,
    hidden_effects: Option<String>,
    backends: Vec<String>,
    params: Vec<ParamRow<'a>>,
    functions: Vec<FunctionRow<'a>>,
    strides: Vec<(i64, usize)>,
    formulas: Vec<Formula>,
    fake: Vec<String>,
}

#[derive(Serialize)]
struct ParamRow<'a> {
    name: &'a str,
    alias: String,
    python: String,
    kind: Kind,
    given: bool,
    optional: bool,
    host: bool,
    raw: bool,
    zeroed: bool,
    opaque_layout: bool,
    free_integer: bool,
    type_from: i64,
    shape: Option<String>,
    axes: Vec<AxisRow>,
    /// The axes in memory order, if that is not their own.
    order: Option<Vec<usize>>,
}

#[derive(Serialize)]
struct AxisRow {
    size: usize,
    stride: usize,
    size_param: i64,
    stride_param: i64,
    stored: i64,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    types: Vec<String>,
    arguments: Vec<String>,
    scratch: bool,
}

#[derive(Serialize)]
struct Formula {
    c: String,
    text: Option<String>,
}

pub fn op_row<'a>(library: &str, operator: &'a Operator, framework: Framework) -> OpRow<'a> {
    let mut formulas = IndexSet::new();
    let params = (0..operator.params.len())
        .map(|index| param_row(operator, index, framework, &mut formulas))
        .collect();
    let strides = (operator.dense_strides.iter())
        .map(|(name, dense)| (or_unknown(operator.position(name)), formulas.insert_full(dense).0))
        .collect();
    let formula = |expr: &&Expr| Formula {
        c: c_expression(expr, &|name| c_value(operator, name)),
        text: expr.as_int().is_none().then(|| c_comment(&expr.to_string())),
    };
    let alias = spell::python_name(operator.name);
    let (parameters, doc) = (spell::parameters(operator), spell::doc(operator, framework));
    let signature = match framework {
        Framework::Torch => torch::schema(operator),
        Framework::Tensorflow => tensorflow::op_name(library, operator.name),
        Framework::Jax => String::new(),
        Framework::Python => {
            let comma = if parameters.is_empty() { "" } else { ", " };
            format!("{alias}({parameters}{comma}*, stream=None)\n--\n\n{}", doc.join("\n"))
        }
    };
    let backends: IndexSet<_> = operator.functions.iter().flat_map(Function::backends).collect();
    OpRow {
        name: operator.name,
        alias,
        signature: c_string(&signature),
        parameters,
        doc,
        placeless: operator.placer().is_none(),
        hidden_effects: operator.describe_hidden_effects(),
        backends: backends.iter().map(ToString::to_string).collect(),
        params,
        functions: (0..operator.functions.len()).map(|i| function_row(operator, i)).collect(),
        strides,
        formulas: formulas.iter().map(formula).collect(),
        fake: if framework == Framework::Torch { torch::fake(operator) } else { Vec::new() },
    }
}

fn param_row<'a>(
    operator: &'a Operator,
    index: usize,
    framework: Framework,
    formulas: &mut IndexSet<&'a Expr>,
) -> ParamRow<'a> {
    let param = &operator.params[index];
    let read_off = |expr: &Expr, kind: Kind| {
        let named = expr.as_name().and_then(|name| operator.position(name));
        named.filter(|&named| operator.params[named].kind == kind)
    };
    let order = layout::axis_order(operator, param);
    let axes = param.axes().iter().enumerate().map(|(number, axis)| AxisRow {
        size: formulas.insert_full(&axis.size).0,
        stride: formulas.insert_full(&axis.stride).0,
        size_param: or_unknown(read_off(&axis.size, Kind::Size).filter(|_| !param.optional)),
        stride_param: or_unknown(read_off(&axis.stride, Kind::Stride)),
        stored: or_unknown(order.iter().position(|&stored| stored == number)),
    });
    let python = spell::python_name(&param.name);
    ParamRow {
        name: &param.name,
        alias: match framework {
            Framework::Tensorflow => tensorflow::arg_name(operator, index),
            _ => python.clone(),
        },
        python,
        kind: param.kind,
        given: param.kind.is_given(),
        optional: param.optional,
        host: param.host,
        raw: param.raw,
        zeroed: param.zeroed,
        opaque_layout: operator.has_opaque_layout(param),
        free_integer: operator.is_free_integer(param),
        type_from: or_unknown(operator.type_source(param).filter(|_| param.fixed_type().is_none())),
        shape: spell::shape(param),
        axes: axes.collect(),
        order: (!order.is_sorted()).then_some(order),
    }
}

fn function_row<'a>(operator: &Operator<'a>, number: usize) -> FunctionRow<'a> {
    let function = &operator.functions[number];
    let type_of = |param: &Param| match function.struct_size(&param.name).filter(|_| param.raw) {
        Some(size) => size.to_string(),
        None => format!("KILN_{}", param.types[number].name().to_uppercase()),
    };
    let arguments = function.c_args().enumerate().map(|(index, arg)| match arg.ty {
        Type::Scalar(ty) => {
            let field = if ty.is_float() && ty.size() > 1 { "real" } else { "integer" };
            format!("({})a[{index}].{field}", c_type(arg.ty))
        }
        _ => format!("a[{index}].data"),
    });
    let mut params = function.variants.iter().flat_map(|variant| &variant.params);
    FunctionRow {
        name: &function.name,
        types: operator.params.iter().map(type_of).collect(),
        arguments: arguments.collect(),
        scratch: params.any(|param| matches!(param.source, ParamSource::Scratch { .. })),
    }
}

/// In a shape, a pointer tells only whether it is null.
fn c_value(operator: &Operator, name: &str) -> String {
    let index = operator.position(name).unwrap_or_default();
    match operator.params[index].kind {
        Kind::Null => "0".into(),
        Kind::Output => "1".into(),
        Kind::Input | Kind::InPlace => format!("(int64_t)call->args[{index}].known"),
        _ => format!("kiln_known(call, {index})"),
    }
}

fn or_unknown(index: Option<usize>) -> i64 {
    index.and_then(|index| index.try_into().ok()).unwrap_or(-1)
}
