//! Matches what a launcher will pass with an entry's parameter table.

use std::fmt;

use super::{Class, Entry, Slot};
use crate::model::{Function, Param, ParamSource, Type};
use crate::plan::Job;

const POINTER_SIZE: u32 = 8;
const TENSOR_MAP_SIZE: u32 = 128;

/// How a launcher would disagree with its binary.
#[derive(Debug)]
pub struct Mismatch {
    /// The argument at which they part.
    pub arg: Option<String>,
    pub cause: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl Mismatch {
    /// The error, shown at the argument's place in the manifest.
    pub fn in_job(&self, job: &Job) -> anyhow::Error {
        let key = self.arg.as_ref().map_or_else(|| "args".to_owned(), |arg| format!("args.{arg}"));
        job.place(&key).error(
            format!("{}: {self}", job.title()),
            "list the kernel's own parameters under `args`, in order, and others under `host_args`",
        )
    }
}

impl Entry {
    /// Gives each of `sources` its slot. `Zero` and `bytes` arguments take a slot of any size.
    pub fn bind(
        &self,
        function: &Function,
        sources: Vec<ParamSource>,
    ) -> Result<Vec<Param>, Mismatch> {
        let (declared, passed) = (self.slots.len(), sources.len());
        let counts = format!("the kernel has {declared} parameters, and would be passed {passed}");
        let mut params = Vec::new();
        // A derived value, such as a stride, follows the argument that it belongs to.
        let mut arg = None;
        for (index, source) in sources.into_iter().enumerate() {
            match &source {
                ParamSource::Arg(name) => arg = Some(name.clone()),
                ParamSource::TensorMap(map) => arg = Some(map.arg.clone()),
                _ => {}
            }
            let expected = Expected::of(function, &source);
            let cause = match self.slots.get(index) {
                Some(slot) if expected.fits(slot) => {
                    params.push(Param { source, offset: slot.offset, size: slot.size });
                    continue;
                }
                Some(slot) if declared == passed => {
                    format!("{}, but the kernel's parameter {} is {slot}", expected.text, index + 1)
                }
                Some(slot) => {
                    format!("{counts}: {}, but parameter {} is {slot}", expected.text, index + 1)
                }
                None => format!("{counts}: {}, and has no parameter", expected.text),
            };
            return Err(Mismatch { arg, cause });
        }
        if let Some(slot) = self.slots.get(passed) {
            let after = arg.as_ref().map(|name| format!(" after `{name}`")).unwrap_or_default();
            let cause = format!("{counts}: parameter {}{after}, {slot}, is missing", passed + 1);
            return Err(Mismatch { arg, cause });
        }
        Ok(params)
    }
}

struct Expected {
    size: Option<u32>,
    /// What the slot cannot be.
    refused: &'static [Class],
    text: String,
}

impl Expected {
    fn of(function: &Function, source: &ParamSource) -> Self {
        const NO_ADDRESS: &[Class] = &[Class::Float, Class::NoPointer];
        let (size, refused, text): (_, &[Class], _) = match source {
            ParamSource::Arg(name) => {
                let ty = function.arg(name).map_or(Type::Bytes, |arg| arg.ty);
                let refused: &[Class] = match ty {
                    Type::Pointer { .. } => NO_ADDRESS,
                    // PTX declares narrower floats as plain bits.
                    Type::Scalar(scalar) if scalar.is_float() && scalar.size() >= 4 => {
                        &[Class::Pointer, Class::IntegerOrPointer]
                    }
                    Type::Scalar(scalar) if scalar.is_float() => &[Class::Pointer],
                    Type::Scalar(_) => &[Class::Pointer, Class::Float],
                    Type::Bytes => &[],
                };
                (ty.size(), refused, format!("argument `{name}` is {ty}"))
            }
            ParamSource::Computed { ty, value } => {
                (Some(ty.size()), &[Class::Float], format!("the value `{value}` is {ty}"))
            }
            ParamSource::TensorMap(map) => (
                Some(TENSOR_MAP_SIZE),
                &[],
                format!("argument `{}` is a descriptor of {TENSOR_MAP_SIZE} bytes", map.arg),
            ),
            ParamSource::Scratch { .. } => {
                (Some(POINTER_SIZE), NO_ADDRESS, "the scratch memory is a pointer".to_owned())
            }
            ParamSource::Zero => (None, &[], "an unused value is passed".to_owned()),
        };
        Self { size, refused, text }
    }

    fn fits(&self, slot: &Slot) -> bool {
        self.size.is_none_or(|size| size == slot.size) && !self.refused.contains(&slot.class)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.class {
            Class::Pointer => return f.write_str("a pointer"),
            Class::Float => "a float",
            Class::IntegerOrPointer if self.size == POINTER_SIZE => "an integer or pointer",
            Class::IntegerOrPointer => "an integer",
            Class::NoPointer => "a plain value",
            Class::Unknown => "a value",
        };
        write!(f, "{what} of {} bytes", self.size)
    }
}
