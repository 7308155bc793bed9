//! Reads the keys that a kernel sets and that each of its `configs` may override.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use indexmap::IndexMap;

use super::Library;
use super::read::{self, Types, Written};
use super::source::{self, Source};
use crate::diagnostic::Place;
use crate::model::{Backend, Target, Value};
use crate::plan::Compiler;
use crate::yaml::{Data, Entry, Fields, Node};

pub const KEYS: [&str; 11] = [
    "source",
    "entry",
    "targets",
    "constants",
    "options",
    "aligned",
    "when",
    "grid",
    "block",
    "shared",
    "flags",
];

/// Each name's values, of which every combination is a variant.
pub type Sweep = IndexMap<String, Vec<Value>>;

#[derive(Clone, Default)]
pub struct Config {
    pub sources: Vec<Source>,
    pub entry: Option<String>,
    /// Those of the library that are left.
    pub targets: Vec<Target>,
    pub constants: Sweep,
    pub options: Sweep,
    /// Sets of names, each of which one variant assumes.
    pub aligned: Vec<Vec<(String, Place)>>,
    pub when: Option<Written>,
    pub grid: Vec<Written>,
    pub block: Vec<Written>,
    pub shared: Option<Written>,
    pub flags: Vec<String>,
    /// As [`crate::plan::Places::keys`].
    pub places: HashMap<String, Place>,
}

impl Config {
    /// This config, with the keys that `fields` sets.
    pub fn with(
        mut self,
        fields: &Fields,
        types: &Types,
        cuda_compiler: Compiler,
        library: &Library,
    ) -> Result<Self> {
        for Entry { name, place, value } in
            fields.all().iter().filter(|entry| !entry.value.is_null())
        {
            self.places.insert(
                (*name).to_owned(),
                if matches!(*name, "source" | "entry") { &value.place } else { *place }.clone(),
            );
            match *name {
                "source" => self.sources = source::read(value, cuda_compiler, library)?,
                "entry" => {
                    self.entry = Some(value.text("the kernel's name in its source")?.to_owned())
                }
                "targets" => self.targets = narrow(&library.targets, value)?,
                "constants" => {
                    add_sweep(&mut self.constants, name, value, types, &mut self.places)?
                }
                "options" => add_sweep(&mut self.options, name, value, types, &mut self.places)?,
                "aligned" => self.aligned = alignment_tiers(value)?,
                "when" => self.when = Some(read::expression(value)?),
                "grid" => self.grid = dimensions(value)?,
                "block" => self.block = dimensions(value)?,
                "shared" => self.shared = Some(read::expression(value)?),
                "flags" => self.flags = flags(value)?,
                _ => {}
            }
        }
        Ok(self)
    }

    /// The source to compile for `target`, if this config builds for it.
    pub fn source_for(&self, target: &Target) -> Option<&Source> {
        self.sources
            .iter()
            .find(|source| source.backend == target.backend())
            .filter(|_| self.targets.contains(target))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Written> {
        self.when.iter().chain(&self.grid).chain(&self.block).chain(&self.shared)
    }
}

/// A backend's name stands for all its targets.
fn narrow(targets: &[Target], node: &Node) -> Result<Vec<Target>> {
    let mut wanted = HashSet::new();
    for (name, place) in read::words(node, "a target")? {
        match name.parse::<Backend>() {
            Ok(backend) => {
                wanted.extend(targets.iter().filter(|target| target.backend() == backend).cloned())
            }
            Err(_) => _ = wanted.insert(read::target(name, place)?),
        }
    }
    Ok(targets.iter().filter(|target| wanted.contains(target)).cloned().collect())
}

fn add_sweep(
    sweep: &mut Sweep,
    key: &str,
    node: &Node,
    types: &Types,
    places: &mut HashMap<String, Place>,
) -> Result<()> {
    let read_value = if key == "constants" { read::constant } else { read::value };
    for entry in node.entries("a map from each name to its value, or to a list of values")? {
        let name = read::variable(&entry)?;
        if entry.value.is_null() && entry.value.place.text().is_empty() {
            return Err(entry.place.error(
                format!("`{name}` has no value"),
                "write one, or `null` for Python's None",
            ));
        }
        let mut values = entry
            .value
            .items()
            .iter()
            .map(|item| read_value(item, types))
            .collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        values.retain(|value| seen.insert(format!("{value:?}")));
        if values.is_empty() {
            return Err(entry
                .value
                .place
                .error(format!("the sweep of `{name}` is empty"), "list at least one value"));
        }
        places.insert(format!("{key}.{name}"), entry.place.clone());
        sweep.insert(name.to_owned(), values);
    }
    Ok(())
}

fn alignment_tiers(node: &Node) -> Result<Vec<Vec<(String, Place)>>> {
    let nested = node.items().iter().any(|item| matches!(item.data, Data::List(_)));
    let tier = |node| {
        let names = read::words(node, "an argument's name")?;
        Ok(names.into_iter().map(|(name, place)| (name.to_owned(), place.clone())).collect())
    };
    if nested { node.items() } else { std::slice::from_ref(node) }.iter().map(tier).collect()
}

fn dimensions(node: &Node) -> Result<Vec<Written>> {
    let axes = read::expressions(node)?;
    if (1..=3).contains(&axes.len()) {
        return Ok(axes);
    }
    Err(node.place.error(format!("this has {} axes", axes.len()), "give one, two or three"))
}

/// A list holds one flag in each item; plain text is split as a shell would split it.
fn flags(node: &Node) -> Result<Vec<String>> {
    if let Data::Text(text) = &node.data {
        return shlex::split(text).ok_or_else(|| {
            node.place.error("these flags have an open quote", "write them as a list")
        });
    }
    node.items().iter().map(|item| item.text("a compiler flag").map(str::to_owned)).collect()
}
