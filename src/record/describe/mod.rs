//! Writes the manifest that a history of calls describes.

mod groups;
mod signature;
mod variants;

use std::path::Path;

use indexmap::IndexMap;

use self::groups::Group;
use self::signature::{Arg, Host, Signature, integer_type};
use self::variants::Config;
use super::document::{Document, Map};
use super::history::{Call, History, Kernel, Passed};
use crate::model::{Expr, Value, Values};

pub struct Entry {
    /// Which of the history's kernels it is for.
    pub kernel: usize,
    /// The indices of its calls among that kernel's.
    pub calls: Vec<usize>,
    pub document: Document,
    /// What the user should know about it.
    pub notes: Vec<String>,
}

/// The manifest's kernels, by key. `data` is the folder of the recordings.
pub fn describe(history: &History, data: &str) -> IndexMap<String, Entry> {
    let mut entries = IndexMap::new();
    for (index, kernel) in history.kernels.iter().enumerate() {
        let groups = groups::split(kernel);
        for group in &groups {
            let stem = key(group, &groups[0], &history.kernels[..index]);
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let mut keys = std::iter::once(stem.clone()).chain(numbered);
            let key = keys.find(|key| !entries.contains_key(key)).unwrap_or(stem.clone());
            let signature = Signature::of(group);
            let (document, notes) = (kernel_entry(&signature, &key, data), notes(&signature));
            let calls = group.calls.iter().filter_map(|call| {
                kernel.calls.iter().position(|other| std::ptr::eq(other, *call))
            });
            entries.insert(key, Entry { kernel: index, calls: calls.collect(), document, notes });
        }
    }
    entries
}

/// Recording more never changes the keys that are there: only later namesakes get longer ones.
fn key(group: &Group, first: &Group, earlier: &[Kernel]) -> String {
    let kernel = group.kernel;
    let mut words = vec![kernel.entry.clone()];
    if earlier.iter().any(|other| other.entry == kernel.entry && other.source != kernel.source) {
        let file = Path::new(&kernel.source).file_stem().unwrap_or_default();
        words.insert(0, file.to_string_lossy().into_owned());
    }
    let (call, first_call) = (group.calls[0], first.calls[0]);
    let mut differences = group
        .parameters()
        .map(|parameter| group.fixed(parameter, call))
        .zip(group.parameters().map(|parameter| group.fixed(parameter, first_call)))
        .filter(|(own, other)| own != other);
    words.extend(differences.next().map(|(own, _)| own));
    identifier(&words.join("_"))
}

/// The letters and digits of `text`, as a name in C.
pub fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("k{name}") }
}

fn notes(signature: &Signature) -> Vec<String> {
    let group = signature.group;
    let mut notes = Vec::new();
    if signature.hosts.values().any(|host| matches!(host, Host::GridAxis(_))) {
        notes.push("The caller passes the grid, as no formula for it follows from the code.");
    }
    if group.kernel.tuner.is_some() && !group.is_tunable {
        notes.push("Only the configs that the autotuner chose are built, as Python code depends on the config.");
    }
    if group.kernel.tuner.as_ref().is_some_and(|tuner| tuner.hooked) {
        notes.push("The caller must do what the config's pre_hook does, such as clearing outputs.");
    }
    if group.calls.iter().all(|call| !call.is_test && call.has_integer_tensors()) {
        notes.push("No test, as random integers could be invalid indices. Add `inputs` and record again, or pass --save-data.");
    }
    notes.into_iter().map(str::to_owned).collect()
}

fn kernel_entry(signature: &Signature, key: &str, data: &str) -> Document {
    let (group, kernel) = (signature.group, signature.group.kernel);
    let variable = Variable::of(group);
    let mut variants = variants::choose(signature);
    let mut entry = Map::new();
    entry.insert("source".into(), Document::word(&kernel.source));
    if key != kernel.entry {
        entry.insert("entry".into(), Document::word(&kernel.entry));
    }
    entry.insert("includes".into(), Document::words(&kernel.includes));
    if let Some(types) = group.variable() {
        let types = Document::words(indexmap::IndexSet::<_>::from_iter(types));
        entry.insert("types".into(), Document::map([(&variable.0, types)]));
    }
    let args = signature.args.iter().map(|arg| {
        let specialize = variants.specialize.remove(&arg.parameter.name);
        (&arg.parameter.name, argument(signature, arg, specialize, &variable))
    });
    entry.insert("args".into(), Document::map(args));
    let hosts = signature.hosts.keys().map(|name| {
        let values = group.calls.iter().filter_map(|call| signature.host_value(name, call));
        (name, Document::word(integer_type(values)))
    });
    entry.insert("host_args".into(), Document::map(hosts));
    let first = &group.calls[0].formulas.requires;
    let requires = first.iter().filter(|condition| {
        group.calls.iter().all(|call| call.formulas.requires.contains(condition))
            && signature.describes_call(condition)
            && condition.names().iter().any(|name| !signature.constants.contains_key(*name))
            && !is_trivial(condition)
    });
    entry.insert("requires".into(), expressions(requires));
    entry.insert(
        "aligned".into(),
        match signature.alignments().as_slice() {
            [only] => Document::words(only),
            tiers => Document::List(tiers.iter().map(Document::words).collect()),
        },
    );
    add_configs(&mut entry, signature, variants.configs, &variable);
    entry.insert("grid".into(), expressions(&signature.grid));
    let tests = group.calls.iter().enumerate().filter(|(_, call)| call.is_test);
    let tests = tests.map(|(index, call)| {
        let typing =
            group.variable().map(|types| (variable.0.clone(), Document::word(types[index])));
        Document::Map(typing.into_iter().chain(test(signature, call, data)).collect())
    });
    entry.insert("tests".into(), Document::List(tests.collect()));
    entry.retain(|_, value| !value.is_empty());
    Document::Map(entry)
}

fn is_trivial(condition: &Expr) -> bool {
    matches!(condition.operands(), [left, right] if left == right)
}

/// The name of the type variable.
struct Variable(String);

impl Variable {
    fn of(group: &Group) -> Self {
        let names = ["T", "DTYPE", "ELEMENT"].map(str::to_owned).into_iter();
        let mut names = names.chain((2..).map(|number| format!("T{number}")));
        let is_free = |name: &String| {
            group
                .calls
                .iter()
                .all(|call| !call.args.contains_key(name) && !call.hosts.contains_key(name))
        };
        Self(names.find(is_free).unwrap_or_default())
    }
}

fn expressions<'a>(list: impl IntoIterator<Item = &'a Expr>) -> Document {
    Document::List(list.into_iter().map(expression).collect())
}

fn expression(expr: &Expr) -> Document {
    match expr {
        Expr::Int(value) => Document::Int((*value).into()),
        _ => Document::word(expr),
    }
}

fn argument(
    signature: &Signature,
    arg: &Arg,
    specialize: Option<Vec<Option<Value>>>,
    variable: &Variable,
) -> Document {
    let (group, parameter) = (signature.group, arg.parameter);
    let constness = if parameter.read_only { "const " } else { "" };
    let ty = match group.types_of(parameter).first() {
        None => signature.scalar_type(parameter).to_string(),
        Some(_) if group.follows_variable(parameter) => format!("{constness}{}*", variable.0),
        Some(scalar) => format!("{constness}{scalar}*"),
    };
    let block = match &group.calls[0].args[&parameter.name] {
        Passed::Pointer { block, .. } => block.as_deref().map(Document::integers),
        Passed::Value(_) => None,
    };
    let choice =
        |value: &Option<Value>| value.as_ref().map_or(Document::word("any"), Document::from);
    let shape = arg.shape.as_ref();
    let keys = [
        ("shape", shape.map(|shape| expressions(&shape.sizes))),
        ("strides", shape.and_then(|shape| shape.strides.as_ref()).map(expressions)),
        ("descriptor", block),
        ("value", arg.value.map(expression)),
        (
            "specialize",
            specialize.map(|values| Document::List(values.iter().map(choice).collect())),
        ),
    ];
    let keys = keys.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Document::map([("type", Document::word(ty))].into_iter().chain(keys)).abbreviated()
}

/// What all configs have in common is written once.
fn add_configs(entry: &mut Map, signature: &Signature, configs: Vec<Config>, variable: &Variable) {
    let group = signature.group;
    let documents = |values: &Values| -> Map {
        values.iter().map(|(name, value)| (name.clone(), value.into())).collect()
    };
    let mut constants = documents(&signature.constants);
    for parameter in group.parameters().filter(|one| !group.types_of(one).is_empty()) {
        if let (Some(dtype), true) =
            (constants.get_mut(&parameter.name), group.follows_variable(parameter))
        {
            *dtype = Document::word(&variable.0);
        }
    }
    let shared = |of: fn(&Config) -> &Values| {
        let mut values = configs.first().map(of).cloned().unwrap_or_default();
        values
            .retain(|name, value| configs.iter().all(|config| of(config).get(name) == Some(value)));
        documents(&values)
    };
    let options = shared(|config| &config.options);
    constants.extend(shared(|config| &config.constants));
    let own = |config: &Config| {
        let rest = |values: &Values, shared: &Map| {
            Document::map(
                documents(values).into_iter().filter(|(name, _)| !shared.contains_key(name)),
            )
        };
        let keys = [
            ("constants", rest(&config.constants, &constants)),
            ("options", rest(&config.options, &options)),
            ("when", config.when.as_ref().map_or(Document::Map(Map::new()), expression)),
        ];
        Document::map(keys.into_iter().filter(|(_, value)| !value.is_empty()))
    };
    let list: Vec<Document> = configs.iter().map(own).collect();
    entry.insert("constants".into(), Document::Map(constants));
    entry.insert("options".into(), Document::Map(options));
    match list.as_slice() {
        [Document::Map(only)] => entry.extend(only.clone()),
        _ => _ = entry.insert("configs".into(), Document::List(list)),
    }
    let keys = group
        .kernel
        .tuner
        .iter()
        .filter(|_| group.is_tunable && configs.len() > 1)
        .flat_map(|tuner| &tuner.keys);
    let is_size = |key: &&String| {
        let is_integer = |arg: &Arg| {
            group.types_of(arg.parameter).is_empty()
                && !signature.scalar_type(arg.parameter).is_float()
        };
        signature.args.iter().any(|arg| arg.parameter.name == **key && is_integer(arg))
            && signature.describes_call(&Expr::name(*key))
    };
    entry.insert("tune_by".into(), Document::words(keys.filter(is_size)));
}

fn test(signature: &Signature, call: &Call, data: &str) -> Map {
    let value = |arg: &Arg| match &call.args[&arg.parameter.name] {
        Passed::Value(value) => Some(value.into()),
        Passed::Pointer { layout, .. } => {
            let layout = layout.as_ref().filter(|_| arg.shape.is_none())?;
            let extent = [layout.extent()];
            Some(Document::integers(if layout.is_contiguous() && !layout.shape.is_empty() {
                &layout.shape
            } else {
                &extent
            }))
        }
    };
    let args = signature.args.iter().filter(|arg| arg.value.is_none());
    let args = args.filter_map(|arg| Some((arg.parameter.name.clone(), value(arg)?)));
    let hosts = signature.hosts.keys().filter_map(|name| {
        Some((name.clone(), Document::Int(signature.host_value(name, call)?.into())))
    });
    let recorded = call
        .recorded
        .iter()
        .map(|file| ("recorded".to_owned(), Document::word(format!("{data}/{file}"))));
    args.chain(hosts).chain(recorded).collect()
}
