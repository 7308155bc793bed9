//! Reads a kernel's `args` and `host_args`.

use anyhow::Result;

use super::read::{self, Types, Written};
use crate::diagnostic::Place;
use crate::model::{Arg, Expr, Role, Type, Value};
use crate::yaml::{Data, Entry, Fields, Node};

pub const KEYS: [&str; 8] =
    ["type", "shape", "strides", "role", "specialize", "value", "descriptor", "symbol"];
const MAX_ARGS: usize = 256;
const MAX_RANK: usize = 16;
const ROLES: [(&str, Role); 4] =
    [("in", Role::In), ("inout", Role::InOut), ("out", Role::Out), ("zeroed", Role::Zeroed)];

/// An argument as written. Its expressions have not been checked against other names.
pub struct ArgSpec {
    pub arg: Arg,
    pub place: Place,
    /// `None` stands for `any`, and comes last.
    pub specialize: Vec<Option<Value>>,
    /// Its shape and strides, which all variants share.
    pub layout: Vec<Written>,
    pub value: Option<Written>,
    pub descriptor: Vec<Written>,
    /// Whether the manifest gives `role`.
    pub has_explicit_role: bool,
}

impl ArgSpec {
    pub fn new(arg: Arg, place: &Place) -> Self {
        let value = arg.value.clone().map(|expr| Written { expr, place: place.clone() });
        Self {
            arg,
            place: place.clone(),
            specialize: Vec::new(),
            layout: Vec::new(),
            value,
            descriptor: Vec::new(),
            has_explicit_role: false,
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Written> {
        self.layout.iter().chain(&self.value).chain(&self.descriptor)
    }
}

pub fn read(kernel: &Fields, types: &Types) -> Result<Vec<ArgSpec>> {
    let mut specs: Vec<ArgSpec> = Vec::new();
    for (key, host) in [("args", false), ("host_args", true)] {
        let Some(node) = kernel.get(key) else { continue };
        for entry in node.entries("a map from each argument's name to its type")? {
            if specs.len() == MAX_ARGS {
                return Err(entry.place.error(
                    format!("a kernel may have {MAX_ARGS} arguments"),
                    "pass a struct as `bytes`",
                ));
            }
            if types.contains_key(entry.name)
                || specs.iter().any(|spec| spec.arg.name == entry.name)
            {
                let cause = format!("`{}` is already an argument or a type", entry.name);
                return Err(entry.place.error(cause, "remove or rename one of the two"));
            }
            specs.push(read_one(&entry, host, types)?);
        }
    }
    Ok(specs)
}

fn read_one(entry: &Entry, host: bool, types: &Types) -> Result<ArgSpec> {
    let name = read::variable(entry)?;
    let new = |node: &Node| {
        let ty = Type::parse_with(node.text("a type, such as i32 or const fp16*")?, |name| {
            read::scalar(name, &node.place, types)
        })?;
        anyhow::Ok(ArgSpec::new(Arg { host, ..Arg::new(name, ty) }, entry.place))
    };
    if entry.value.is_null() {
        return Err(entry.place.error(
            format!("`{name}` has no type"),
            format!("write `{name}: i32`, with a space after the colon"),
        ));
    }
    if !matches!(entry.value.data, Data::Map(_)) {
        return new(entry.value);
    }
    let fields = entry.value.fields("an argument", &KEYS)?;
    let mut spec = new(fields.require("type", "const fp16*")?)?;
    check_keys_apply(&spec.arg, &fields)?;

    let list = |key| fields.get(key).map(|node| axes(node, &fields)).transpose();
    let bare = |written: &Vec<Written>| {
        written.iter().map(|axis| axis.expr.clone()).collect::<Vec<Expr>>()
    };
    let (shape, strides, descriptor) = (list("shape")?, list("strides")?, list("descriptor")?);
    spec.arg.shape = shape.as_ref().map(bare);
    spec.arg.strides = strides.as_ref().map(bare);
    spec.arg.descriptor = descriptor.as_ref().map(bare);
    spec.layout = shape.into_iter().chain(strides).flatten().collect();
    spec.descriptor = descriptor.unwrap_or_default();

    spec.value = fields.get("value").map(read::expression).transpose()?;
    spec.arg.value = spec.value.as_ref().map(|value| value.expr.clone());
    if let Some(node) = fields.get("symbol") {
        spec.arg.symbol = Some(node.text("the name of a __constant__ variable")?.to_owned());
    }
    if let Some(node) = fields.get("role") {
        spec.arg.role = role(node, &spec.arg)?;
        spec.has_explicit_role = true;
    }
    if let Some(node) = fields.get_nullable("specialize") {
        spec.specialize = specializations(node, spec.arg.ty)?;
    }
    Ok(spec)
}

fn check_keys_apply(arg: &Arg, fields: &Fields) -> Result<()> {
    let (pointer, shaped) = (arg.ty.is_pointer(), fields.get("shape").is_some());
    let rules = [
        ("shape", pointer, "a pointer"),
        ("role", pointer, "a pointer"),
        (
            "strides",
            shaped && fields.get("symbol").is_none(),
            "a pointer with a `shape` and no `symbol`",
        ),
        ("descriptor", shaped && !arg.host, "a pointer in `args` with a `shape`"),
        ("symbol", shaped && arg.host, "a pointer in `host_args` with a `shape`"),
        ("value", arg.ty.is_integer_valued() && !pointer, "an integer or a bool"),
        ("specialize", arg.ty.is_integer_valued(), "an integer, a bool or a pointer"),
    ];
    for (key, applies, subject) in rules {
        if let Some(entry) = fields.entry(key).filter(|_| !applies) {
            let cause = format!("`{key}` does not apply to `{}: {}`", arg.name, arg.ty);
            return Err(entry.place.error(cause, format!("it is for {subject}")));
        }
    }
    Ok(())
}

/// A list with one expression for each axis of the argument's shape.
fn axes(node: &Node, fields: &Fields) -> Result<Vec<Written>> {
    let written = read::expressions(node)?;
    let rank = fields
        .get("shape")
        .map_or(Ok(0), |shape| read::expressions(shape).map(|axes| axes.len()))?;
    if rank > MAX_RANK {
        return Err(node
            .place
            .error(format!("a shape may have {MAX_RANK} axes"), "merge adjacent axes"));
    }
    if written.len() != rank {
        let cause = format!("this has {} entries, and the shape has {rank}", written.len());
        return Err(node.place.error(cause, "give one for each axis"));
    }
    Ok(written)
}

fn role(node: &Node, arg: &Arg) -> Result<Role> {
    let role = read::choice(node, "role", &ROLES)?;
    if role != Role::In && matches!(arg.ty, Type::Pointer { constant: true, .. }) {
        return Err(node.place.error(
            format!("`{}` is const, so the kernel cannot write it", arg.name),
            "remove `const` or `role`",
        ));
    }
    if role == Role::Zeroed && arg.shape.is_none() {
        return Err(node.place.error(
            format!("the launcher cannot clear `{}` without its size", arg.name),
            "add a `shape`",
        ));
    }
    Ok(role)
}

fn specializations(node: &Node, ty: Type) -> Result<Vec<Option<Value>>> {
    let mut values = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for item in node.items() {
        let value = match (&item.data, ty) {
            (Data::Text(text), _) if text.eq_ignore_ascii_case("any") => None,
            (_, Type::Scalar(scalar)) => Some(read::integer_of_type(item, scalar)?),
            _ if read::value(item, &Types::new())? == Value::Null => Some(Value::Null),
            _ => {
                return Err(item
                    .place
                    .error("a pointer can only be specialized to null", "write `[null, any]`"));
            }
        };
        if value.as_ref().is_some_and(|value| value.as_integer().is_none()) {
            return Err(item
                .place
                .error("expressions cannot hold this value", "specialize values below 2^63"));
        }
        if seen.insert(value.as_ref().and_then(Value::as_integer)) {
            values.push(value);
        }
    }
    values.sort_by_key(Option::is_none);
    Ok(values)
}
