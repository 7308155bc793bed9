//! Writes the function that the runtime calls for each entry: it unpacks the parameters, and calls
//! the kernel once for each program.

use super::c_signature;
use crate::compile::cfamily::signature::{Origin, Passed};
use crate::compile::cfamily::spelling::Language;
use crate::compile::cfamily::translation::EntryPoint;
use crate::model::{Scalar, Type};
use crate::plan::Abi;

pub const SUPPORT: &str = include_str!("adapter.h");
pub const MLIR_RUNTIME: &str = include_str!("mlir_runtime.h");

pub fn symbol(entry: usize) -> String {
    format!("kiln_entry_{entry}")
}

/// An array as large as the struct that an entry takes at this position.
pub fn size_symbol(entry: usize, position: impl std::fmt::Display) -> String {
    format!("kiln_size_{entry}_{position}")
}

/// Whether the runtime passes it.
pub fn is_loaded(passed: &Passed) -> bool {
    matches!(
        passed.origin,
        Origin::Arg | Origin::TensorMap | Origin::Computed(_) | Origin::Descriptor
    )
}

pub struct Adapter {
    pub language: Language,
    /// Whether each program's allocations end with it.
    pub frees: bool,
    /// Whether it asserts the type of a C entry.
    pub asserts_type: bool,
}

impl Adapter {
    pub fn code(&self, index: usize, entry: &EntryPoint) -> String {
        let (mut before, mut loads, mut arguments) = (String::new(), String::new(), Vec::new());
        let mut loaded = 0;
        for (position, passed) in entry.passed.iter().enumerate() {
            let name = format!("kiln_{position}");
            let ty = match self.language {
                Language::Cpp => format!("kiln_nth<{position}, kiln_types_{index}>::type"),
                _ => get_c_type(passed).to_owned(),
            };
            if is_loaded(passed) {
                let ty = if passed.origin == Origin::Descriptor { "kiln_address" } else { &ty };
                loads += &format!("  KILN_LOAD({name}, {loaded}, {ty});\n");
                loaded += 1;
            }
            if passed.ty == Type::Bytes {
                let symbol = size_symbol(index, position);
                before += &format!("KILN_EXPORT char {symbol}[];\nchar {symbol}[sizeof({ty})];\n");
            }
            arguments.push(match passed.origin {
                Origin::Arg | Origin::TensorMap | Origin::Computed(_) => name,
                Origin::Constant(value) => format!("({ty}){value}"),
                Origin::ProgramId(axis) => format!("({ty})kiln_at.id[{axis}]"),
                Origin::GridSize(axis) => format!("({ty})kiln_at.count[{axis}]"),
                Origin::Descriptor => {
                    loads +=
                        &format!("  struct kiln_memref {name}_memref = {{{name}, {name}, 0}};\n");
                    format!("({ty})&{name}_memref")
                }
            });
        }
        let mut callee = entry.expression.clone();
        if !self.language.has_macros() {
            callee = format!("kiln_kernel_{index}");
            before += &self.prototype(&callee, entry);
        }
        // The parentheses bypass a function-like macro, whose expansion is not checked.
        let call = format!("({callee})({})", arguments.join(", "));
        if self.asserts_type {
            loads += &c_signature::format_assertion(entry, &call);
        }
        format!(
            "#line 1 \"kiln-adapter\"\n\
             {before}KILN_ENTRY({}) {{\n{loads}  KILN_FOR_EACH_PROGRAM {{\n{call};\n{}}}\n}}\n",
            symbol(index),
            if self.frees { "kiln_free_leftovers();\n" } else { "" },
        )
    }

    fn prototype(&self, name: &str, entry: &EntryPoint) -> String {
        let is_triton = !matches!(entry.job.recipe.abi, Abi::Plain | Abi::Memref);
        let spell = |passed: &Passed| match passed.ty {
            Type::Scalar(Scalar::Bool) if is_triton => "int",
            _ => get_c_type(passed),
        };
        let types: Vec<&str> = entry.passed.iter().map(spell).collect();
        let types = if types.is_empty() { "void".to_owned() } else { types.join(", ") };
        format!("void {name}({types}) __asm__(\"{}\");\n", entry.expression)
    }
}

/// A `void*` converts to the parameter's own pointer type, which is checked separately.
fn get_c_type(passed: &Passed) -> &'static str {
    match passed.ty {
        Type::Pointer { .. } | Type::Bytes => "void*",
        Type::Scalar(scalar) => Language::C.scalar(scalar).0,
    }
}
