//! What a launch function's documentation says, in any language.

use indexmap::IndexSet;

use super::kernel::built_for;
use crate::model::{Arg, Expr, Function, Role, Type, Variant};

/// More alternatives than this are of no use to a reader.
const MAX_LISTED: usize = 8;

/// A summary, then a line for each argument, then the conditions.
pub struct Description {
    pub summary: String,
    pub args: Vec<(String, String)>,
    pub conditions: Vec<String>,
}

pub fn describe(function: &Function) -> Description {
    let types = function.types.iter().map(|(name, ty)| format!(", {name} = {ty}"));
    let count = function.variants.len();
    let summary = format!(
        "The kernel {}{}: {count} variant{} for {}.",
        function.kernel,
        types.collect::<String>(),
        if count == 1 { "" } else { "s" },
        built_for(std::slice::from_ref(function))
    );
    let args = function.c_args().map(|arg| (arg.name.clone(), describe_arg(function, arg)));
    let computed = function.args.iter().filter_map(|arg| Some((&arg.name, arg.value.as_ref()?)));
    let mut conditions: Vec<String> =
        computed.map(|(name, value)| format!("Computes {name} = {value}.")).collect();
    conditions.extend(function.requires.iter().map(|expr| format!("Needs {expr}.")));
    let when = |variant: &Variant| {
        let when = variant.when.as_ref()?;
        Some(when.fold(&variant.constants).unwrap_or_else(|_| when.clone()).to_string())
    };
    if let Some(whens) = alternatives(function, when) {
        conditions.push(format!("Needs {}.", whens.join(", or ")));
    }
    Description { summary, args: args.collect(), conditions }
}

fn describe_arg(function: &Function, arg: &Arg) -> String {
    let mut parts = vec![match arg.ty {
        Type::Pointer { to, .. } => {
            let role = match arg.role {
                Role::In => "read",
                Role::InOut => "changed in place",
                Role::Out => "written",
                Role::Zeroed => "cleared, then written",
            };
            format!("{to}{}, {role}", arg.shape.as_deref().map_or_else(|| "*".into(), list))
        }
        Type::Scalar(scalar) => scalar.to_string(),
        Type::Bytes => {
            let size = function.struct_size(&arg.name).unwrap_or_default();
            format!("a struct of {size} bytes in host memory")
        }
    }];
    parts.extend(arg.strides.as_deref().map(|strides| format!("strides {}", list(strides))));
    parts.extend(arg.symbol.as_ref().map(|symbol| format!("in host memory, copied to {symbol}")));
    parts.extend(arg.descriptor.as_ref().map(|_| "passed as a tensor descriptor".into()));
    let aligned = function.variants.iter().filter(|v| v.aligned.contains(&arg.name)).count();
    let multiple = if arg.ty.is_pointer() { "aligned to 16 bytes" } else { "a multiple of 16" };
    if aligned == function.variants.len() {
        parts.push(format!("must be {multiple}"));
    } else if aligned > 0 {
        parts.push(format!("best {multiple}"));
    }
    let value = |variant: &Variant| Some(variant.specialized.get(&arg.name)?.to_string());
    if let Some(values) = alternatives(function, value) {
        parts.push(format!("must be {}", values.join(" or ")));
    } else if function.variants.iter().any(|variant| value(variant).is_some_and(|v| v == "null")) {
        parts.push("may be null".into());
    }
    parts.join("; ")
}

/// The different things that the variants ask for, unless one of them asks for nothing.
fn alternatives(
    function: &Function,
    asked: impl Fn(&Variant) -> Option<String>,
) -> Option<Vec<String>> {
    let all: IndexSet<String> = function.variants.iter().map(asked).collect::<Option<_>>()?;
    let more = all.len().checked_sub(MAX_LISTED).filter(|&more| more > 0);
    let more = more.map(|more| format!("one of {more} more"));
    Some(all.into_iter().take(MAX_LISTED).chain(more).collect())
}

fn list(exprs: &[Expr]) -> String {
    format!("[{}]", exprs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}
