//! Decides what each parameter of a recorded kernel becomes: an argument, or a constant.

use indexmap::{IndexMap, IndexSet};

use super::groups::Group;
use crate::model::expr::{Binary, Unary};
use crate::model::{Expr, Scalar, Value, Values};
use crate::record::derive::{Shape, unused_name};
use crate::record::history::{Call, Parameter, Passed};

pub struct Signature<'a> {
    pub group: &'a Group<'a>,
    pub args: Vec<Arg<'a>>,
    pub hosts: IndexMap<String, Host<'a>>,
    pub constants: Values,
    pub grid: Vec<Expr>,
}

pub struct Arg<'a> {
    pub parameter: &'a Parameter,
    pub value: Option<&'a Expr>,
    pub shape: Option<Shape>,
}

/// Where a call has a host argument's value.
pub enum Host<'a> {
    /// A variable of the program, which a formula names.
    Variable,
    GridAxis(usize),
    Size(&'a str, usize),
    Stride(&'a str, usize),
}

impl<'a> Signature<'a> {
    pub fn of(group: &'a Group<'a>) -> Self {
        let (args, hosts, constants, grid) = Default::default();
        let mut signature = Self { group, args, hosts, constants, grid };
        signature.find_constants();
        signature.find_grid();
        for parameter in group.parameters() {
            if !signature.constants.contains_key(&parameter.name) {
                let value = group.value(&parameter.name).filter(|value| !value.names().is_empty());
                let shape = signature.shape(&parameter.name);
                signature.args.push(Arg { parameter, value, shape });
            }
        }
        signature
    }

    /// An integer is a constant only if the code fixes it. Otherwise the caller passes it, so that a
    /// call with another value is refused, and not served wrongly.
    fn find_constants(&mut self) {
        let group = self.group;
        let mut found = Values::new();
        let constant = |parameter: &Parameter, found: &Values| {
            let name = &parameter.name;
            let is_fixed =
                |value: &Expr| value.names().iter().all(|name| found.contains_key(*name));
            let first = group.calls[0].args[name].value()?;
            let is_constant = match first {
                Value::Dtype { .. } | Value::Text(_) => true,
                Value::DottedName { .. } | Value::Python { .. } => true,
                Value::Null => group.passed(name).all(|passed| passed.value().is_some()),
                Value::Float(_) | Value::Unsigned(_) => parameter.constexpr,
                Value::Int(_) | Value::Bool(_) => {
                    parameter.constexpr && group.value(name).is_some_and(is_fixed)
                }
            };
            is_constant.then(|| (name.clone(), first.clone()))
        };
        loop {
            let more: Values = group.parameters().filter_map(|one| constant(one, &found)).collect();
            if more.len() == found.len() {
                self.constants = more;
                return;
            }
            found = more;
        }
    }

    fn find_grid(&mut self) {
        let group = self.group;
        let derived: Vec<_> = (0..3).map(|axis| group.grid(axis)).collect();
        let names = derived.iter().flatten().flat_map(|axis| axis.names());
        let variables = names.filter(|name| !group.calls[0].args.contains_key(*name));
        self.hosts.extend(variables.map(|name| (name.to_owned(), Host::Variable)));
        for (axis, (derived, name)) in
            derived.into_iter().zip(["grid_x", "grid_y", "grid_z"]).enumerate()
        {
            let size =
                derived.cloned().unwrap_or_else(|| self.add_host(name, Host::GridAxis(axis)));
            self.grid.push(size);
        }
        while self.grid.len() > 1 && self.grid.last() == Some(&Expr::Int(1)) {
            self.grid.pop();
        }
    }

    fn add_host(&mut self, wanted: &str, host: Host<'a>) -> Expr {
        let name = unused_name(wanted, &|name| {
            self.group.calls[0].args.contains_key(name) || self.hosts.contains_key(name)
        });
        self.hosts.insert(name.clone(), host);
        Expr::Name(name)
    }

    fn shape(&mut self, name: &'a str) -> Option<Shape> {
        let calls = self.group.calls.iter().filter(|call| call.args[name].value().is_none());
        let mut shapes = calls.map(|call| call.formulas.layouts.get(name));
        let first = shapes.next()?;
        let is_usable = |shape: &&Shape| {
            let mut axes = shape.sizes.iter().chain(shape.strides.iter().flatten());
            shapes.all(|other| other == first) && axes.all(|axis| self.describes_call(axis))
        };
        first.filter(is_usable).cloned().or_else(|| self.descriptor_shape(name))
    }

    /// A descriptor cannot be built without its layout, so the caller passes that.
    fn descriptor_shape(&mut self, name: &'a str) -> Option<Shape> {
        let Passed::Pointer { block: Some(block), .. } = &self.group.calls[0].args[name] else {
            return None;
        };
        let sizes = (0..block.len())
            .map(|axis| self.add_host(&format!("{name}_size{axis}"), Host::Size(name, axis)))
            .collect();
        let strides = (0..block.len().saturating_sub(1))
            .map(|axis| self.add_host(&format!("{name}_stride{axis}"), Host::Stride(name, axis)));
        Some(Shape { sizes, strides: Some(strides.chain([Expr::Int(1)]).collect()) })
    }

    /// Whether `expr` has one value for a call, whichever variant serves it.
    pub fn describes_call(&self, expr: &Expr) -> bool {
        expr.names().into_iter().all(|name| {
            let is_parameter = self.group.parameters().any(|parameter| parameter.name == name);
            let is_steady =
                || self.group.value(name).is_none_or(|value| self.describes_call(value));
            (is_parameter && is_steady()) || self.hosts.contains_key(name)
        })
    }

    pub fn host_value(&self, name: &str, call: &Call) -> Option<i64> {
        match self.hosts[name] {
            Host::Variable => call.hosts.get(name).copied(),
            Host::GridAxis(axis) => Some(call.grid[axis]),
            Host::Size(pointer, axis) => call.args[pointer].layout()?.shape.get(axis).copied(),
            Host::Stride(pointer, axis) => call.args[pointer].layout()?.strides.get(axis).copied(),
        }
    }

    /// Of an argument that is no pointer.
    pub fn scalar_type(&self, parameter: &Parameter) -> Scalar {
        let values = || self.group.passed(&parameter.name).filter_map(Passed::value);
        let seen = match values().next() {
            Some(Value::Bool(_)) => Scalar::Bool,
            Some(Value::Float(_)) => Scalar::Fp32,
            _ if values().any(|value| matches!(value, Value::Unsigned(_))) => Scalar::U64,
            _ => integer_type(values().filter_map(Value::as_integer)),
        };
        parameter
            .annotation
            .filter(|written| seen != Scalar::I64 || *written != Scalar::I32)
            .unwrap_or(seen)
    }

    /// A condition on sizes alone, such as `K % BLOCK == 0`, which any later call may flip.
    pub fn is_built_both_ways(&self, arg: &Arg) -> bool {
        let is_pointer = |name: &&str| {
            self.group.calls.iter().any(|call| {
                call.args.get(*name).is_some_and(|passed| {
                    matches!(passed, Passed::Pointer { .. } | Passed::Value(Value::Null))
                })
            })
        };
        let is_condition = |value: &Expr| {
            use Binary::{Add, CeilDivide, Divide, Max, Min, Multiply, Remainder, Subtract};
            match value {
                Expr::Binary(
                    Add | Subtract | Multiply | Divide | Remainder | CeilDivide | Min | Max,
                    _,
                ) => false,
                other => matches!(other, Expr::Binary(..) | Expr::Unary(Unary::Not, _)),
            }
        };
        arg.parameter.constexpr
            && arg
                .value
                .is_some_and(|value| is_condition(value) && !value.names().iter().any(is_pointer))
    }

    /// The sets of arguments to assume aligned, largest first. The last holds for every call.
    pub fn alignments(&self) -> Vec<Vec<&'a str>> {
        const MOST: usize = 3;
        let is_assumable = |name: &&'a str, call: &Call| {
            call.aligned.iter().any(|aligned| aligned == name)
                || call.args[*name] == Passed::Value(Value::Null)
        };
        let names = || self.args.iter().map(|arg| arg.parameter.name.as_str());
        let calls = &self.group.calls;
        let common: Vec<&str> =
            names().filter(|name| calls.iter().all(|call| is_assumable(name, call))).collect();
        let of_call =
            |call: &&Call| names().filter(|name| is_assumable(name, call)).collect::<Vec<_>>();
        let mut sets: IndexSet<Vec<&str>> = calls.iter().map(of_call).collect();
        sets.shift_remove(&common);
        sets.truncate(MOST - 1);
        sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
        sets.into_iter().chain([common]).filter(|set| !set.is_empty()).collect()
    }
}

pub fn integer_type(mut values: impl Iterator<Item = i64>) -> Scalar {
    if values.all(|value| i32::try_from(value).is_ok()) { Scalar::I32 } else { Scalar::I64 }
}
