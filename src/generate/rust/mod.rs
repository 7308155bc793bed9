//! Writes Rust bindings to a library's C functions.

use anyhow::Result;
use serde::Serialize;

use super::c::{Description, check_names, describe};
use super::render;
use crate::bundle::Index;
use crate::files::Tree;
use crate::model::{Function, Scalar, Type};

/// Keywords of every edition, names that a parameter cannot shadow, and our own parameters.
const RESERVED: &str = "\
    abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return \
    self Self static struct super trait true try type typeof unsafe unsized use virtual where \
    while yield Err None Ok Some queue workspace_size";

#[derive(Serialize)]
struct Binding<'a> {
    c_name: &'a str,
    launch: String,
    workspace: String,
    /// Each one's name and type.
    params: Vec<(String, String)>,
    docs: Vec<String>,
}

/// `NAME.rs`, which serves as a module's file or for `include!`.
pub fn generate(index: &Index) -> Result<Tree> {
    check_names(index, &[])?;
    let functions: Vec<Binding> = index.functions.iter().map(binding).collect();
    let context = serde_json::json!({ "name": index.name, "functions": functions });
    let mut tree = Tree::default();
    tree.add(format!("{}.rs", index.name), render(include_str!("bindings.rs.j2"), &[], &context)?);
    Ok(tree)
}

fn binding(function: &Function) -> Binding<'_> {
    let Description { summary, args, conditions } = describe(function);
    let args = args.iter().map(|(name, what)| format!("- `{}`: `{what}`", rust_name(name)));
    let items = args.chain(conditions.iter().map(|condition| format!("- `{condition}`")));
    let docs = [summary, String::new()].into_iter().chain(items);
    Binding {
        c_name: &function.name,
        launch: rust_name(&function.name),
        workspace: rust_name(&format!("{}_workspace", function.name)),
        params: function.c_args().map(|arg| (rust_name(&arg.name), rust_type(arg.ty))).collect(),
        docs: docs.map(|line| line.replace(char::is_control, " ")).collect(),
    }
}

/// Adds `_` where Rust claims the name. Different names stay different.
fn rust_name(name: &str) -> String {
    let stem = name.trim_end_matches('_');
    let claimed = stem.is_empty() || RESERVED.split(' ').any(|word| word == stem);
    if claimed { format!("{name}_") } else { name.into() }
}

fn rust_type(ty: Type) -> String {
    let native = |scalar: Scalar| match scalar {
        Scalar::Fp32 => Some("f32"),
        Scalar::Fp64 => Some("f64"),
        _ => (!scalar.is_float()).then(|| scalar.name()),
    };
    let pointer = |constant: bool, to: Option<&str>| {
        format!("*{} {}", if constant { "const" } else { "mut" }, to.unwrap_or("std::ffi::c_void"))
    };
    match ty {
        Type::Scalar(Scalar::Fp16 | Scalar::Bf16) => "f32".into(),
        Type::Scalar(scalar) => native(scalar).unwrap_or("u8").into(),
        Type::Pointer { to, constant } => pointer(constant, native(to)),
        Type::Bytes => pointer(true, None),
    }
}
