//! PyTorch's schemas, and the shape functions for its fake tensors.

use super::model::{Kind, Operator, Param};
use super::spell::{self, python_name};
use crate::model::Expr;
use crate::model::expr::{Binary, Unary};

/// Without the operator's name. One that has no array to place it takes an empty one, first.
pub fn schema(operator: &Operator) -> String {
    let argument = |(number, (param, default)): (usize, (&Param, bool))| {
        let ty = match param.kind {
            Kind::Input => "Tensor".into(),
            Kind::InPlace => format!("Tensor(a{number}!)"),
            Kind::Real => "float".into(),
            Kind::Flag => "bool".into(),
            Kind::Type => "ScalarType".into(),
            _ => String::from("SymInt"),
        };
        let optional = if param.optional { "?" } else { "" };
        let default = if default { "=None" } else { "" };
        format!("{ty}{optional} {}{default}", python_name(&param.name))
    };
    let device = operator.placer().is_none().then(|| "Tensor device".to_owned());
    let arguments: Vec<_> =
        device.into_iter().chain(spell::given(operator).enumerate().map(argument)).collect();
    let results = match outputs(operator).count() {
        1 => "Tensor".into(),
        count => format!("({})", vec!["Tensor"; count].join(", ")),
    };
    format!("({}) -> {results}", arguments.join(", "))
}

fn outputs<'a>(operator: &'a Operator) -> impl Iterator<Item = &'a Param> {
    operator.params.iter().filter(|param| param.kind == Kind::Output)
}

/// The statements of a function that makes empty outputs. Sizes may be symbolic there.
pub fn fake(operator: &Operator) -> Vec<String> {
    let name_at = |index: usize| python_name(&operator.params[index].name);
    let mut lines = Vec::new();
    for param in operator.params.iter().filter(|p| p.is_required_array() && p.axes.is_some()) {
        let (name, rank) = (&param.name, param.axes().len());
        let call = format!("\"{}\", \"{name}\", {}", operator.name, python_name(name));
        lines.push(format!("_kiln.check_rank({call}, {rank})"));
    }
    for param in operator.params.iter().filter(|param| param.kind == Kind::Size) {
        let assign = |(array, axis)| {
            format!("{} = {}.shape[{axis}]", python_name(&param.name), name_at(array))
        };
        lines.extend(operator.size_source(&param.name).map(assign));
    }
    for (name, dense) in &operator.dense_strides {
        if kind_of(operator, name) == Some(Kind::OutputStride) {
            lines.push(format!("{} = {}", python_name(name), python(operator, dense)));
        }
    }
    let placer = operator.placer().map_or("device".into(), |param| python_name(&param.name));
    let empty = |output: &Param| {
        let dtype = match operator.type_source(output) {
            Some(index) if operator.params[index].kind == Kind::Type => name_at(index),
            Some(index) => format!("{}.dtype", name_at(index)),
            None => format!("_kiln.torch.{}", spell::type_name(output.types[0])),
        };
        let (shape, strides): (Vec<_>, Vec<_>) = (output.axes().iter())
            .map(|axis| (python(operator, &axis.size), python(operator, &axis.stride)))
            .unzip();
        let (shape, strides) = (shape.join(", "), strides.join(", "));
        format!("{placer}.new_empty_strided([{shape}], [{strides}], dtype={dtype})")
    };
    let results: Vec<String> = outputs(operator).map(empty).collect();
    lines.push(format!("return {}", results.join(", ")).trim_end().into());
    lines
}

fn kind_of(operator: &Operator, name: &str) -> Option<Kind> {
    operator.position(name).map(|index| operator.params[index].kind)
}

fn python(operator: &Operator, expr: &Expr) -> String {
    let whole = |expr| python(operator, expr);
    let part = |expr: &Expr| {
        let text = python(operator, expr);
        if expr.operands().is_empty() { text } else { format!("({text})") }
    };
    match expr {
        Expr::Int(value) => value.to_string(),
        Expr::Null => "0".into(),
        Expr::Name(name) => match kind_of(operator, name) {
            Some(Kind::Null) => "0".into(),
            Some(Kind::Output) => "1".into(),
            Some(Kind::Input | Kind::InPlace) => {
                format!("(0 if {} is None else 1)", python_name(name))
            }
            Some(Kind::Flag) => format!("(1 if {} else 0)", python_name(name)),
            _ => python_name(name),
        },
        Expr::Unary(Unary::Negate, operand) => format!("-{}", part(operand)),
        Expr::Unary(Unary::Not, operand) => format!("0 if {} else 1", part(operand)),
        Expr::Unary(Unary::NextPow2, operand) => format!("_kiln.next_pow2({})", whole(operand)),
        Expr::Binary(operation, operands) => {
            let ([left, right], sign) = (operands.each_ref().map(part), operation.spelling());
            match operation {
                Binary::Divide => format!("{left} // {right}"),
                Binary::CeilDivide | Binary::Min | Binary::Max => {
                    format!("_kiln.{sign}({}, {})", whole(&operands[0]), whole(&operands[1]))
                }
                Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Remainder => {
                    format!("{left} {sign} {right}")
                }
                _ => format!("1 if {left} {sign} {right} else 0"),
            }
        }
        Expr::If(operands) => {
            let [condition, then, otherwise] = operands.each_ref().map(part);
            format!("{then} if {condition} else {otherwise}")
        }
    }
}
