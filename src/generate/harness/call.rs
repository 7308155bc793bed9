//! One test applied to one function: its values, its buffers, and the case that they become.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::Data;
use super::reference::Computed;
use crate::bundle::{Index, KernelTests, TestCall};
use crate::cases::{ANY_ADDRESS, Argument, Buffer, Case, Check, Content, Layout, element};
use crate::digest::Digest;
use crate::model::expr::SM_COUNT;
use crate::model::{Arg, Expr, Function, Role, Scalar, Scope, Type, Value, Values};

/// Sizes the buffers whose shape names `sm_count`, since cases are made without a device.
const MOST_MULTIPROCESSORS: i64 = 1024;

const MAX_NAME_LENGTH: usize = 160;

pub struct Call<'a> {
    pub function: &'a Function,
    pub tests: &'a KernelTests,
    pub test: TestCall,
    /// How errors name it.
    pub whereabouts: String,
    /// One for each of [`Function::c_args`].
    pub slots: Vec<(&'a Arg, Slot)>,
    position: usize,
    name: String,
}

pub enum Slot {
    /// `value` is rounded to the argument's type.
    Value {
        value: Value,
        passed: Vec<u8>,
    },
    Array(Array),
}

pub struct Array {
    pub element: Scalar,
    /// Absent if only the recording tells its size.
    pub layout: Option<Layout>,
    /// Absent if the recording or `inputs` must give it.
    pub initial: Option<Digest>,
    pub depends_on_device: bool,
}

impl<'a> Call<'a> {
    pub fn all(index: &'a Index, data: &mut Data) -> Result<Vec<Self>> {
        let (mut calls, mut uses) = (Vec::new(), HashMap::new());
        for (position, function) in index.functions.iter().enumerate() {
            let Some(tests) = index.tests.kernels.get(&function.kernel) else { continue };
            // A static AKG kernel's mapping says all that a call needs.
            let is_static = function.c_args().all(|arg| arg.shape.is_some());
            let implied =
                (tests.akg && tests.calls.is_empty() && is_static).then(TestCall::default);
            let numbered = tests.calls.iter().cloned().chain(implied).zip(1..);
            for (test, number) in numbered.filter(|(test, _)| test.applies_to(function)) {
                let mut name = name_of(function, &test);
                if *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) > 1 {
                    name = format!("{name} #{number}");
                }
                let whereabouts = format!("in test {number} of `{}` ({name})", function.kernel);
                let slots = function.c_args().map(|arg| {
                    let slot = slot(function, &test, arg, data);
                    Ok((arg, slot.with_context(|| format!("{whereabouts}: `{}`", arg.name))?))
                });
                let slots = slots.collect::<Result<_>>()?;
                calls.push(Self { function, tests, test, whereabouts, slots, position, name });
            }
        }
        Ok(calls)
    }

    /// All that a reference may name, besides arrays.
    pub fn values(&self) -> Values {
        let Function { variants, types, args, .. } = self.function;
        let constants = variants.iter().take(1).flat_map(|variant| variant.constants.clone());
        let is_fixed = |(name, value): &(String, Value)| {
            variants.iter().all(|variant| variant.constants.get(name) == Some(value))
        };
        let constants: Values = constants.filter(is_fixed).collect();
        let integers = integers(self.function, &self.test);
        let scope = Scope {
            function: self.function,
            args: &integers,
            constants: Some(&constants),
            sm_count: None,
        };
        let computed = args.iter().filter_map(|arg| {
            Some((arg.name.clone(), Value::Int(scope.eval(arg.value.as_ref()?).ok()?)))
        });
        let given = self.slots.iter().filter_map(|(arg, slot)| match slot {
            Slot::Value { value, .. } => Some((arg.name.clone(), value.clone())),
            Slot::Array(_) => None,
        });
        let types = types.iter().map(|(name, &dtype)| (name.clone(), Value::Dtype { dtype }));
        types.chain(constants.clone()).chain(computed).chain(given).collect()
    }

    pub fn to_case(&self, computed: &Computed) -> Result<Case> {
        let argument = |(position, (arg, slot)): (usize, &(&Arg, Slot))| {
            let content = match slot {
                Slot::Value { passed, .. } => Content::Value(passed.clone()),
                Slot::Array(array) => {
                    Content::Buffer(self.buffer(position, arg, array, computed)?.into())
                }
            };
            Ok(Argument { name: arg.name.clone(), content })
        };
        let args = self.slots.iter().enumerate().map(argument).collect::<Result<_>>()?;
        Ok(Case { function: self.position, name: self.name.clone(), args })
    }

    fn buffer(
        &self,
        position: usize,
        arg: &Arg,
        array: &Array,
        computed: &Computed,
    ) -> Result<Buffer> {
        let (name, element, tolerance) = (&arg.name, array.element, self.tests.tolerance);
        let initial = computed.initial.get(name).copied().or(array.initial).with_context(|| {
            format!(
                "nothing gives `{name}`; write it as hex text in the test, or fill it in `inputs`"
            )
        })?;
        let layout = match &array.layout {
            Some(layout) => layout.clone(),
            None => Layout::new(&[computed.counts.get(name).copied().unwrap_or(0)], None)?,
        };
        let check = match (arg.role, computed.expected.get(name)) {
            (Role::In, _) => Check::Unchanged,
            _ if layout.count() == 0 => Check::Empty,
            _ if array.depends_on_device => Check::Anything,
            (Role::Out, Some(&data)) => {
                Check::Filled { data, mask: computed.get_mask(name), tolerance }
            }
            (_, Some(&data)) => Check::Expected { data, tolerance },
            // What a reference leaves out of its account is working memory.
            (Role::InOut, None) if self.tests.reference.is_some() => Check::Anything,
            (role, None) => Check::Agreed { poisoned: role == Role::Out, tolerance },
        };
        let on_host = arg.host || arg.ty == Type::Bytes;
        Ok(Buffer { element, on_host, layout, guard: guard(element, position), initial, check })
    }
}

/// An ordinary number that differs between buffers. With NaN, or with one value for all, a stray
/// `out[n] = 2 * x[n]` would write back the bytes that were there.
fn guard(scalar: Scalar, position: usize) -> Vec<u8> {
    let (mut bytes, step) = (Vec::new(), (position % 16) as i128);
    if scalar.is_float() {
        element::push_float(scalar, -2.75 - step as f64, &mut bytes);
    } else {
        element::push_integer(scalar, 101 + step, &mut bytes);
    }
    bytes
}

fn name_of(function: &Function, test: &TestCall) -> String {
    let values = test.values.iter().filter(|(_, value)| !matches!(value, Value::Text(_)));
    let values = values.map(|(name, value)| format!(" {name}={value}"));
    let shapes =
        test.shapes.iter().map(|(name, shape)| format!(" {name}={shape:?}").replace(", ", ","));
    let mut name = function.name.clone();
    for part in values.chain(shapes) {
        if name.len() + part.len() > MAX_NAME_LENGTH {
            return name + " ...";
        }
        name += &part;
    }
    name
}

fn integers(function: &Function, test: &TestCall) -> Values {
    let pointers = function.c_args().filter(|arg| arg.ty.is_pointer());
    let addresses = pointers.map(|arg| (arg.name.clone(), Value::Int(ANY_ADDRESS)));
    addresses.chain(test.values.clone()).collect()
}

fn slot(function: &Function, test: &TestCall, arg: &Arg, data: &mut Data) -> Result<Slot> {
    let given = test.values.get(&arg.name);
    match (arg.ty, given) {
        (Type::Scalar(scalar), _) => {
            scalar_slot(scalar, given.context("it has no value; give one in the test")?)
        }
        (Type::Pointer { .. }, Some(Value::Null)) => {
            Ok(Slot::Value { value: Value::Null, passed: vec![0; 8] })
        }
        (Type::Pointer { to, .. }, _) => array(function, test, arg, to, data).map(Slot::Array),
        (Type::Bytes, _) => {
            let size = function.struct_size(&arg.name).context("no variant takes it")?;
            let bytes = match given {
                Some(Value::Text(text)) => hex::decode(text).ok(),
                _ => None,
            };
            ensure!(
                given.is_none() || bytes.as_ref().is_some_and(|bytes| bytes.len() == size as usize),
                "the kernel's struct has {size} bytes; give it as {} hex digits",
                2 * size
            );
            Ok(Slot::Array(Array {
                element: Scalar::U8,
                layout: Some(Layout::new(&[size.into()], None)?),
                initial: bytes.map(|bytes| data.add(bytes)),
                depends_on_device: false,
            }))
        }
    }
}

fn scalar_slot(scalar: Scalar, given: &Value) -> Result<Slot> {
    let whole = match *given {
        Value::Unsigned(value) => Some(i128::from(value)),
        Value::Bool(_) | Value::Int(_) => given.as_integer().map(i128::from),
        _ => None,
    };
    let mut passed = Vec::new();
    let value = match (scalar.range(), whole, given) {
        (Some(range), Some(whole), _) if range.contains(&whole) => {
            element::push_integer(scalar, whole, &mut passed);
            if scalar == Scalar::Bool { Value::Bool(whole != 0) } else { given.clone() }
        }
        (None, Some(whole), _) => return scalar_slot(scalar, &Value::Float(whole as f64)),
        (None, _, &Value::Float(number)) => {
            let mut narrowed = Vec::new();
            element::push_float(scalar, number, &mut narrowed);
            element::push_float(element::passed_as(scalar), number, &mut passed);
            Value::Float(element::number(scalar, &narrowed))
        }
        _ => bail!("{given} is no {scalar}; correct the test"),
    };
    Ok(Slot::Value { value, passed })
}

fn array(
    function: &Function,
    test: &TestCall,
    arg: &Arg,
    element: Scalar,
    data: &mut Data,
) -> Result<Array> {
    let args = integers(function, test);
    let scope =
        Scope { function, args: &args, constants: None, sm_count: Some(MOST_MULTIPROCESSORS) };
    let evaluate = |exprs: &Vec<Expr>| {
        let one = |expr| scope.eval(expr).with_context(|| format!("cannot compute `{expr}`"));
        exprs.iter().map(one).collect::<Result<Vec<i64>>>()
    };
    let shape = match test.shapes.get(&arg.name) {
        Some(shape) if arg.shape.is_none() => {
            Some(shape.iter().map(|&extent| extent.try_into().unwrap_or(i64::MAX)).collect())
        }
        _ => arg.shape.as_ref().map(evaluate).transpose()?,
    };
    let strides = arg.strides.as_ref().map(evaluate).transpose()?;
    let layout = shape.map(|shape| Layout::new(&shape, strides.as_deref())).transpose()?;
    ensure!(
        layout.is_some() || test.recorded.is_some(),
        "its size is unknown; give the argument a `shape`, or write `{}: [1024]` in the test",
        arg.name
    );
    let initial = match (arg.role, &layout) {
        (Role::Out | Role::Zeroed, _) => {
            Some(data.add(vec![element::poison(element); element::size(element)]))
        }
        (_, Some(layout)) => Some(data.add_random(&arg.name, element, layout.span())),
        (_, None) => None,
    };
    let mut exprs = arg.shape.iter().chain(&arg.strides).flatten();
    let depends_on_device = exprs.any(|expr| function.inline(expr).names().contains(&SM_COUNT));
    Ok(Array { element, layout, initial, depends_on_device })
}
