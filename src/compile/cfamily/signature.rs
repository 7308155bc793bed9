//! What a kernel is passed under each ABI, and whether its source declares just that.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::spelling::Language;
use super::translation::EntryPoint;
use crate::compile::binary::Mismatch;
use crate::model::{Arg, Expr, Scalar, Type};
use crate::plan::{Abi, Job};

pub const CHECKER: &str = include_str!("signature.hpp");

/// One parameter of the kernel itself.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Passed {
    pub ty: Type,
    pub origin: Origin,
    /// The argument that it comes from.
    pub arg: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Origin {
    Arg,
    TensorMap,
    /// Part of a ranked memref.
    Computed(Expr),
    /// The rest are made by the CPU adapter.
    Constant(i64),
    /// A pointer to an unranked memref's descriptor.
    Descriptor,
    ProgramId(usize),
    GridSize(usize),
}

pub fn passed(job: &Job) -> Result<Vec<Passed>> {
    const INDEX: Type = Type::Scalar(Scalar::I64);
    const ADDRESS: Type = Type::Pointer { to: Scalar::U8, constant: false };
    let own = |ty, origin| Passed { ty, origin, arg: None };
    let mut passed = Vec::new();
    if job.recipe.abi == Abi::TritonAscend {
        // An empty lock, and an empty workspace.
        let empty = [(ADDRESS, 0), (ADDRESS, 0), (INDEX, 0), (INDEX, 0), (INDEX, 1)];
        let both = empty.into_iter().chain(empty);
        passed.extend(both.map(|(ty, value)| own(ty, Origin::Constant(value))));
    }
    for arg in job.function.kernel_args() {
        let itself = (arg.ty, Origin::Arg);
        let parts = match job.recipe.abi {
            _ if arg.descriptor.is_some() => vec![(Type::Bytes, Origin::TensorMap)],
            _ if !arg.ty.is_pointer() => vec![itself],
            Abi::Plain | Abi::Packed | Abi::TritonCpu => vec![itself],
            Abi::Memref => {
                let layout = memref_layout(job, arg)?.map(|value| (INDEX, Origin::Computed(value)));
                [itself.clone(), itself].into_iter().chain(layout).collect()
            }
            Abi::TritonShared => vec![(INDEX, Origin::Constant(0)), (ADDRESS, Origin::Descriptor)],
            // To Triton a pointer has no length.
            Abi::TritonAscend => {
                let layout = [0, i64::MAX, 1].map(|value| (INDEX, Origin::Constant(value)));
                [itself.clone(), itself].into_iter().chain(layout).collect()
            }
        };
        let part = |(ty, origin)| Passed { ty, origin, arg: Some(arg.name.clone()) };
        passed.extend(parts.into_iter().map(part));
    }
    let (ids, sizes) = ([0, 1, 2].map(Origin::ProgramId), [0, 1, 2].map(Origin::GridSize));
    let trailing = match job.recipe.abi {
        Abi::Plain | Abi::Packed | Abi::Memref => Vec::new(),
        Abi::TritonCpu => [ids, sizes].concat(),
        Abi::TritonShared | Abi::TritonAscend => [sizes, ids].concat(),
    };
    passed.extend(trailing.into_iter().map(|origin| own(Type::Scalar(Scalar::I32), origin)));
    Ok(passed)
}

/// The offset, the sizes and the strides.
fn memref_layout(job: &Job, arg: &Arg) -> Result<impl Iterator<Item = Expr>> {
    let (sizes, strides) = job.memref_layout(arg).ok_or_else(|| {
        job.place(&format!("args.{}", arg.name)).error(
            format!("`{}` is passed as a memref, so it needs a `shape`", arg.name),
            "give one such as `shape: [rows, cols]`, or `shape: []` for rank 0",
        )
    })?;
    Ok([Expr::Int(0)].into_iter().chain(sizes).chain(strides))
}

/// A parameter's type as its source declares it.
#[derive(Clone, Copy)]
pub struct Declared {
    pub element: Element,
    pub pointer: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Scalar(Scalar),
    /// An integer of this size and of neither sign, such as `char`.
    Signless(u32),
    /// Of this size. Its sign is usually the compiler's choice, so either one fits.
    Enum(u32),
    Struct,
    /// Such as `void`.
    Other,
}

impl Declared {
    fn from_code(code: usize) -> Self {
        let element = match code % 32 {
            15 => Element::Signless(1),
            16 => Element::Struct,
            18 => Element::Enum(1),
            19 => Element::Enum(2),
            20 => Element::Enum(4),
            21 => Element::Enum(8),
            index => Scalar::all().nth(index).map_or(Element::Other, Element::Scalar),
        };
        Self { element, pointer: code >= 32 }
    }
}

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.element, self.pointer) {
            (Element::Scalar(scalar), true) => write!(f, "{scalar}*"),
            (Element::Scalar(scalar), false) => write!(f, "{scalar}"),
            (Element::Signless(size), true) => write!(f, "a pointer to {}-bit integers", size * 8),
            (Element::Signless(size), false) => write!(f, "an integer of {} bits", size * 8),
            (Element::Enum(size), true) => write!(f, "a pointer to {}-bit enums", size * 8),
            (Element::Enum(size), false) => write!(f, "an enum of {} bits", size * 8),
            (Element::Struct, true) => f.write_str("a pointer to another type"),
            (Element::Other, true) => f.write_str("a pointer"),
            (Element::Struct, false) => f.write_str("a struct"),
            (Element::Other, false) => f.write_str("of a type that cannot be passed"),
        }
    }
}

impl Passed {
    /// `const` is no part of it: the manifest's states a role, which sources often leave unsaid.
    pub fn fits(&self, declared: Declared, language: Language) -> bool {
        let (wanted, pointer) = match self.ty {
            Type::Bytes => return !declared.pointer && declared.element == Element::Struct,
            Type::Scalar(scalar) => (scalar, false),
            Type::Pointer { to, .. } => (to, true),
        };
        let is_ours = self.origin != Origin::Arg;
        let is_narrow = wanted.is_float() && wanted.size() < 4;
        let holds_bits = |size| size == wanted.size() && (is_narrow || !wanted.is_float());
        pointer == declared.pointer
            && match declared.element {
                _ if pointer && is_ours => true,
                _ if pointer && language == Language::C && wanted == Scalar::U8 => true,
                Element::Enum(size) => {
                    wanted != Scalar::Bool
                        && holds_bits(size)
                        && !(is_narrow && language == Language::C)
                }
                // C converts a scalar argument to its parameter's type.
                Element::Scalar(scalar) if !pointer && language == Language::C => {
                    self.converts_exactly(wanted, scalar)
                }
                Element::Scalar(Scalar::U8)
                    if language == Language::C && wanted == Scalar::Bool =>
                {
                    true
                }
                Element::Struct if language == Language::C => false,
                Element::Scalar(scalar) if scalar == wanted => true,
                Element::Scalar(scalar) if is_ours => {
                    !scalar.is_float() && holds_bits(scalar.size())
                }
                Element::Scalar(Scalar::U8 | Scalar::U16) if !is_narrow => false,
                Element::Scalar(bits @ (Scalar::U8 | Scalar::U16)) => holds_bits(bits.size()),
                Element::Scalar(_) => false,
                Element::Signless(4) if wanted == Scalar::Bool => !pointer,
                Element::Signless(size) => holds_bits(size),
                // A library's own half type. A GPU image gives its size, to be checked later.
                Element::Struct if !pointer => is_narrow && language != Language::Cpp,
                Element::Struct | Element::Other => pointer,
            }
    }

    /// Whether C's implicit conversion preserves every value that is passed as `from`.
    fn converts_exactly(&self, from: Scalar, to: Scalar) -> bool {
        let is_arithmetic =
            |scalar| !matches!(scalar, Scalar::Bf16 | Scalar::Fp8E4Nv | Scalar::Fp8E5);
        let values = match self.origin {
            Origin::Constant(value) => Some(value.into()..=value.into()),
            Origin::ProgramId(_) | Origin::GridSize(_) => Some(0..=i32::MAX.into()),
            _ => from.range(),
        };
        match (values, to.range()) {
            (Some(values), Some(range)) => {
                range.contains(values.start()) && range.contains(values.end())
            }
            (None, Some(_)) => false,
            // A float's significand is wider than half of its size.
            (_, None) => {
                from == to || (is_arithmetic(from) && is_arithmetic(to) && from.size() < to.size())
            }
        }
    }
}

impl fmt::Display for Passed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, arg) = (self.ty, self.arg.as_deref().unwrap_or_default());
        match self.origin {
            Origin::Arg => write!(f, "argument `{arg}` is {ty}"),
            Origin::TensorMap => write!(f, "argument `{arg}` is a CUtensorMap"),
            Origin::ProgramId(_) => write!(f, "this `abi` passes a program id as {ty}"),
            Origin::GridSize(_) => write!(f, "this `abi` passes a grid size as {ty}"),
            _ if arg.is_empty() => write!(f, "this `abi` starts with an empty memref's {ty}"),
            _ => write!(f, "this `abi` passes part of the memref `{arg}` as {ty}"),
        }
    }
}

/// C++ that fails to compile unless the entry's parameters fit. It defines `kiln_types_INDEX`.
pub fn check(index: usize, entry: &EntryPoint, language: Language) -> String {
    let mask = |passed: &Passed| {
        let codes = (0..64).filter(|&code| passed.fits(Declared::from_code(code), language));
        format!("{:#x}ull", codes.map(|code| 1_u64 << code).sum::<u64>())
    };
    let masks = entry.passed.iter().map(mask).collect::<Vec<_>>().join(", ");
    format!(
        "{}typedef decltype(kiln_types_of(kiln_function_{index}())) kiln_types_{index};\n\
         struct kiln_checked_{index} : kiln_check<{index}, kiln_types_{index}, kiln_masks<{masks}> > {{}};\n",
        function_type(index, entry, language)
    )
}

/// The entry as one function, even if its name is overloaded. It follows the [`check`].
pub fn resolved(index: usize, entry: &EntryPoint) -> String {
    format!("static_cast<kiln_function_{index}>({})", entry.expression)
}

/// Defines `kiln_function_INDEX`: the type of the only function with the entry's name, or else of
/// the one that has exactly the manifest's types.
fn function_type(index: usize, entry: &EntryPoint, language: Language) -> String {
    let (mut deduced, mut exact) = (String::new(), Vec::new());
    for (position, passed) in entry.passed.iter().enumerate() {
        // The CPU's narrow floats are declared only on demand.
        let name = |scalar| match language.scalar(scalar) {
            (_, Some(_)) if language == Language::Cpp => None,
            (name, _) => Some(name),
        };
        let spelled = match passed.ty {
            Type::Scalar(scalar) => name(scalar).map(str::to_owned),
            Type::Pointer { to, constant } => {
                name(to).map(|name| format!("{}{name}*", if constant { "const " } else { "" }))
            }
            Type::Bytes => None,
        };
        exact.push(spelled.unwrap_or_else(|| {
            deduced += &format!(", class kiln_{position}");
            format!("kiln_{position}")
        }));
    }
    let pick = |variables: &str, parameters: &str, rank: &str| {
        format!(
            "template <class kiln_R{variables}> KILN_DECLARE auto kiln_pick_{index}(\
             kiln_R (*kiln_f)({parameters}), {rank}) -> decltype(kiln_f);\n"
        )
    };
    format!(
        "{}{}typedef decltype(kiln_pick_{index}({}, 0)) kiln_function_{index};\n",
        pick(", class... kiln_T", "kiln_T...", "int"),
        pick(&deduced, &exact.join(", "), "long"),
        entry.expression
    )
}

/// The entry whose [`check`] failed, and its parameters, from a compiler's messages.
pub fn failed_check(log: &str) -> Option<(usize, Vec<Declared>)> {
    log.split("kiln_found<").skip(1).find_map(|rest| {
        let numbers = rest.split_once('>')?.0.split(',').map(|number| number.trim().parse().ok());
        let numbers: Vec<usize> = numbers.collect::<Option<_>>()?;
        let (&entry, codes) = numbers.split_first()?;
        Some((entry, codes.iter().copied().map(Declared::from_code).collect()))
    })
}

pub fn compare(entry: &EntryPoint, declared: &[Declared], language: Language) -> Result<()> {
    let passed = &entry.passed;
    let fits = |(passed, declared): &(&Passed, &Declared)| passed.fits(**declared, language);
    let at = passed.iter().zip(declared).take_while(fits).count();
    let counts = format!(
        "`{}` has {} parameters, and would be passed {}: ",
        entry.expression,
        declared.len(),
        passed.len()
    );
    let counts = if declared.len() == passed.len() { "" } else { &counts };
    let arg = passed.get(at).or(passed.last()).and_then(|passed| passed.arg.clone());
    let number = at + 1;
    let cause = match (passed.get(at), declared.get(at)) {
        (None, None) => return Ok(()),
        (Some(passed), Some(declared)) => {
            format!("{counts}{passed}, but parameter {number} in the source is {declared}")
        }
        (Some(passed), None) => format!("{counts}{passed}, and has no parameter"),
        (None, Some(declared)) => {
            let after = arg.as_ref().map(|name| format!("; `args` has none after `{name}`"));
            let after = after.unwrap_or_default();
            format!("{counts}parameter {number}, {declared}, is missing{after}")
        }
    };
    Err(Mismatch { arg, cause }.in_job(entry.job))
}
