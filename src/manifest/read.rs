//! Reads the small values that many keys share: names, types, constants and expressions.

use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use crate::diagnostic::{Place, suggest};
use crate::model::expr::{KEYWORDS, SM_COUNT, SyntaxError};
use crate::model::{Expr, Scalar, Target, Value, is_identifier};
use crate::yaml::{Data, Entry, Node};

pub const NAME_RULE: &str = "use ASCII letters, digits and `_`, and start with no digit";
const MAX_NAME_LENGTH: usize = 200;

/// The type that each type variable stands for in one function.
pub type Types = IndexMap<String, Scalar>;

/// An expression, and where it was written.
#[derive(Clone)]
pub struct Written {
    pub expr: Expr,
    pub place: Place,
}

pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn identifier<'a>(name: &'a str, place: &Place) -> Result<&'a str> {
    if name.len() > MAX_NAME_LENGTH {
        return Err(place
            .error("this name is too long", format!("the limit is {MAX_NAME_LENGTH} characters")));
    }
    if is_identifier(name) {
        Ok(name)
    } else {
        Err(place.error(format!("`{name}` cannot be a name in C"), NAME_RULE))
    }
}

/// The name of something that expressions can refer to.
pub fn variable<'a>(entry: &Entry<'a>) -> Result<&'a str> {
    if KEYWORDS.contains(&entry.name) || entry.name == SM_COUNT {
        let cause = format!("`{}` has a meaning of its own in expressions", entry.name);
        return Err(entry.place.error(cause, "choose another name"));
    }
    identifier(entry.name, entry.place)
}

pub fn path(name: &str) -> PathBuf {
    Path::new(name).components().filter(|part| *part != Component::CurDir).collect()
}

/// A list of words. `a, b` without brackets is one too.
pub fn words<'a>(node: &'a Node, wanted: &str) -> Result<Vec<(&'a str, &'a Place)>> {
    let mut words = Vec::new();
    for item in node.items() {
        let parts = item.text(wanted)?.split([',', ' ', ';']).filter(|part| !part.is_empty());
        words.extend(parts.map(|part| (part, &item.place)));
    }
    Ok(words)
}

/// One of a few keywords, in any case and with `_` for `-`.
pub fn choice<T: Copy>(node: &Node, what: &str, table: &[(&str, T)]) -> Result<T> {
    let text = node.text(&format!("the name of the {what}"))?;
    let wanted = text.trim().to_lowercase().replace('_', "-");
    let found = table.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value);
    found.ok_or_else(|| {
        node.place.error(
            format!("unknown {what} `{text}`"),
            suggest(text, table.iter().map(|(name, _)| name)),
        )
    })
}

pub fn target(name: &str, place: &Place) -> Result<Target> {
    let remedy = "targets look like sm_80, sm_90a, gfx942 or cpu";
    name.parse().map_err(|_| place.error(format!("unknown target `{name}`"), remedy))
}

pub fn scalar(name: &str, place: &Place, types: &Types) -> Result<Scalar> {
    types.get(name).copied().or(name.parse().ok()).ok_or_else(|| {
        let known =
            types.keys().map(String::as_str).chain(Scalar::all().map(|scalar| scalar.name()));
        place.error(format!("unknown type `{name}`"), suggest(name, known))
    })
}

/// As [`value`], or a Python value: `{python: EXPRESSION}` or an unquoted dotted name.
pub fn constant(node: &Node, types: &Types) -> Result<Value> {
    let is_dotted = |text: &str| text.contains('.') && text.split('.').all(is_python_identifier);
    match &node.data {
        Data::Map(_) => {
            let fields = node.fields("a Python constant", &["python"])?;
            let expression = fields.require("python", "Mode.ADD")?.text("a Python expression")?;
            Ok(Value::Python { python: expression.trim().to_owned() })
        }
        Data::Text(text) if !node.is_quoted() && is_dotted(text) => {
            let Some(member) = text.strip_prefix("tl.") else {
                return Ok(Value::DottedName { dotted_name: text.clone() });
            };
            // `tl.flaot16` is a misspelled dtype, and `tl.PropagateNan.ALL` is no dtype at all.
            let is_dtype_name = member.contains(|c: char| c.is_ascii_digit());
            value(node, types).or_else(|error| {
                if is_dtype_name { Err(error) } else { Ok(Value::Python { python: text.clone() }) }
            })
        }
        _ => value(node, types),
    }
}

fn is_python_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_numeric())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// A constant or an option. Quotes always make text.
pub fn value(node: &Node, types: &Types) -> Result<Value> {
    Ok(match &node.data {
        Data::Null => Value::Null,
        Data::Bool(value) => Value::Bool(*value),
        Data::Int(value) if *value > i64::MAX.into() => Value::Unsigned(node.integer()?),
        Data::Int(_) => Value::Int(node.integer()?),
        Data::Float(value) => Value::Float(*value),
        Data::Text(text) if node.is_quoted() => Value::Text(text.clone()),
        Data::Text(text) if text == "None" => Value::Null,
        Data::Text(text) if text.starts_with("tl.") || types.contains_key(text) => {
            Value::Dtype { dtype: scalar(text, &node.place, types)? }
        }
        Data::Text(text) => Value::Text(text.clone()),
        Data::List(_) | Data::Map(_) => {
            return Err(node.expected("a number, a boolean, text or null"));
        }
    })
}

/// A value for an argument of an integer type or `bool`.
pub fn integer_of_type(node: &Node, ty: Scalar) -> Result<Value> {
    if ty == Scalar::Bool && !matches!(node.data, Data::Int(_)) {
        return node.bool().map(Value::Bool);
    }
    let value: i128 = node.integer()?;
    if let Some(range) = ty.range().filter(|range| !range.contains(&value)) {
        let remedy = format!("it holds {} to {}", range.start(), range.end());
        return Err(node.place.error(format!("{value} does not fit in {ty}"), remedy));
    }
    Ok(match i64::try_from(value) {
        Ok(value) if ty == Scalar::Bool => Value::Bool(value != 0),
        Ok(value) => Value::Int(value),
        Err(_) => Value::Unsigned(node.integer()?),
    })
}

pub fn expression(node: &Node) -> Result<Written> {
    parse(node.text("an expression")?, &node.place)
}

/// YAML cuts an unquoted `[cdiv(n, 8)]` at the comma, so open brackets join items again.
pub fn expressions(node: &Node) -> Result<Vec<Written>> {
    let mut items = node.items().iter();
    let mut parsed = Vec::new();
    while let Some(first) = items.next() {
        let mut text = first.text("an expression")?.to_owned();
        let depth_of = |text: &str| {
            text.matches('(').count().cast_signed() - text.matches(')').count().cast_signed()
        };
        let mut depth = depth_of(&text);
        while depth > 0
            && !first.is_quoted()
            && let Some(next) = items.next()
        {
            let more = next.text("an expression")?;
            depth += depth_of(more);
            text.extend([", ", more]);
        }
        parsed.push(parse(&text, &first.place)?);
    }
    Ok(parsed)
}

fn parse(text: &str, place: &Place) -> Result<Written> {
    let located =
        |error: SyntaxError| place.within(text, error.span).error(error.cause, error.remedy);
    Ok(Written { expr: text.parse().map_err(located)?, place: place.clone() })
}
