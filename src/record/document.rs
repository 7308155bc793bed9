//! A manifest as plain values, and how it is spelled in YAML.

use std::fmt::{self, Display};

use indexmap::IndexMap;

use crate::model::{Scalar, Value};
use crate::yaml::{Data, Node};

pub type Map = IndexMap<String, Document>;

#[derive(Clone, Debug)]
pub enum Document {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Text, which is written in quotes if the flag is set or it needs them.
    Text(String, bool),
    List(Vec<Document>),
    Map(Map),
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one, _), Self::Text(other, _)) => one == other,
            (Self::List(one), Self::List(other)) => one == other,
            (Self::Map(one), Self::Map(other)) => one == other,
            (Self::Text(..) | Self::List(_) | Self::Map(_), _) => false,
            _ => self.to_string() == other.to_string(),
        }
    }
}

impl Document {
    pub fn word(text: impl Display) -> Self {
        Self::Text(text.to_string(), false)
    }

    pub fn words(words: impl IntoIterator<Item = impl Display>) -> Self {
        Self::List(words.into_iter().map(Self::word).collect())
    }

    pub fn integers(values: &[i64]) -> Self {
        Self::List(values.iter().map(|value| Self::Int((*value).into())).collect())
    }

    pub fn map(entries: impl IntoIterator<Item = (impl Display, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect())
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::List(items) if items.is_empty())
            || self.as_map().is_some_and(Map::is_empty)
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text, _) = self { Some(text) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.get(key)
    }

    /// A map's entries; none for any other value.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        self.as_map().into_iter().flatten()
    }

    pub fn without(&self, key: &str) -> Self {
        let others = self.entries().filter(|(other, _)| *other != key);
        Self::map(others.map(|(other, value)| (other, value.clone())))
    }

    /// A list's items. Any other value is a list of one.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// An argument that has only a `type` is written as just that.
    pub fn abbreviated(self) -> Self {
        self.get("type").filter(|_| self.entries().count() == 1).cloned().unwrap_or(self)
    }

    /// The lines of `key: self`, or of `- self` for no key, with no indentation of their own.
    pub fn lines(&self, key: Option<&str>) -> Vec<String> {
        let Some(key) = key else { return vec![format!("- {self}")] };
        let is_block = match self {
            Self::List(items) => items.iter().any(|item| item.as_map().is_some()),
            Self::Map(map) => ["args", "kernels"].contains(&key) || map.contains_key("source"),
            _ => false,
        };
        if !is_block || self.is_empty() {
            return vec![format!("{}: {self}", Self::word(key))];
        }
        let below: Vec<String> = match self {
            Self::List(items) => items.iter().flat_map(|item| item.lines(None)).collect(),
            _ => self.entries().flat_map(|(key, value)| value.lines(Some(key))).collect(),
        };
        [format!("{}:", Self::word(key))]
            .into_iter()
            .chain(below.iter().map(|line| format!("  {line}")))
            .collect()
    }
}

fn needs_quotes(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./*+-%<>=!() ".contains(c);
    let reserved = ["null", "true", "false", ".inf", ".nan"];
    !text.starts_with(|c: char| c.is_ascii_alphabetic() || "_./(".contains(c))
        || !text.chars().all(is_plain)
        || text.ends_with(' ')
        || reserved.contains(&text.to_lowercase().as_str())
        || (text.starts_with('.') && text.parse::<f64>().is_ok())
}

/// On one line.
impl Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bracketed =
            |open, parts: Vec<String>, close| write!(f, "{open}{}{close}", parts.join(", "));
        match self {
            Self::List(items) => bracketed('[', items.iter().map(Self::to_string).collect(), ']'),
            Self::Map(map) => bracketed(
                '{',
                map.iter().map(|(key, value)| format!("{}: {value}", Self::word(key))).collect(),
                '}',
            ),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::Float(value) if value.is_nan() => f.write_str(".nan"),
            Self::Float(value) => f.write_str(if *value > 0.0 { ".inf" } else { "-.inf" }),
            // JSON's strings are YAML's too.
            Self::Text(text, quoted) if *quoted || needs_quotes(text) => {
                serde_json::Value::from(&**text).fmt(f)
            }
            Self::Text(text, _) => f.write_str(text),
        }
    }
}

impl From<&Value> for Document {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(value) => Self::Int((*value).into()),
            Value::Unsigned(value) => Self::Int((*value).into()),
            Value::Float(value) => Self::Float(*value),
            // Without quotes, it could read as `None`, a type or a dotted name.
            Value::Text(text) => Self::Text(text.clone(), true),
            Value::DottedName { dotted_name } => Self::word(dotted_name),
            Value::Python { python } => Self::map([("python", Self::Text(python.clone(), true))]),
            Value::Dtype { dtype } => Self::word(format_args!("tl.{}", triton_name(*dtype))),
        }
    }
}

fn triton_name(scalar: Scalar) -> String {
    let name = scalar.name().replace("fp", "float").replace("bf", "bfloat");
    match name.split_at(1) {
        ("i", bits) => format!("int{bits}"),
        ("u", bits) => format!("uint{bits}"),
        _ => name.replace("bool", "int1"),
    }
}

impl From<&Node> for Document {
    fn from(node: &Node) -> Self {
        match &node.data {
            Data::Null => Self::Null,
            Data::Bool(value) => Self::Bool(*value),
            Data::Int(value) => Self::Int(*value),
            Data::Float(value) => Self::Float(*value),
            Data::Text(text) => Self::Text(text.clone(), node.is_quoted()),
            Data::List(items) => Self::List(items.iter().map(Self::from).collect()),
            Data::Map(pairs) => Self::map(
                pairs.iter().map(|(key, value)| (key.text("a key").unwrap_or(""), value.into())),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_the_same() {
        let words = [
            "",
            "a,b:c",
            "*fp16",
            "null",
            "1e5",
            ".5",
            "x # y",
            "é\n\"",
            "../a b.py",
            "n % 8 == 0",
            "-n",
            ".",
        ];
        let floats = [1e-5, 1.0, 1e21, -0.0, f64::NEG_INFINITY, f64::NAN].map(Document::Float);
        let document = Document::map([
            ("words", Document::words(words)),
            ("floats", Document::List(floats.into())),
        ]);
        let node = crate::yaml::parse("test".into(), document.to_string()).unwrap();
        assert_eq!(Document::from(&node), document);
    }

    #[test]
    fn dtypes_have_names_that_manifests_read() {
        assert!(Scalar::all().all(|scalar| triton_name(scalar).parse() == Ok(scalar)));
    }
}
