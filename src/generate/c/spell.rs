//! How types, names and text are written in C and C++.

use std::fmt::Write;

use crate::model::{Scalar, Type};

/// Keywords of C and C++, macros and types of their common headers, and the names of our own
/// parameters.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr \
    constinit continue decltype default delete do double dynamic_cast else enum explicit export \
    extern false float for friend goto if inline int long mutable namespace new noexcept not \
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires \
    restrict return short signed sizeof static static_assert static_cast struct switch template \
    this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned \
    using virtual void volatile wchar_t while xor xor_eq \
    BUFSIZ EOF I INFINITY NAN NULL complex errno imaginary linux noreturn stderr stdin stdout unix \
    int8_t int16_t int32_t int64_t size_t uint8_t uint16_t uint32_t uint64_t \
    queue workspace_size";

/// The type that a launch function takes for an argument of this type.
pub fn c_type(ty: Type) -> String {
    match ty {
        Type::Scalar(Scalar::Fp16 | Scalar::Bf16) => "float".into(),
        Type::Scalar(scalar) => native(scalar).unwrap_or("uint8_t").into(),
        Type::Pointer { to, constant } => {
            format!("{}{}*", if constant { "const " } else { "" }, native(to).unwrap_or("void"))
        }
        Type::Bytes => "const void*".into(),
    }
}

/// C's own type for a scalar; it has none for the narrow floats.
pub fn native(scalar: Scalar) -> Option<&'static str> {
    Some(match scalar {
        Scalar::Bool => "bool",
        Scalar::I8 => "int8_t",
        Scalar::I16 => "int16_t",
        Scalar::I32 => "int32_t",
        Scalar::I64 => "int64_t",
        Scalar::U8 => "uint8_t",
        Scalar::U16 => "uint16_t",
        Scalar::U32 => "uint32_t",
        Scalar::U64 => "uint64_t",
        Scalar::Fp32 => "float",
        Scalar::Fp64 => "double",
        Scalar::Fp8E4Nv | Scalar::Fp8E5 | Scalar::Fp16 | Scalar::Bf16 => return None,
    })
}

/// An argument's name, with `_` added if C, C++ or the `kiln_` prefix claims it.
/// Different names stay different.
pub fn c_name(name: &str) -> String {
    let stem = name.trim_end_matches('_');
    let limit = ["INT", "UINT", "SIZE_", "PTRDIFF_", "WCHAR_"].iter().any(|p| stem.starts_with(p))
        && ["_MIN", "_MAX", "_WIDTH"].iter().any(|suffix| stem.ends_with(suffix));
    let claimed = limit
        || name.starts_with('_')
        || format!("{}_", stem.to_lowercase()).starts_with("kiln_")
        || is_reserved(stem);
    if claimed { format!("{name}_") } else { name.into() }
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED.split(' ').any(|word| word == name)
}

/// An `int64_t` constant. The least one has no literal.
pub fn int64(value: i64) -> String {
    match value {
        i64::MIN => "INT64_MIN".into(),
        i64::MAX => "INT64_MAX".into(),
        _ => value.to_string(),
    }
}

/// A string literal, quotes included, that holds exactly these bytes.
pub fn c_string(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            // `?` could start a trigraph.
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte.into()]),
            b' '..=b'~' => literal.push(byte.into()),
            _ => _ = write!(literal, "\\{byte:03o}"),
        }
    }
    literal + "\""
}

/// Text made harmless inside a `/* */` comment.
pub fn c_comment(text: &str) -> String {
    let one_line = text.replace(char::is_control, " ");
    one_line.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ? ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claimed_names_move_aside_without_meeting() {
        let names = ["int", "int_", "queue", "kiln", "kiln_", "KILN_OK", "stride_t", "SIZE_MAX"];
        let moved =
            ["int_", "int__", "queue_", "kiln_", "kiln__", "KILN_OK_", "stride_t", "SIZE_MAX_"];
        assert_eq!(names.map(c_name), moved);
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(c_string("a\"\\??/\n1é"), r#""a\"\\\?\?/\0121\303\251""#);
        assert_eq!(c_comment("*/*/ a\n"), "* / * / a ");
    }
}
