//! A launch function as the header declares it.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::spell::is_reserved;
use super::{c_comment, c_name, c_type, describe};
use crate::bundle::Index;
use crate::model::Function;

const LINE_WIDTH: usize = 100;

/// What every library exports, after its prefix.
const LIBRARY_FUNCTIONS: [&str; 5] =
    ["preload", "unload", "kiln_call", "kiln_select", "kiln_digest"];

#[derive(Serialize)]
pub struct Signature<'a> {
    kernel: &'a str,
    /// Among its kernel's functions.
    position: usize,
    launch: String,
    workspace: String,
    /// The initializer of an array of the arguments' addresses.
    addresses: String,
    comment: Vec<String>,
}

impl<'a> Signature<'a> {
    pub fn of(library: &str, function: &'a Function, position: usize) -> Self {
        let name = format!("{library}_{}", function.name);
        let args = function.c_args().map(|arg| format!("{} {}", c_type(arg.ty), c_name(&arg.name)));
        let mut params: Vec<String> = ["kiln_queue queue".into()].into_iter().chain(args).collect();
        let launch = wrapped(&format!("kiln_status {name}("), &params, ")");
        params.push("size_t* workspace_size".into());
        let workspace = wrapped(&format!("kiln_status {name}_workspace("), &params, ")");
        let mut addresses: Vec<String> =
            function.c_args().map(|arg| format!("&{}", c_name(&arg.name))).collect();
        if addresses.is_empty() {
            addresses.push("NULL".into());
        }
        let addresses = wrapped("  void* const kiln_args[] = {", &addresses, "};");
        Self {
            kernel: &function.kernel,
            position,
            launch,
            workspace,
            addresses,
            comment: comment(function),
        }
    }
}

fn comment(function: &Function) -> Vec<String> {
    let description = describe(function);
    let width = description.args.iter().map(|(name, _)| c_name(name).len()).max().unwrap_or(0);
    let args =
        description.args.iter().map(|(name, what)| format!("  {:width$}  {what}", c_name(name)));
    let lines = [description.summary].into_iter().chain(args).chain(description.conditions);
    lines.map(|line| c_comment(&line)).collect()
}

/// A list between `open` and `close`, whose later lines start below its first item.
fn wrapped(open: &str, items: &[String], close: &str) -> String {
    let mut lines = vec![format!("{open}{}", items[0])];
    for item in &items[1..] {
        let last = lines.len() - 1;
        lines[last].push(',');
        if lines[last].len() + item.len() + 4 > LINE_WIDTH {
            lines.push(format!("{:1$}{item}", "", open.len()));
        } else {
            lines[last] += &format!(" {item}");
        }
    }
    lines.join("\n") + close
}

/// Refuses names that would not be valid, or not unique, beside `fixed`: the C source around them.
pub fn check_names(index: &Index, fixed: &[&str]) -> Result<()> {
    let library = &index.name;
    let header = format!("<{library}.h>");
    ensure!(
        library != "features" && !fixed.iter().any(|text| text.contains(&header)),
        "the library's header would hide the system's {header}; choose another `name`"
    );
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let words: HashSet<&str> = fixed.iter().flat_map(|text| text.split(is_separator)).collect();
    let mut owners: HashMap<String, Option<&str>> =
        LIBRARY_FUNCTIONS.iter().map(|name| (format!("{library}_{name}"), None)).collect();
    for function in &index.functions {
        let kernel = &function.kernel;
        for suffix in ["", "_workspace"] {
            let name = format!("{library}_{}{suffix}", function.name);
            match owners.insert(name.clone(), Some(kernel)) {
                Some(Some(other)) => bail!(
                    "the kernels `{other}` and `{kernel}` both need the C name `{name}`; rename one"
                ),
                Some(None) => bail!(
                    "the kernel `{kernel}` needs the C name `{name}`, which the library has; \
                     rename the kernel, and give its name in the source as `entry`"
                ),
                None => {}
            }
        }
    }
    let taken = owners.keys().filter(|name| words.contains(name.as_str()) || is_reserved(name));
    if let Some(name) = taken.min() {
        bail!("C or the runtime already uses the name `{name}`; rename the library or the kernel");
    }
    Ok(())
}
