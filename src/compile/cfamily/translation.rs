//! What one compiler call translates: a source file, its definitions and the entries wanted from it.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use indexmap::IndexMap;

use super::signature::{self, Passed};
use super::spelling::{self, Language};
use crate::compile::backend::Unit;
use crate::digest::Hasher;
use crate::model::Value;
use crate::plan::Job;

/// Generated code that names an entry counts as this file in a compiler's messages.
pub const ENTRY_FILE: &str = "kiln-entry-";

/// Starts the name of each variable of [`Translation::ending_with_addresses`].
pub const ADDRESS: &str = "kiln_address_";

const C_TYPE_KEYWORDS: [&str; 9] =
    ["_Bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"];

pub struct Translation<'a> {
    pub language: Language,
    /// Never empty, and without repeats.
    pub entries: Vec<EntryPoint<'a>>,
    pub entry_of_job: Vec<usize>,
    /// What goes before the user's source.
    pub opening: String,
    /// What goes between the source and the code for the entries.
    closing: String,
}

pub struct EntryPoint<'a> {
    /// The first that wants it.
    pub job: &'a Job,
    /// With types and constants filled in.
    pub expression: String,
    pub passed: Vec<Passed>,
}

/// Adds all that a job's compiler call depends on, but for its entries.
pub fn identity(hasher: Hasher, job: &Job) -> Hasher {
    let recipe = &job.recipe;
    hasher
        .value(&(&recipe.source, recipe.compiler, recipe.abi, &recipe.includes, &recipe.flags))
        .value(&(recipe.line_info, &job.target, definitions(job)))
}

/// Each type variable, constant and specialized argument, with its manifest key.
fn bindings(job: &Job) -> impl Iterator<Item = (&'static str, &str, Value)> {
    let types = job.function.types.iter();
    let values = [("constants", &job.constants), ("args", &job.specialized)].into_iter();
    let values = values.flat_map(|(key, values)| {
        values.iter().map(move |(name, value)| (key, name.as_str(), value.clone()))
    });
    types.map(|(name, &dtype)| ("types", name.as_str(), Value::Dtype { dtype })).chain(values)
}

/// The bindings that reach the source by name. A macro would destroy a parameter of that name.
fn definitions(job: &Job) -> Vec<(&'static str, &str, Value)> {
    let is_defined = |name: &str| {
        Language::of(job).has_macros()
            && !spelling::words(&job.recipe.entry).any(|word| word == name)
            && job.function.kernel_args().all(|arg| arg.name != name)
    };
    bindings(job).filter(|(_, name, _)| is_defined(name)).collect()
}

fn spell(job: &Job, key: &str, name: &str, value: &Value) -> Result<String> {
    Language::of(job).value(value).ok_or_else(|| {
        job.place(&format!("{key}.{name}")).error(
            format!("`{name}` is {value}, which cannot stand in C source"),
            "write one line of code, with no comment and no closing backslash",
        )
    })
}

fn expression(job: &Job) -> Result<String> {
    let place = job.place("entry");
    let mut expression = String::new();
    for word in spelling::words(job.recipe.entry.trim()) {
        // A function may share its name with an argument.
        let is_arg = job.function.arg(word).is_some();
        let is_function = is_arg && !expression.contains('<');
        match bindings(job).find(|(_, name, _)| *name == word) {
            Some((key, name, value)) if !is_function => {
                expression += &spell(job, key, name, &value)?
            }
            None if is_arg && !is_function && !expression.ends_with("::") => {
                return Err(place.error(
                    format!("{}: `{word}` has no value at build time", job.title()),
                    "list its values under `specialize`, without `any`",
                ));
            }
            _ => expression += word,
        }
    }
    if expression.is_empty() || !spelling::is_one_line(&expression) {
        return Err(
            place.error("this names no function", "write a name, or one such as `gelu<T, 4>`")
        );
    }
    Ok(expression)
}

/// An include for each type among `values` that needs one.
fn includes(language: Language, values: impl Iterator<Item = Value>) -> String {
    let header = |value| match value {
        Value::Dtype { dtype } => language.scalar(dtype).1,
        _ => None,
    };
    let headers: BTreeSet<&str> = values.filter_map(header).collect();
    headers.iter().map(|header| format!("#include <{header}>\n")).collect()
}

impl<'a> Translation<'a> {
    pub fn of(unit: &Unit<'a>) -> Result<Self> {
        let (job, language) = (unit[0], Language::of(unit[0]));
        let mut entries = IndexMap::new();
        let mut entry_of_job = Vec::new();
        for &job in unit {
            let entry = entries.entry((expression(job)?, signature::passed(job)?));
            entry_of_job.push(entry.index());
            entry.or_insert(job);
        }
        let entry = |((expression, passed), job)| EntryPoint { job, expression, passed };
        let entries: Vec<EntryPoint> = entries.into_iter().map(entry).collect();

        let defined = definitions(job);
        let mut opening = includes(language, defined.iter().map(|(.., value)| value.clone()));
        let mut closing = "\n\n#line 1 \"constants\"\n".to_owned();
        for (key, name, value) in &defined {
            let code = spell(job, key, name, value)?;
            // A typedef leaves `template <typename T>` whole, and the macro answers `#ifndef T`.
            match value {
                Value::Dtype { .. } => {
                    writeln!(opening, "typedef {code} {name};\n#define {name} {name}")
                }
                _ => writeln!(opening, "#define {name} {code}"),
            }?;
            // A compiler would only warn, and the launcher would go on with the manifest's value.
            if matches!(value, Value::Int(_) | Value::Bool(_)) {
                let cause =
                    format!("the source redefines {name}; put its own value in #ifndef {name}");
                writeln!(
                    closing,
                    "#if defined({name}) && ({name}) != {code}\n#error \"{cause}\"\n#endif"
                )?;
            }
            writeln!(closing, "#undef {name}")?;
        }
        // After `#define int long`, the check would compare the source's type with itself.
        if language == Language::C {
            closing.extend(C_TYPE_KEYWORDS.map(|keyword| format!("#undef {keyword}\n")));
        }
        if language.has_macros() {
            let used = entries.iter().flat_map(|entry| bindings(entry.job));
            closing += &includes(language, used.map(|(.., value)| value));
        }
        if language.is_cpp() {
            opening.insert_str(0, signature::CHECKER);
        }
        Ok(Self { language, entries, entry_of_job, opening, closing })
    }

    pub fn job(&self) -> &'a Job {
        self.entries[0].job
    }

    /// What goes after the user's source: the type checks, and `code` for each entry.
    pub fn ending(&self, code: impl Fn(usize, &EntryPoint) -> String) -> String {
        self.ending_after("", code)
    }

    /// As [`Self::ending`]. A variable for each entry instantiates it, and tells its symbol.
    pub fn ending_with_addresses(&self) -> String {
        self.ending(|index, entry| {
            let function = signature::resolved(index, entry);
            let variable = format!("__device__ void* {ADDRESS}{index} = (void*)");
            // In a device variable's initializer, clang finds no kernel among overloads.
            if self.language == Language::Hip {
                let name = format!("kiln_resolved_{index}");
                format!("constexpr auto {name} = {function};\n{variable}{name};\n")
            } else {
                format!("{variable}{function};\n")
            }
        })
    }

    /// The names that are macros with a value of their own.
    pub fn macros(&self) -> impl Iterator<Item = &'a str> {
        let defined = definitions(self.job()).into_iter();
        defined.filter(|(.., value)| !matches!(value, Value::Dtype { .. })).map(|(_, name, _)| name)
    }

    /// As [`Self::ending`], for `code` that needs the declarations in `support`.
    pub fn ending_after(
        &self,
        support: &str,
        code: impl Fn(usize, &EntryPoint) -> String,
    ) -> String {
        let mut ending = self.closing.clone() + support;
        for (index, entry) in self.entries.iter().enumerate() {
            ending += &format!("#line 1 \"{ENTRY_FILE}{index}\"\n");
            if self.language.is_cpp() {
                ending += &signature::check(index, entry, self.language);
            }
            ending += &code(index, entry);
        }
        // An error with no location of its own is reported at the last line.
        ending + "#line 1 \"kiln-end\"\n"
    }
}
