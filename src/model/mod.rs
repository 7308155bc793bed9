//! Types, targets, expressions and the description of a compiled function. No I/O.

pub mod expr;
mod function;
pub mod ptx;
mod target;
mod types;
mod value;
mod variant;

pub use expr::Expr;
pub use function::{Arg, Function, Role, Scope};
pub use target::{Backend, CudaFeatures, Target};
pub use types::{Scalar, Type};
pub use value::{Value, Values};
pub use variant::{
    DroppedVariant, Image, ImageKind, Launch, Param, ParamSource, Requirements, Resources,
    TensorMap, Variant,
};

/// Whether `name` is an ASCII identifier in C, Python and Rust alike, keywords aside.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
