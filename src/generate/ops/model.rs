//! One operator for each kernel: what its caller gives, what is read off arrays, what it returns.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Serialize;

use super::layout;
use crate::bundle::Kernel;
use crate::model::expr::{Binary, SM_COUNT};
use crate::model::{Arg, Expr, Function, Role, Scalar, Type, Value, Variant};

/// As `KILN_MAX_PARAMS` and `KILN_MAX_RANK` in `kiln-ops.h`.
const MAX_PARAMS: usize = 256;
const MAX_RANK: usize = 16;
const POINTER_SIZE: u32 = 8;

pub struct Operator<'a> {
    pub name: &'a str,
    pub functions: &'a [Function],
    /// The C function's arguments, then the type variables that no array decides.
    pub params: Vec<Param>,
    /// Each stride argument's value where no array gives it. Later ones may name earlier ones.
    pub dense_strides: IndexMap<String, Expr>,
}

pub struct Param {
    pub name: String,
    pub kind: Kind,
    /// An array that may be `None`.
    pub optional: bool,
    /// An array in host memory, whatever the device.
    pub host: bool,
    /// A struct, given as its bytes.
    pub raw: bool,
    /// An array that the launcher clears before the kernel runs.
    pub zeroed: bool,
    /// Only for arrays with a `shape`.
    pub axes: Option<Vec<Axis>>,
    /// Its type, or its elements', in each function.
    pub types: Vec<Scalar>,
}

pub struct Axis {
    pub size: Expr,
    pub stride: Expr,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Input,
    InPlace,
    /// Allocated and returned.
    Output,
    Integer,
    Real,
    Flag,
    /// A type variable.
    Type,
    /// Read off a shape.
    Size,
    /// Read off an array's strides.
    Stride,
    /// A stride of an output. It follows from shapes alone, so that tracing can predict it.
    OutputStride,
    /// A pointer that is null in every variant.
    Null,
}

impl Kind {
    pub fn is_given_array(self) -> bool {
        matches!(self, Self::Input | Self::InPlace)
    }

    pub fn is_given(self) -> bool {
        self.is_given_array()
            || matches!(self, Self::Integer | Self::Real | Self::Flag | Self::Type)
    }
}

impl Param {
    pub fn axes(&self) -> &[Axis] {
        self.axes.as_deref().unwrap_or_default()
    }

    pub fn is_required_array(&self) -> bool {
        self.kind.is_given_array() && !self.optional && !self.raw
    }

    /// The type that it has in every function.
    pub fn fixed_type(&self) -> Option<Scalar> {
        self.types.iter().all(|ty| *ty == self.types[0]).then_some(self.types[0])
    }
}

impl<'a> Operator<'a> {
    /// Unless it `allocates`, the caller gives the outputs too.
    pub fn new(kernel: Kernel<'a>, allocates: bool) -> Result<Self> {
        let (name, functions) = (kernel.name, kernel.functions);
        let first = &functions[0];
        ensure!(
            functions.iter().all(|function| outline(function).eq(outline(first))),
            "the functions of `{name}` differ in more than their types; compile the bundle again"
        );
        let params = first.c_args().map(|arg| param(functions, arg, allocates)).collect();
        let mut operator = Self { name, functions, params, dense_strides: IndexMap::new() };
        operator.add_type_params();
        operator.check()?;
        operator.find_sizes_and_strides();
        Ok(operator)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.params.iter().position(|param| param.name == name)
    }

    /// The array whose device it runs on.
    pub fn placer(&self) -> Option<&Param> {
        self.params.iter().find(|param| param.is_required_array() && !param.host)
    }

    /// The given array or type variable that always has the type of `output`.
    pub fn type_source(&self, output: &Param) -> Option<usize> {
        let decides = |param: &Param| param.is_required_array() || param.kind == Kind::Type;
        self.params.iter().position(|param| decides(param) && param.types == output.types)
    }

    /// The first required array, and its axis, whose size is exactly `name`.
    pub fn size_source(&self, name: &str) -> Option<(usize, usize)> {
        let mut arrays = self.params.iter().enumerate().filter(|(_, p)| p.is_required_array());
        arrays.find_map(|(index, param)| {
            Some((index, param.axes().iter().position(|axis| axis.size.as_name() == Some(name))?))
        })
    }

    /// Why the kernel may access memory that no array argument declares, if it may. A compiler
    /// must not drop, merge or reorder such a call.
    pub fn describe_hidden_effects(&self) -> Option<String> {
        let can_hold_pointer = |param: &&Param| {
            let mut sizes = self.functions.iter().map(|f| f.struct_size(&param.name));
            param.raw && sizes.any(|size| size.is_none_or(|size| size >= POINTER_SIZE))
        };
        if let Some(param) = self.params.iter().find(can_hold_pointer) {
            return Some(format!("`{}` is a struct, which may hold pointers", param.name));
        }
        let writes = self.params.iter().any(|p| matches!(p.kind, Kind::InPlace | Kind::Output));
        (!writes).then(|| "it has no output and no in-place argument".into())
    }

    /// Whether `array` has no `shape`, and another argument could carry its strides. A copy with
    /// other strides would then be read with the old ones.
    pub fn has_opaque_layout(&self, array: &Param) -> bool {
        let can_carry_strides = |param: &Param| match param.kind {
            Kind::Integer | Kind::Stride | Kind::OutputStride => true,
            Kind::Input => {
                param.raw || param.types.iter().any(|ty| !ty.is_float() && ty.size() >= 4)
            }
            _ => false,
        };
        array.kind.is_given_array()
            && !array.raw
            && array.axes.is_none()
            && self.params.iter().any(|other| other.name != array.name && can_carry_strides(other))
    }

    /// Whether `param` is an integer from the caller that no `shape` or `strides` uses.
    pub fn is_free_integer(&self, param: &Param) -> bool {
        let axes = self.params.iter().flat_map(Param::axes);
        let mut used = axes.flat_map(|axis| [&axis.size, &axis.stride]).flat_map(Expr::names);
        param.kind == Kind::Integer && !used.any(|name| name == param.name)
    }

    fn add_type_params(&mut self) {
        for variable in self.functions[0].types.keys() {
            let types = self.functions.iter().map(|function| function.types[variable]).collect();
            let param = plain(variable, Kind::Type, types);
            let carried_by = |kind: fn(Kind) -> bool| {
                self.params.iter().any(|other| kind(other.kind) && other.types == param.types)
            };
            // When an optional array is left out, its type matters only if an output shares it.
            let decided = param.fixed_type().is_some()
                || self.type_source(&param).is_some()
                || (carried_by(Kind::is_given_array) && !carried_by(|kind| kind == Kind::Output));
            if !decided {
                self.params.push(param);
            }
        }
    }

    fn check(&self) -> Result<()> {
        let (kernel, leave_out) = (self.name, "or leave the kernel out with --kernel");
        ensure!(
            self.params.len() <= MAX_PARAMS,
            "`{kernel}` has more than the {MAX_PARAMS} arguments that an operator can take; \
             split it, {leave_out}"
        );
        for param in &self.params {
            let name = &param.name;
            ensure!(
                param.axes().len() <= MAX_RANK,
                "`{name}` of `{kernel}` has more than the {MAX_RANK} axes that an operator can \
                 take; fold some, {leave_out}"
            );
            ensure!(
                param.kind != Kind::Output
                    || param.fixed_type().is_some()
                    || self.type_source(param).is_some(),
                "nothing decides the type of `{name}` of `{kernel}`; compile the bundle again"
            );
            let exprs = param.axes().iter().flat_map(|axis| [&axis.size, &axis.stride]);
            for used in exprs.flat_map(Expr::names) {
                ensure!(
                    used != SM_COUNT && self.position(used).is_some(),
                    "the shape of `{name}` of `{kernel}` depends on `{used}`, which an operator \
                     cannot know before the launch; make it an argument, {leave_out}"
                );
            }
        }
        Ok(())
    }

    fn find_sizes_and_strides(&mut self) {
        for index in 0..self.params.len() {
            let name = self.params[index].name.as_str();
            let axes = || self.params.iter().flat_map(Param::axes);
            let is_stride = || {
                axes().any(|axis| axis.stride.as_name() == Some(name))
                    && !axes().any(|axis| axis.size.names().contains(&name))
            };
            self.params[index].kind = match self.params[index].kind {
                Kind::Integer if self.size_source(name).is_some() => Kind::Size,
                Kind::Integer if is_stride() => Kind::Stride,
                kind => kind,
            };
        }
        self.dense_strides = layout::dense_strides(self);

        let outputs = self.params.iter().filter(|param| param.kind == Kind::Output);
        let strides = outputs.flat_map(Param::axes).flat_map(|axis| axis.stride.names());
        let mut pinned: Vec<String> = strides.map(String::from).collect();
        for (name, dense) in self.dense_strides.iter().rev() {
            if pinned.contains(name) {
                pinned.extend(dense.names().into_iter().map(String::from));
            }
        }
        for param in &mut self.params {
            if param.kind == Kind::Stride && pinned.contains(&param.name) {
                param.kind = Kind::OutputStride;
            }
        }
    }
}

/// What the functions of one kernel have in common.
fn outline(function: &Function) -> impl Iterator<Item = impl PartialEq> {
    let args = function.c_args().map(|arg| {
        let class = std::mem::discriminant(&arg.ty);
        (&arg.name, Some((class, arg.role, &arg.shape, &arg.strides)))
    });
    args.chain(function.types.keys().map(|name| (name, None)))
}

fn plain(name: &str, kind: Kind, types: Vec<Scalar>) -> Param {
    Param {
        name: name.into(),
        kind,
        optional: false,
        host: false,
        raw: false,
        zeroed: false,
        axes: None,
        types,
    }
}

fn param(functions: &[Function], arg: &Arg, allocates: bool) -> Param {
    let name = arg.name.as_str();
    let element = |arg: &Arg| match arg.ty {
        Type::Scalar(ty) | Type::Pointer { to: ty, .. } => ty,
        Type::Bytes => Scalar::U8,
    };
    let types: Vec<Scalar> = functions.iter().filter_map(|f| f.arg(name)).map(element).collect();
    match arg.ty {
        Type::Bytes => Param { host: true, raw: true, ..plain(name, Kind::Input, types) },
        Type::Scalar(_) if types.iter().any(|ty| ty.is_float()) => plain(name, Kind::Real, types),
        Type::Scalar(_) if types.iter().all(|ty| *ty == Scalar::Bool) => {
            plain(name, Kind::Flag, types)
        }
        Type::Scalar(_) => plain(name, Kind::Integer, types),
        Type::Pointer { .. } => array(functions, arg, allocates, types),
    }
}

fn array(functions: &[Function], arg: &Arg, allocates: bool, types: Vec<Scalar>) -> Param {
    let (name, function) = (arg.name.as_str(), &functions[0]);
    let variants = || functions.iter().flat_map(|function| &function.variants);
    let mut nulls = variants().map(|variant| variant.specialized.get(name) == Some(&Value::Null));
    if nulls.clone().all(|null| null) {
        return plain(name, Kind::Null, types);
    }
    let kind = match arg.role {
        Role::In => Kind::Input,
        Role::Out | Role::Zeroed if allocates && arg.shape.is_some() => Kind::Output,
        _ => Kind::InPlace,
    };
    let values = function.args.iter().filter_map(|arg| arg.value.as_ref());
    let mut conditions = values.chain(variants().filter_map(|variant| variant.when.as_ref()));
    let nullable = nulls.any(|null| null) || conditions.any(|expr| tests_for_null(expr, name));
    let axes = arg.shape.as_ref().zip(arg.strides_or_contiguous()).map(|(shape, strides)| {
        let axis =
            |(size, stride)| Axis { size: function.inline(size), stride: function.inline(&stride) };
        shape.iter().zip(strides).map(axis).collect()
    });
    Param {
        optional: nullable && kind != Kind::Output && !variants().all(|it| rejects_null(it, arg)),
        host: arg.symbol.is_some(),
        zeroed: arg.role == Role::Zeroed,
        axes,
        ..plain(name, kind, types)
    }
}

/// Whether `variant` takes null for `pointer` only if its shape or the grid is empty.
fn rejects_null(variant: &Variant, pointer: &Arg) -> bool {
    let sizes = pointer.shape.as_deref().unwrap_or(&variant.grid);
    let is_own =
        |name: &str| name == pointer.name || sizes.iter().any(|it| it.names().contains(&name));
    variant.when.iter().flat_map(Expr::conjuncts).any(|condition| {
        condition.has_null_guard(&pointer.name) && condition.names().into_iter().all(is_own)
    })
}

fn tests_for_null(expr: &Expr, pointer: &str) -> bool {
    let operands = expr.operands();
    let compares = matches!(expr, Expr::Binary(Binary::Equal | Binary::NotEqual, _))
        && operands.iter().any(|operand| operand.as_name() == Some(pointer))
        && operands.iter().any(|operand| operand.as_int() == Some(0));
    compares || operands.iter().any(|operand| tests_for_null(operand, pointer))
}
