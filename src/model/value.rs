//! The values of constants, options and test arguments.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Scalar;

pub type Values = IndexMap<String, Value>;

/// Stored as the plain JSON value, except where JSON has none: `{"float": "inf"}`, `{"dtype": "fp16"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// Only above `i64::MAX`.
    Unsigned(u64),
    Float(#[serde(with = "float_or_name")] f64),
    Text(String),
    Dtype {
        dtype: Scalar,
    },
    /// For Triton: the Python value if the kernel's module binds the first name, and else text.
    DottedName {
        dotted_name: String,
    },
    /// For Triton: an expression that is evaluated in the kernel's module.
    Python {
        python: String,
    },
}

impl Value {
    /// The value for a consumer that evaluates no Python.
    pub fn to_plain_value(&self) -> Self {
        match self {
            Self::DottedName { dotted_name: text } | Self::Python { python: text } => {
                Self::Text(text.clone())
            }
            _ => self.clone(),
        }
    }

    /// The value as expressions see it.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Null => Some(0),
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            // Tuning files name variants by labels, in which a dotted name is written as text.
            Self::Text(text) | Self::DottedName { dotted_name: text } => write!(f, "{text:?}"),
            Self::Python { python } => write!(f, "python({python:?})"),
            Self::Dtype { dtype } => dtype.fmt(f),
        }
    }
}

mod float_or_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Finite(f64),
        Named { float: String },
    }

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = if value.is_finite() {
            Stored::Finite(*value)
        } else {
            Stored::Named { float: value.to_string() }
        };
        stored.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        match Stored::deserialize(deserializer)? {
            Stored::Finite(value) => Ok(value),
            Stored::Named { float } => float.parse().map_err(D::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_survives_json() {
        let text =
            r#"[null,true,-1,18446744073709551615,1.0,{"float":"-inf"},"bf16",{"dtype":"bf16"}]"#;
        let values: Vec<Value> = serde_json::from_str(text).unwrap();
        assert_eq!(values[4..6], [Value::Float(1.0), Value::Float(f64::NEG_INFINITY)]);
        assert_eq!(serde_json::to_string(&values).unwrap(), text);
    }
}
