//! The tightest layout that a kernel's `strides` allow. Outputs and copies get it.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::model::{Axis, Kind, Operator, Param};
use crate::model::Expr;
use crate::model::expr::{Binary, EvalError};

/// A formula for each stride argument, innermost axes first: it steps over the axes settled so far.
pub fn dense_strides(operator: &Operator) -> IndexMap<String, Expr> {
    let is_stride = |name: &str| {
        operator.position(name).is_some_and(|index| operator.params[index].kind == Kind::Stride)
    };
    let mut named: Vec<(usize, &str)> = (operator.params.iter())
        .flat_map(|param| param.axes().iter().rev().enumerate())
        .filter_map(|(depth, axis)| Some((depth, axis.stride.as_name()?)))
        .filter(|(_, name)| is_stride(name))
        .collect();
    named.sort_by_key(|(depth, _)| *depth);

    let mut settled = IndexMap::<String, Expr>::new();
    for (_, name) in named {
        if settled.contains_key(name) {
            continue;
        }
        // When an axis's stride became known, if it has.
        let age = |axis: &Axis| {
            let mut strides = axis.stride.names().into_iter().filter(|name| is_stride(name));
            strides.try_fold(0, |age, name| Some(age.max(settled.get_index_of(name)? + 1)))
        };
        let mut extents = Vec::new();
        for param in operator.params.iter().filter(|param| has_stride(param, name)) {
            let latest = param.axes().iter().filter_map(age).max();
            let inner = param.axes().iter().filter(|axis| latest.is_some() && age(axis) == latest);
            for extent in inner.map(extent) {
                if !extents.contains(&extent) {
                    extents.push(extent);
                }
            }
        }
        let widest = extents.into_iter().reduce(|a, b| Expr::binary(Binary::Max, a, b));
        let dense = widest.map(|widest| round_up(widest, granule(operator, name)));
        settled.insert(name.into(), dense.unwrap_or(Expr::Int(1)));
    }
    settled
}

fn has_stride(param: &Param, name: &str) -> bool {
    param.axes().iter().any(|axis| axis.stride.as_name() == Some(name))
}

fn extent(axis: &Axis) -> Expr {
    match axis.stride {
        Expr::Int(1) => axis.size.clone(),
        _ => Expr::binary(Binary::Multiply, axis.size.clone(), axis.stride.clone()),
    }
}

/// What a stride must be a multiple of, for any variant to take it.
fn granule(operator: &Operator, stride: &str) -> i64 {
    let mut variants = operator.functions.iter().flat_map(|function| &function.variants);
    if variants.all(|variant| variant.aligned.iter().any(|name| name == stride)) {
        return 16;
    }
    let described = operator.params.iter().filter(|param| {
        let arg = operator.functions[0].arg(&param.name);
        has_stride(param, stride) && arg.is_some_and(|arg| arg.descriptor.is_some())
    });
    let widest = described.flat_map(|param| &param.types).map(|ty| ty.size()).max();
    widest.map_or(1, |size| (16 / size).into())
}

fn round_up(value: Expr, granule: i64) -> Expr {
    if granule == 1 {
        return value;
    }
    let count = Expr::binary(Binary::CeilDivide, value, Expr::Int(granule));
    Expr::binary(Binary::Multiply, count, Expr::Int(granule))
}

/// An array's axes, outermost in memory first. Frameworks without strides transpose to this.
pub fn axis_order(operator: &Operator, param: &Param) -> Vec<usize> {
    fn sample(operator: &Operator, expr: &Expr) -> Result<i64, EvalError> {
        const ANY_SIZE: i64 = 16;
        expr.eval(&|name| {
            operator.dense_strides.get(name).map_or(Ok(ANY_SIZE), |dense| sample(operator, dense))
        })
    }
    let axes = param.axes();
    let mut order: Vec<usize> = (0..axes.len()).collect();
    let strides: Result<Vec<_>, _> = axes.iter().map(|a| sample(operator, &a.stride)).collect();
    if let Ok(strides) = strides {
        order.sort_by_key(|&axis| Reverse(strides[axis]));
    }
    order
}
