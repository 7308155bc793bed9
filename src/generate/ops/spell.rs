//! How operators are named and described in Python.

use super::Framework;
use super::model::{Kind, Operator, Param};
use crate::model::Scalar;

/// The keywords of Python and of PyTorch's schemas, and names that the packages use.
const RESERVED: &str = "\
    False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while \
    with yield Ellipsis NoneType device getattr name stream";

/// A name with `_` added if it is reserved or private. Different names stay different.
pub fn python_name(name: &str) -> String {
    let stem = name.trim_end_matches('_');
    let claimed = name.starts_with('_') || RESERVED.split(' ').any(|word| word == stem);
    if claimed { format!("{name}_") } else { name.into() }
}

/// As NumPy and all three frameworks call it.
pub fn type_name(ty: Scalar) -> String {
    match ty {
        Scalar::Bool => "bool".into(),
        Scalar::Fp8E4Nv => "float8_e4m3fn".into(),
        Scalar::Fp8E5 => "float8_e5m2".into(),
        Scalar::Bf16 => "bfloat16".into(),
        _ if ty.is_float() => format!("float{}", 8 * ty.size()),
        _ if ty.name().starts_with('u') => format!("uint{}", 8 * ty.size()),
        _ => format!("int{}", 8 * ty.size()),
    }
}

/// The caller's arguments. The flag is set on optional ones that no required one follows.
pub fn given<'a>(operator: &'a Operator) -> impl Iterator<Item = (&'a Param, bool)> {
    let given: Vec<&Param> = operator.params.iter().filter(|p| p.kind.is_given()).collect();
    let required = given.iter().rposition(|param| !param.optional).map_or(0, |last| last + 1);
    given.into_iter().enumerate().map(move |(index, param)| (param, index >= required))
}

pub fn parameters(operator: &Operator) -> String {
    let spell = |(param, default): (&Param, bool)| {
        python_name(&param.name) + if default { "=None" } else { "" }
    };
    given(operator).map(spell).collect::<Vec<_>>().join(", ")
}

pub fn shape(param: &Param) -> Option<String> {
    let sizes: Vec<_> = param.axes.as_ref()?.iter().map(|axis| axis.size.to_string()).collect();
    Some(format!("({})", sizes.join(", ")))
}

/// A line for each argument and each result.
pub fn doc(operator: &Operator, framework: Framework) -> Vec<String> {
    let line = |param: &Param| {
        let mut types: Vec<String> = param.types.iter().map(|ty| type_name(*ty)).collect();
        types.sort();
        types.dedup();
        let (name, types) = (python_name(&param.name), types.join(" | "));
        let array = format!("{types} array {}", shape(param).unwrap_or("of any shape".into()));
        let what = match param.kind {
            _ if param.raw => "the bytes of a struct".into(),
            Kind::Input if param.host => format!("{array}, on the host"),
            Kind::Input => array,
            Kind::InPlace if framework.writes_in_place() => format!("{array}, written in place"),
            Kind::InPlace => format!("{array}, returned changed"),
            Kind::Output => format!("returned, {array}"),
            Kind::Type => format!("a dtype, {types}"),
            _ => types,
        };
        format!("{name}: {what}{}", if param.optional { ", or None" } else { "" })
    };
    let outputs = operator.params.iter().filter(|param| param.kind == Kind::Output);
    given(operator).map(|(param, _)| param).chain(outputs).map(line).collect()
}
