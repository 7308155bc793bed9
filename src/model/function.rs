//! One typed launch function: a kernel with its type variables filled in.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::expr::{EvalError, SM_COUNT};
use super::{Backend, Expr, ParamSource, Scalar, Type, Values, Variant};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// The C name without the library's prefix, such as `softmax_fp16`.
    pub name: String,
    /// The manifest's key, such as `softmax`.
    pub kernel: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub types: IndexMap<String, Scalar>,
    /// The kernel's arguments, then the host's.
    pub args: Vec<Arg>,
    /// Conditions on the arguments that every call must meet, whichever variant it takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Expr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tune_by: Vec<Expr>,
    /// In the order of preference within each target.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arg {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    /// From `host_args`: the kernel has no such parameter.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host: bool,
    pub role: Role,
    /// In elements. Like `strides`, `requires` and `tune_by`, it names no variant's constants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<Expr>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strides: Option<Vec<Expr>>,
    /// Computes the argument, which the C function then does not take. It may name constants and
    /// other computed arguments, without cycles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Expr>,
    /// The block shape, if the pointer reaches the kernel as a tensor descriptor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub descriptor: Option<Vec<Expr>>,
    /// The `__constant__` symbol that this host pointer's `shape` elements are copied to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A scalar, a struct or a `const` pointer.
    In,
    InOut,
    Out,
    /// As `Out`, and the launcher clears it first.
    Zeroed,
}

impl Arg {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let writable = matches!(ty, Type::Pointer { constant: false, .. });
        Self {
            name: name.into(),
            ty,
            host: false,
            role: if writable { Role::InOut } else { Role::In },
            shape: None,
            strides: None,
            value: None,
            descriptor: None,
            symbol: None,
        }
    }

    /// The strides as written, or else those of a contiguous row-major array.
    pub fn strides_or_contiguous(&self) -> Option<Vec<Expr>> {
        let shape = self.shape.as_ref()?;
        let contiguous = || (1..=shape.len()).map(|axis| Expr::product(&shape[axis..])).collect();
        Some(self.strides.clone().unwrap_or_else(contiguous))
    }
}

impl Function {
    pub fn arg(&self, name: &str) -> Option<&Arg> {
        self.args.iter().find(|arg| arg.name == name)
    }

    /// The C function's parameters after the queue.
    pub fn c_args(&self) -> impl Iterator<Item = &Arg> {
        self.args.iter().filter(|arg| arg.value.is_none())
    }

    /// The arguments that the kernel's source declares.
    pub fn kernel_args(&self) -> impl Iterator<Item = &Arg> {
        self.args.iter().filter(|arg| !arg.host)
    }

    /// Its own expressions and its arguments', each with its manifest key.
    pub fn expressions(&self) -> impl Iterator<Item = (&str, &Expr)> {
        let of_args = self.args.iter().flat_map(|arg| {
            [
                ("shape", arg.shape.as_deref().unwrap_or_default()),
                ("strides", arg.strides.as_deref().unwrap_or_default()),
                ("descriptor", arg.descriptor.as_deref().unwrap_or_default()),
                ("value", arg.value.as_slice()),
            ]
        });
        let lists = of_args.chain([("requires", &self.requires[..]), ("tune_by", &self.tune_by)]);
        lists.flat_map(|(key, list)| list.iter().map(move |expr| (key, expr)))
    }

    pub fn backends(&self) -> Vec<Backend> {
        let built =
            |backend: &Backend| self.variants.iter().any(|v| v.target.backend() == *backend);
        Backend::ALL.into_iter().filter(built).collect()
    }

    /// The size of a `bytes` argument, on which all variants agree.
    pub fn struct_size(&self, arg: &str) -> Option<u32> {
        let mut params = self.variants.iter().flat_map(|variant| &variant.params);
        params
            .find(|param| matches!(&param.source, ParamSource::Arg(name) if name == arg))
            .map(|param| param.size)
    }

    /// The computed arguments, each after those that it names; or else one that is in a cycle.
    pub fn computed_args_in_order(&self) -> Result<Vec<&Arg>, &Arg> {
        let mut pending: Vec<&Arg> = self.args.iter().filter(|arg| arg.value.is_some()).collect();
        let mut ordered = Vec::new();
        while let Some(&first) = pending.first() {
            let is_pending = |name: &str| pending.iter().any(|arg| arg.name == name);
            let is_ready = |arg: &&Arg| !arg.value.iter().flat_map(Expr::names).any(is_pending);
            let ready = pending.iter().position(is_ready).ok_or(first)?;
            ordered.push(pending.remove(ready));
        }
        Ok(ordered)
    }

    /// `expr` with every computed argument replaced by its own expression.
    pub fn inline(&self, expr: &Expr) -> Expr {
        expr.substitute(&|name| Some(self.inline(self.arg(name)?.value.as_ref()?)))
    }
}

/// The values that expressions see during one call.
pub struct Scope<'a> {
    pub function: &'a Function,
    pub args: &'a Values,
    pub constants: Option<&'a Values>,
    pub sm_count: Option<i64>,
}

impl Scope<'_> {
    pub fn eval(&self, expr: &Expr) -> Result<i64, EvalError> {
        expr.eval(&|name| {
            if let Some(value) = self.function.arg(name).and_then(|arg| arg.value.as_ref()) {
                return self.eval(value);
            }
            let known = self.args.get(name).or_else(|| self.constants?.get(name));
            let value = if name == SM_COUNT {
                self.sm_count
            } else {
                known.and_then(|value| value.as_integer())
            };
            value.ok_or_else(|| EvalError::Unknown(name.to_owned()))
        })
    }
}
