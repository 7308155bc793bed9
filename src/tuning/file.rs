//! The tuning file on disk: JSON with one sorted line for each bucket, so that diffs are small.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Entry, Key, Tuning};
use crate::model::Expr;
use crate::yaml::{self, Node};

const FORMAT: u32 = 1;

impl Tuning {
    pub fn read(path: &Path) -> Result<Self> {
        let document = match yaml::read(path) {
            Err(error) if !path.is_file() => return Err(error),
            document => document,
        };
        document.and_then(|document| parse(&document)).with_context(|| {
            format!(
                "{} is not a usable tuning file; restore it, or delete it and tune again with `smoke-run --tune`",
                path.display()
            )
        })
    }

    pub fn to_text(&self) -> String {
        let line = |(key, entry): (&Key, &Entry)| {
            let fields = [
                ("function", json!(key.function)),
                ("device", json!(key.device)),
                ("arch", json!(key.arch)),
                ("tune_by", json!(entry.tune_by)),
                ("bucket", json!(key.bucket)),
                ("variants", json!(entry.labels)),
            ];
            let fields = fields.map(|(name, value)| format!("\"{name}\": {value}"));
            format!("\n    {{{}}}", fields.join(", "))
        };
        let lines: Vec<String> = self.entries.iter().map(line).collect();
        format!("{{\n  \"format\": {FORMAT},\n  \"picks\": [{}\n  ]\n}}\n", lines.join(","))
    }
}

fn parse(document: &Node) -> Result<Tuning> {
    // A later format may have other keys, so the number comes first.
    let entries = document.entries("a tuning file")?;
    if let Some(format) = entries.iter().find(|entry| entry.name == "format")
        && format.value.integer::<u32>()? != FORMAT
    {
        let cause = format!("this kernelkiln reads format {FORMAT}");
        return Err(format.value.place.error(cause, "upgrade kernelkiln"));
    }
    let fields = document.fields("a tuning file", &["format", "picks"])?;
    fields.require("format", "1")?;
    let mut tuning = Tuning::default();
    for node in fields.require("picks", "[]")?.items() {
        let (key, entry) = parse_pick(node)?;
        let (labels, place) = (entry.labels.clone(), entry.place.clone());
        if tuning.entries.insert(key, entry).is_some_and(|earlier| earlier.labels != labels) {
            return Err(place.error("this bucket is tuned twice", "delete one of the two lines"));
        }
    }
    Ok(tuning)
}

fn parse_pick(node: &Node) -> Result<(Key, Entry)> {
    let fields =
        node.fields("a pick", &["function", "device", "arch", "tune_by", "bucket", "variants"])?;
    let text = |key, example| fields.require(key, example)?.text("a name").map(str::to_owned);
    let list = |key| fields.require(key, "[]").map(Node::items);
    let arch = fields.require("arch", "sm_90")?;
    let key = Key {
        function: text("function", "matmul_fp16")?,
        device: text("device", "cpu")?,
        arch: arch.text("a name")?.parse().map_err(|why| arch.place.error(why, "correct it"))?,
        bucket: list("bucket")?.iter().map(Node::integer).collect::<Result<_>>()?,
    };
    let expression = |node: &Node| {
        node.text("an expression")?.parse::<Expr>().map_err(|_| node.expected("an expression"))
    };
    let label = |node: &Node| node.text("a variant's label").map(str::to_owned);
    let entry = Entry {
        tune_by: list("tune_by")?.iter().map(expression).collect::<Result<_>>()?,
        labels: list("variants")?.iter().map(label).collect::<Result<_>>()?,
        place: fields.require("function", "")?.place.clone(),
    };
    if key.bucket.len() != entry.tune_by.len() || entry.labels.is_empty() {
        let cause = "a pick needs a variant, and a number in `bucket` for each of `tune_by`";
        return Err(entry.place.error(cause, "delete this line"));
    }
    Ok((key, entry))
}
