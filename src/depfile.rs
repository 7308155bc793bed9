//! Make-style dependency files: reading a compiler's, and writing ours.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cache::Inputs;

/// The prerequisites of the first rule in a depfile from gcc, clang or nvcc.
pub fn parse(text: &str) -> Vec<PathBuf> {
    let joined = text.replace("\\\n", " ");
    let rule = joined.lines().next().and_then(|rule| rule.split_once(": "));
    let mut chars = rule.map_or("", |(_, prerequisites)| prerequisites).chars().peekable();
    let mut words = vec![String::new()];
    while let Some(c) = chars.next() {
        let escaped = match c {
            '\\' => chars.next_if(|next| matches!(next, ' ' | '#' | ':')),
            '$' => chars.next_if_eq(&'$'),
            _ => None,
        };
        match (escaped, words.last_mut()) {
            (None, _) if c == ' ' || c == '\t' => words.push(String::new()),
            (_, Some(word)) => word.push(escaped.unwrap_or(c)),
            (_, None) => {}
        }
    }
    words.into_iter().filter(|word| !word.is_empty()).map(PathBuf::from).collect()
}

/// It never exists, so Make and Ninja always run a rule that depends on it.
const ALWAYS_MISSING: &str = "/proc/kernelkiln/rebuild";

/// How a depfile watches the paths that a compiler probed and did not find.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum MissingPaths {
    /// Test for each with $(wildcard), which only GNU Make understands
    Wildcard,
    /// Depend on their directories, which suits a build outside the source tree
    Directory,
}

/// A prerequisite, if a compiler may have read files that `inputs` is missing.
pub fn force_rebuild_if_incomplete(inputs: &Inputs) -> Option<PathBuf> {
    inputs.warn_if_incomplete();
    (!inputs.is_complete()).then(|| ALWAYS_MISSING.into())
}

impl MissingPaths {
    /// As [`render`], for a rule that also runs when one of the `missing` paths appears.
    pub fn render(self, target: &Path, inputs: &[PathBuf], missing: &[PathBuf]) -> Result<String> {
        let is_literal = |path: &&PathBuf| {
            let is_plain = |c: char| c.is_alphanumeric() || "/._-+@ ".contains(c);
            matches!(self, Self::Wildcard)
                && path.to_str().is_some_and(|it| it.chars().all(is_plain))
        };
        let (literal, others): (Vec<_>, Vec<_>) = missing.iter().partition(is_literal);
        let parents = others.iter().filter_map(|path| path.ancestors().find(|it| it.is_dir()));
        let inputs =
            inputs.iter().cloned().chain(BTreeSet::from_iter(parents).into_iter().map(Into::into));
        let mut text = render(target, &Vec::from_iter(inputs))?;
        if !literal.is_empty() {
            text += &format!("\n{}: $(if $(wildcard", escape(target)?);
            for path in literal {
                text += &format!(" \\\n  {}", escape(path)?);
            }
            text += &format!("),{ALWAYS_MISSING})\n\n{ALWAYS_MISSING}:\n");
        }
        Ok(text)
    }
}

/// One rule, then an empty rule for each input so that deleting one does not stop Make.
pub fn render(target: &Path, inputs: &[PathBuf]) -> Result<String> {
    let inputs = inputs.iter().map(|path| escape(path)).collect::<Result<Vec<_>>>()?;
    let mut text = format!("{}:", escape(target)?);
    text.extend(inputs.iter().map(|input| format!(" \\\n  {input}")));
    text.push('\n');
    text.extend(inputs.iter().map(|input| format!("\n{input}:\n")));
    Ok(text)
}

fn escape(path: &Path) -> Result<String> {
    // Make, Ninja and CMake share no spelling for these.
    let unspeakable = |c: char| c.is_control() || "\\;=|%*?".contains(c);
    let text = path.to_string_lossy();
    ensure!(
        path.to_str().is_some() && !text.contains(unspeakable),
        "a depfile cannot name {path:?}; rename it without control characters or any of \\ ; = | % * ?"
    );
    Ok(text.replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#").replace(':', "\\:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_survive() {
        let inputs = ["a b.h", "é#$(x).h", "c:d.h"].map(PathBuf::from);
        assert_eq!(parse(&render(Path::new("out"), &inputs).unwrap()), inputs);
        assert!(render(Path::new("out"), &["a\nb".into()]).is_err());
    }
}
