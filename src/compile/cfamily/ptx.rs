//! Edits the PTX between a CUDA compiler's front end and ptxas.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::translation::ADDRESS;
use super::workspace::TOOLKIT;
use crate::files::remove_dots;

/// ptxas records the time of each source file that it can find, so line info names none.
const NOWHERE: &str = "/kernelkiln";

/// The symbols that the first `count` address variables point to, and the PTX without them.
pub fn take_addresses(ptx: &str, count: usize) -> Option<(Vec<String>, String)> {
    let has_debug_info = ptx.contains(".debug_info");
    let (mut symbols, mut rest) = (HashMap::new(), String::new());
    for line in ptx.split_inclusive('\n') {
        let address = line.strip_prefix(".global").and_then(|line| {
            let (index, symbol) = line.split_once(ADDRESS)?.1.split_once(" = ")?;
            Some((index.parse::<usize>().ok()?, symbol.split_once(';')?.0))
        });
        symbols.extend(address);
        // Debug information refers to every variable.
        if address.is_none() || has_debug_info {
            rest += line;
        }
    }
    let symbols = (0..count).map(|index| symbols.get(&index).copied().map(str::to_owned));
    Some((symbols.collect::<Option<_>>()?, rest))
}

/// Rewrites the paths of line info so that they are the same on every machine.
pub fn without_folders(ptx: &str, folder: &Path, toolkit: &Path) -> String {
    let toolkits = [Some(toolkit.into()), toolkit.canonicalize().ok(), Some(TOOLKIT.into())];
    let folders = [folder.canonicalize().ok(), Some("/proc/self/cwd".into()), Some("/".into())];
    let rename = |path: &str| {
        let below = |roots: &[Option<PathBuf>]| {
            roots.iter().flatten().find_map(|root| Path::new(path).strip_prefix(root).ok())
        };
        // Toolkits keep their headers at various depths.
        let header = below(&toolkits).and_then(|header| header.to_str()?.split_once("include/"));
        match header {
            Some((_, name)) => format!("cuda/include/{name}"),
            None => remove_dots(below(&folders).unwrap_or(path.as_ref())).display().to_string(),
        }
    };
    let rewrite = |line: &str| {
        let (head, rest) =
            line.split_once('"').filter(|_| line.trim_start().starts_with(".file"))?;
        let name = rename(&unescape(rest.rsplit_once('"')?.0));
        let name = name.replace(|c: char| !c.is_ascii() || "\"\\".contains(c), "_");
        Some(format!("{head}\"{NOWHERE}/{name}\""))
    };
    ptx.lines().map(|line| rewrite(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

/// PTX is ASCII, and writes other bytes in octal.
fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, tail @ ..] = rest {
        let octal = tail
            .get(..3)
            .and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let byte;
        (byte, rest) = match (first, octal, tail) {
            (b'\\', Some(value), _) => (value, &tail[3..]),
            (b'\\', None, [escaped, tail @ ..]) => (*escaped, tail),
            _ => (*first, tail),
        };
        bytes.push(byte);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
