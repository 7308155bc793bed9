//! How a manifest's types and values are written in each kind of source.

use crate::model::{Scalar, Type, Value};
use crate::plan::{Compiler, Job};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Cuda,
    Hip,
    Cpp,
    C,
    Assembly,
    LlvmIr,
    Prebuilt,
}

impl Language {
    pub fn of(job: &Job) -> Self {
        match (job.recipe.compiler, &*extension(job)) {
            (Compiler::Nvcc | Compiler::Nvrtc, _) => Self::Cuda,
            (Compiler::Hip, _) => Self::Hip,
            (Compiler::Cpu, "c" | "h") => Self::C,
            (Compiler::Cpu, "s") => Self::Assembly,
            (Compiler::Cpu, "ll") => Self::LlvmIr,
            (Compiler::Cpu, _) => Self::Cpp,
            (Compiler::Prebuilt | Compiler::Triton, _) => Self::Prebuilt,
        }
    }

    pub fn is_cpp(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip | Self::Cpp)
    }

    pub fn has_macros(self) -> bool {
        self.is_cpp() || self == Self::C
    }

    /// A type's name, and the header that declares it.
    pub fn scalar(self, scalar: Scalar) -> (&'static str, Option<&'static str>) {
        let built_in = match (scalar, self) {
            (Scalar::Fp16, Self::Cuda) => return ("__half", Some("cuda_fp16.h")),
            (Scalar::Bf16, Self::Cuda) => return ("__nv_bfloat16", Some("cuda_bf16.h")),
            (Scalar::Fp8E4Nv, Self::Cuda) => return ("__nv_fp8_e4m3", Some("cuda_fp8.h")),
            (Scalar::Fp8E5, Self::Cuda) => return ("__nv_fp8_e5m2", Some("cuda_fp8.h")),
            (Scalar::Fp16, Self::Hip) => return ("__half", Some("hip/hip_fp16.h")),
            (Scalar::Bf16, Self::Hip) => return ("hip_bfloat16", Some("hip/hip_bfloat16.h")),
            (Scalar::Fp8E4Nv, Self::Hip) => return ("__hip_fp8_e4m3", Some("hip/hip_fp8.h")),
            (Scalar::Fp8E5, Self::Hip) => return ("__hip_fp8_e5m2", Some("hip/hip_fp8.h")),
            (Scalar::Fp8E4Nv, _) => return ("kiln_fp8e4nv", Some("kiln_cpu.h")),
            (Scalar::Fp8E5, _) => return ("kiln_fp8e5", Some("kiln_cpu.h")),
            (Scalar::Fp16, _) => return ("kiln_fp16", Some("kiln_cpu.h")),
            (Scalar::Bf16, _) => return ("kiln_bf16", Some("kiln_cpu.h")),
            (Scalar::Bool, _) if self.is_cpp() => "bool",
            (Scalar::Bool, _) => "_Bool",
            (Scalar::I8, _) => "signed char",
            (Scalar::I16, _) => "short",
            (Scalar::I32, _) => "int",
            (Scalar::I64, _) => "long",
            (Scalar::U8, _) => "unsigned char",
            (Scalar::U16, _) => "unsigned short",
            (Scalar::U32, _) => "unsigned int",
            (Scalar::U64, _) => "unsigned long",
            (Scalar::Fp32, _) => "float",
            (Scalar::Fp64, _) => "double",
        };
        (built_in, None)
    }

    /// Text stands as it is, as it would after `-D`; `None` if it would reach past its own line.
    pub fn value(self, value: &Value) -> Option<String> {
        Some(match value {
            Value::Null if self.is_cpp() => "nullptr".to_owned(),
            Value::Null => "((void*)0)".to_owned(),
            Value::Bool(value) if self.is_cpp() => value.to_string(),
            Value::Bool(value) => u8::from(*value).to_string(),
            Value::Int(i64::MIN) => format!("({} - 1)", i64::MIN + 1),
            Value::Int(value) if *value < 0 => format!("({value})"),
            Value::Int(value) => value.to_string(),
            Value::Unsigned(value) => format!("{value}u"),
            Value::Float(value) if value.is_nan() => "(0.0 / 0.0)".to_owned(),
            Value::Float(value) if value.is_infinite() => format!("({:?} / 0.0)", value.signum()),
            Value::Float(value) if value.is_sign_negative() => format!("({value:?})"),
            Value::Float(value) => format!("{value:?}"),
            Value::Text(text) => is_one_line(text).then(|| text.clone())?,
            Value::Dtype { dtype } => self.scalar(*dtype).0.to_owned(),
            Value::DottedName { .. } | Value::Python { .. } => return None,
        })
    }
}

pub fn extension(job: &Job) -> String {
    job.recipe.source.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether code can stand in a line of ours without swallowing what follows it.
pub fn is_one_line(code: &str) -> bool {
    let outside_strings: String = code.split('"').step_by(2).collect();
    !code.contains(char::is_control)
        && !code.trim_end().ends_with('\\')
        && !["/*", "//"].iter().any(|comment| outside_strings.contains(comment))
}

pub fn is_narrow_float(ty: Type) -> bool {
    matches!(ty, Type::Scalar(scalar) if scalar.is_float() && scalar.size() < 4)
}

/// Splits code into whole identifiers or numbers, and what lies between them.
pub fn words(code: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut rest = code;
    std::iter::from_fn(move || {
        let starts_word = is_word(rest.chars().next()?);
        let word;
        (word, rest) =
            rest.split_at(rest.find(|c| is_word(c) != starts_word).unwrap_or(rest.len()));
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_whole_names_only() {
        let split: Vec<_> = words("ns::k_T<T, 2T>").collect();
        assert_eq!(split, ["ns", "::", "k_T", "<", "T", ", ", "2T", ">"]);
    }

    #[test]
    fn text_cannot_leave_its_line() {
        for text in ["a\n#error", "a \\", "a /* b", "1 // c"] {
            assert_eq!(Language::Cpp.value(&Value::Text(text.into())), None);
        }
        assert!(is_one_line("\"http://a\""));
    }
}
