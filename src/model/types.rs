//! The types of kernel arguments.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Fp8E4Nv,
    Fp8E5,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
}

/// Each type's size, its own name, and what Triton, NumPy, PyTorch and C call it.
const SCALARS: [(Scalar, u32, &[&str]); 15] = [
    (Scalar::Bool, 1, &["bool", "i1", "u1", "int1"]),
    (Scalar::I8, 1, &["i8", "int8", "int8_t"]),
    (Scalar::I16, 2, &["i16", "int16", "int16_t"]),
    (Scalar::I32, 4, &["i32", "int32", "int32_t", "int"]),
    (Scalar::I64, 8, &["i64", "int64", "int64_t"]),
    (Scalar::U8, 1, &["u8", "uint8", "uint8_t"]),
    (Scalar::U16, 2, &["u16", "uint16", "uint16_t"]),
    (Scalar::U32, 4, &["u32", "uint32", "uint32_t"]),
    (Scalar::U64, 8, &["u64", "uint64", "uint64_t", "size_t"]),
    (Scalar::Fp8E4Nv, 1, &["fp8e4nv", "float8e4nv", "float8_e4m3fn"]),
    (Scalar::Fp8E5, 1, &["fp8e5", "float8e5", "float8_e5m2"]),
    (Scalar::Fp16, 2, &["fp16", "f16", "float16", "half"]),
    (Scalar::Bf16, 2, &["bf16", "bfloat16"]),
    (Scalar::Fp32, 4, &["fp32", "f32", "float32", "float"]),
    (Scalar::Fp64, 8, &["fp64", "f64", "float64", "double"]),
];

impl Scalar {
    pub fn all() -> impl Iterator<Item = Self> {
        SCALARS.iter().map(|(scalar, ..)| *scalar)
    }

    pub fn name(self) -> &'static str {
        SCALARS[self as usize].2[0]
    }

    pub fn size(self) -> u32 {
        SCALARS[self as usize].1
    }

    pub fn is_float(self) -> bool {
        self.range().is_none()
    }

    /// The values of `bool` or an integer type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1 << (8 * self.size());
        match self {
            Self::Bool => Some(0..=1),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some(-count / 2..=count / 2 - 1),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(0..=count - 1),
            _ => None,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Scalar {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let name = ["tl.", "torch.", "np."].iter().find_map(|module| lower.strip_prefix(module));
        let found = SCALARS.iter().find(|(.., names)| names.contains(&name.unwrap_or(&lower)));
        found.map(|(scalar, ..)| *scalar).ok_or_else(|| format!("unknown type `{text}`"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Scalar(Scalar),
    Pointer {
        to: Scalar,
        constant: bool,
    },
    /// A struct passed by value. The compiled kernel gives its size.
    Bytes,
}

impl Type {
    /// Parses a type whose element name `scalar` resolves, so that manifests can use type variables.
    pub fn parse_with<E>(
        text: &str,
        scalar: impl FnOnce(&str) -> Result<Scalar, E>,
    ) -> Result<Self, E> {
        let text = text.trim();
        if text == "bytes" {
            return Ok(Self::Bytes);
        }
        let (leading_const, text) =
            text.strip_prefix("const ").map_or((false, text), |rest| (true, rest.trim()));
        let Some(element) = text.strip_suffix('*').or(text.strip_prefix('*')).map(str::trim) else {
            return scalar(text).map(Self::Scalar);
        };
        let const_element = element.strip_suffix(" const").or(element.strip_prefix("const "));
        let to = scalar(const_element.unwrap_or(element).trim())?;
        Ok(Self::Pointer { to, constant: leading_const || const_element.is_some() })
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer { .. })
    }

    /// The size of a kernel parameter of this type; unknown for `bytes`.
    pub fn size(self) -> Option<u32> {
        match self {
            Self::Scalar(scalar) => Some(scalar.size()),
            Self::Pointer { .. } => Some(8),
            Self::Bytes => None,
        }
    }

    /// Whether expressions can use a value of this type. A pointer counts as its address.
    pub fn is_integer_valued(self) -> bool {
        match self {
            Self::Scalar(scalar) => !scalar.is_float(),
            Self::Pointer { .. } => true,
            Self::Bytes => false,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Pointer { to, constant: true } => write!(f, "const {to}*"),
            Self::Pointer { to, constant: false } => write!(f, "{to}*"),
            Self::Bytes => f.write_str("bytes"),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse_with(text, str::parse)
    }
}

crate::serde_as_text!(Scalar);
crate::serde_as_text!(Type);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_follows_the_enum() {
        assert!(Scalar::all().enumerate().all(|(index, scalar)| scalar as usize == index));
    }

    #[test]
    fn reads_types_as_people_spell_them() {
        let spellings = [
            ("*fp16", "fp16*"),
            ("const float16 *", "const fp16*"),
            ("float const*", "const fp32*"),
            ("torch.bfloat16", "bf16"),
            ("FP32", "fp32"),
        ];
        for (typed, clean) in spellings {
            assert_eq!(typed.parse::<Type>().unwrap().to_string(), clean);
        }
        assert!("fp32**".parse::<Type>().is_err());
    }
}
