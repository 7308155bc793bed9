//! Reads YAML (and so JSON) into a tree in which every node knows its place in the file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use crate::diagnostic::{Place, SourceText, suggest};
use crate::files;

const MAX_FILE_SIZE: u64 = 16 << 20;
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 2_000_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub data: Data<Node>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Data<N> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<N>),
    Map(Vec<(N, N)>),
}

pub fn read(path: &Path) -> Result<Node> {
    parse(path.display().to_string(), files::read_text(path, MAX_FILE_SIZE)?)
}

pub fn parse(name: String, text: String) -> Result<Node> {
    let source = Arc::new(SourceText { name, text });
    let options = serde_saphyr::options! {
        // Otherwise the dimensions `N` and `y` are booleans.
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_with_options(&source.text, options) {
        Ok(raw) => Ok(locate(raw, &source)),
        Err(error) => Err(explain(&error, &source)),
    }
}

fn explain(error: &serde_saphyr::Error, source: &Arc<SourceText>) -> anyhow::Error {
    let place = error.location().map_or_else(|| Place::file(&source.name), |at| point(at, source));
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let remedy = if error.budget_breach().is_some() {
        &format!("the limits are {MAX_DEPTH} levels and {MAX_NODES} values; split the file")
    } else if place.text() == "*" {
        "YAML reads a leading `*` as an alias: write a pointer as `fp32*`, or quote it as \"*fp32\""
    } else if cause.contains("duplicate") {
        "remove or rename one of the two"
    } else if let Some(line) = source.text.lines().position(|line| line.contains('\u{a0}')) {
        &format!(
            "line {} has a no-break space, as text from a web page may; type a plain one",
            line + 1
        )
    } else if place.text() == "`" {
        "remove the Markdown fence"
    } else {
        "check the indentation (spaces, not tabs), the brackets and the quotes near here"
    };
    place.error(cause, remedy)
}

/// Syntax errors come with a line and a column only.
fn point(location: Location, source: &Arc<SourceText>) -> Place {
    let before = |number: u64| usize::try_from(number.saturating_sub(1)).unwrap_or(usize::MAX);
    let line: usize =
        source.text.split_inclusive('\n').take(before(location.line())).map(str::len).sum();
    let (column, found) =
        source.text[line..].char_indices().nth(before(location.column())).unwrap_or((0, ' '));
    Place::new(source, line + column..line + column + found.len_utf8())
}

fn place(location: Location, source: &Arc<SourceText>) -> Place {
    let size = |bytes: Option<u64>| bytes.and_then(|n| usize::try_from(n).ok()).unwrap_or(0);
    let start = size(location.span().byte_offset());
    Place::new(source, start..start + size(location.span().byte_len()))
}

fn locate(raw: Raw, source: &Arc<SourceText>) -> Node {
    let child = |raw| locate(raw, source);
    let data = match raw.0.value {
        Data::Null => Data::Null,
        Data::Bool(value) => Data::Bool(value),
        Data::Int(value) => Data::Int(value),
        Data::Float(value) => Data::Float(value),
        Data::Text(value) => Data::Text(value),
        Data::List(items) => Data::List(items.into_iter().map(child).collect()),
        Data::Map(pairs) => {
            Data::Map(pairs.into_iter().map(|(k, v)| (child(k), child(v))).collect())
        }
    };
    Node { data, place: place(raw.0.defined, source) }
}

impl Node {
    /// The error for a node of the wrong kind. `wanted` reads like "a list of names".
    pub fn expected(&self, wanted: &str) -> anyhow::Error {
        let found = match self.data {
            Data::Null => "nothing",
            Data::Bool(_) => "a boolean",
            Data::Int(_) | Data::Float(_) => "a number",
            Data::Text(_) => "text",
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
        };
        self.place.error(format!("found {found} where {wanted} belongs"), format!("write {wanted}"))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_quoted(&self) -> bool {
        self.place.text().starts_with(['"', '\''])
    }

    pub fn text(&self, wanted: &str) -> Result<&str> {
        match &self.data {
            Data::Text(text) => Ok(text),
            Data::Bool(_) | Data::Int(_) | Data::Float(_) => Ok(self.place.text()),
            _ => Err(self.expected(wanted)),
        }
    }

    pub fn bool(&self) -> Result<bool> {
        match self.text("true or false")?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let value = match &self.data {
            Data::Int(value) => Some(*value),
            Data::Text(text) => text.trim().parse().ok(),
            // Printing drops the fraction of `1e3` or `64.0`, and of nothing else.
            Data::Float(value) if value.abs() < 9e15 && !self.place.text().starts_with('0') => {
                value.to_string().parse().ok()
            }
            _ => None,
        };
        let value = value.ok_or_else(|| self.expected("a whole number, with no leading zero"))?;
        let range = format!("it must fit in {}", std::any::type_name::<T>());
        T::try_from(value).map_err(|_| self.place.error(format!("{value} is out of range"), range))
    }

    pub fn float(&self) -> Result<f64> {
        match self.data {
            Data::Float(value) => Ok(value),
            Data::Int(value) => Ok(value as f64),
            _ => {
                let text = self.text("a number")?.trim();
                // YAML spells the special values `.inf` and `.nan`.
                let special = || text.to_lowercase().replace(".inf", "inf").replace(".nan", "nan");
                text.parse().or_else(|_| special().parse()).map_err(|_| self.expected("a number"))
            }
        }
    }

    /// A list's items. Any other value is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.data {
            Data::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A map whose keys the user chooses.
    pub fn entries(&self, wanted: &str) -> Result<Vec<Entry<'_>>> {
        match &self.data {
            Data::Null => Ok(Vec::new()),
            Data::Map(pairs) => pairs
                .iter()
                .map(|(key, value)| {
                    Ok(Entry { name: key.text("a name")?, place: &key.place, value })
                })
                .collect(),
            _ => Err(self.expected(wanted)),
        }
    }

    /// A map with fixed keys. `owner` reads like "a kernel". Keys that start with `x-` are the
    /// user's own, for anchors to merge from.
    pub fn fields<'a>(&'a self, owner: &'a str, keys: &[&str]) -> Result<Fields<'a>> {
        let fields = self.open_fields(owner)?;
        let known = |entry: &&Entry| keys.contains(&entry.name) || entry.name.starts_with("x-");
        if let Some(unknown) = fields.entries.iter().find(|entry| !known(entry)) {
            let cause = format!("unknown key `{}` in {owner}", unknown.name);
            return Err(unknown.place.error(cause, unknown.remedy(keys)));
        }
        Ok(fields)
    }

    /// As [`Self::fields`], for another tool's format, whose other keys are none of our business.
    pub fn open_fields<'a>(&'a self, owner: &'a str) -> Result<Fields<'a>> {
        let entries = self.entries(&format!("{owner} (a map of `key: value`)"))?;
        Ok(Fields { owner, place: &self.place, entries })
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub place: &'a Place,
    pub value: &'a Node,
}

impl Entry<'_> {
    /// What to do about a key that is none of `known`.
    pub fn remedy<T: AsRef<str>>(&self, known: impl IntoIterator<Item = T>) -> String {
        match self.name {
            name if name.ends_with(')') => {
                "inside { }, quote an expression that has a comma".into()
            }
            name if name.contains(':') => "put a space after the colon".into(),
            name => suggest(name, known),
        }
    }
}

pub struct Fields<'a> {
    owner: &'a str,
    place: &'a Place,
    entries: Vec<Entry<'a>>,
}

impl<'a> Fields<'a> {
    /// A key that is left empty counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.get_nullable(key).filter(|value| !value.is_null())
    }

    /// As [`Self::get`], for a key where a written `null` means something.
    pub fn get_nullable(&self, key: &str) -> Option<&'a Node> {
        self.entry(key).map(|entry| entry.value)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.name == key)
    }

    pub fn all(&self) -> &[Entry<'a>] {
        &self.entries
    }

    pub fn require(&self, key: &str, example: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| {
            let cause = format!("{} needs `{key}`", self.owner);
            self.place.error(cause, format!("add a line such as `{key}: {example}`"))
        })
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Raw(Spanned<Data<Raw>>);

impl<'de> Deserialize<'de> for Data<Raw> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Data<Raw>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Data::Null)
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(Data::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Data::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Data::Int(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(Data::Int(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Data::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Data::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Data::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Self::Value, A::Error> {
        let pairs = std::iter::from_fn(|| pairs.next_entry().transpose());
        pairs.collect::<Result<_, _>>().map(Data::Map)
    }
}
