//! Converts between numbers and the little-endian bytes of one element.

use half::{bf16, f16};

use crate::model::Scalar;

pub fn size(scalar: Scalar) -> usize {
    scalar.size() as usize
}

/// The type in which the C function takes a scalar.
pub fn passed_as(scalar: Scalar) -> Scalar {
    if matches!(scalar, Scalar::Fp16 | Scalar::Bf16) { Scalar::Fp32 } else { scalar }
}

/// The byte that fills an output before the call. For floats it makes a NaN that no hardware
/// produces; for integers it avoids the common results 0 and -1.
pub fn poison(scalar: Scalar) -> u8 {
    if scalar.is_float() { 0xff } else { 0xa5 }
}

/// The bytes as the low end of a word.
fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// Reads `bool` or an integer type.
pub fn integer(scalar: Scalar, bytes: &[u8]) -> i128 {
    let value = i128::from(bits(bytes));
    let wraps = scalar.range().is_some_and(|range| *range.start() < 0 && value > *range.end());
    if wraps { value - (1 << (8 * bytes.len())) } else { value }
}

pub fn number(scalar: Scalar, bytes: &[u8]) -> f64 {
    match (scalar, bytes) {
        (Scalar::Fp8E4Nv, &[code]) if code & 0x7f == 0x7f => f64::NAN,
        // Its fields fit fp16's when moved one bit down, which lowers the exponent by 8.
        (Scalar::Fp8E4Nv, &[code]) => {
            f16::from_bits(u16::from(code & 0x80) << 8 | u16::from(code & 0x7f) << 7).to_f64()
                * 256.0
        }
        (Scalar::Fp8E5, &[code]) => f16::from_le_bytes([0, code]).to_f64(),
        (Scalar::Fp16, &[a, b]) => f16::from_le_bytes([a, b]).to_f64(),
        (Scalar::Bf16, &[a, b]) => bf16::from_le_bytes([a, b]).to_f64(),
        (Scalar::Fp32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
        (Scalar::Fp64, _) => f64::from_bits(bits(bytes)),
        _ => integer(scalar, bytes) as f64,
    }
}

pub fn push_integer(scalar: Scalar, value: i128, bytes: &mut Vec<u8>) {
    bytes.extend(&value.to_le_bytes()[..size(scalar)]);
}

/// Rounds to the nearest value of a float type. fp8 saturates, as GPUs do.
pub fn push_float(scalar: Scalar, value: f64, bytes: &mut Vec<u8>) {
    match scalar {
        Scalar::Fp8E4Nv | Scalar::Fp8E5 => bytes.push(nearest_fp8(scalar, value)),
        // Through `float`, as the launcher narrows scalars.
        Scalar::Fp16 => bytes.extend(f16::from_f32(narrow(value)).to_le_bytes()),
        Scalar::Bf16 => bytes.extend(bf16::from_f32(narrow(value)).to_le_bytes()),
        Scalar::Fp32 => bytes.extend(narrow(value).to_le_bytes()),
        _ => bytes.extend(value.to_le_bytes()),
    }
}

#[expect(clippy::cast_possible_truncation, reason = "rounding is the purpose")]
fn narrow(value: f64) -> f32 {
    value as f32
}

fn nearest_fp8(scalar: Scalar, value: f64) -> u8 {
    let sign = if value.is_sign_negative() { 0x80 } else { 0 };
    let (mut low, mut high) = match scalar {
        _ if value.is_nan() => return 0x7f,
        Scalar::Fp8E5 if value.is_infinite() => return sign | 0x7c,
        Scalar::Fp8E5 => (0, 0x7b),
        _ => (0, 0x7e),
    };
    while low < high {
        let code = u8::midpoint(low, high);
        let boundary = number(scalar, &[code]).midpoint(number(scalar, &[code + 1]));
        if value.abs() < boundary || (value.abs() == boundary && code.is_multiple_of(2)) {
            high = code;
        } else {
            low = code + 1;
        }
    }
    sign | low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fp8_has_its_published_limits_and_every_code_survives() {
        assert_eq!(number(Scalar::Fp8E4Nv, &[0x7e]), 448.0);
        assert_eq!(number(Scalar::Fp8E4Nv, &[0x81]), -1.0 / 512.0);
        assert_eq!(number(Scalar::Fp8E5, &[0x7b]), 57344.0);
        assert_eq!(nearest_fp8(Scalar::Fp8E4Nv, 1e9), 0x7e);
        assert_eq!(number(Scalar::Fp8E4Nv, &[nearest_fp8(Scalar::Fp8E4Nv, 17.0)]), 16.0);
        for scalar in [Scalar::Fp8E4Nv, Scalar::Fp8E5] {
            for code in (0..=255).filter(|&code| !number(scalar, &[code]).is_nan()) {
                assert_eq!(nearest_fp8(scalar, number(scalar, &[code])), code);
            }
        }
    }

    #[test]
    fn integers_survive_at_their_limits_and_float_poison_is_nan() {
        for scalar in Scalar::all() {
            let Some(range) = scalar.range() else {
                assert!(number(scalar, &vec![poison(scalar); size(scalar)]).is_nan());
                continue;
            };
            for limit in [*range.start(), *range.end()] {
                let mut bytes = Vec::new();
                push_integer(scalar, limit, &mut bytes);
                assert_eq!(integer(scalar, &bytes), limit);
            }
        }
    }
}
