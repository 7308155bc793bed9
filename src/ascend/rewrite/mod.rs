//! Turns a kernel's tiling parameter into a constant, which the compiler can fold.
//!
//! The parameter stays under another name, so launches need no change, and its old name becomes the
//! body's first declaration. Every line keeps its number.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::tokens::{Token, tokenize};

const TILING_TYPES: [&str; 2] = ["AutofuseTilingData", "TILING_DATA_T"];
const UNUSED_PREFIX: &str = "kiln_unused_";

/// A C++ expression for the tiling, on one line.
pub struct Initializer(Vec<u8>);

impl Initializer {
    pub fn parse(text: &str) -> Result<Self> {
        // The stand-in for the next statement must come out last, and outside every bracket.
        let followed = format!("{}\n;", text.trim_end().trim_end_matches(';'));
        let tokens = tokenize(followed.as_bytes());
        let is_expression = tokens.split_last().is_some_and(|(last, tokens)| {
            let has_directive = text.lines().any(|line| line.trim_start().starts_with('#'));
            let fits = |token: &Token| token.depth >= 0 && !token.is(";");
            let closed = tokens.last().is_some_and(|token| token.is("}"));
            last.is(";") && last.depth == 0 && closed && tokens.iter().all(fits) && !has_directive
        });
        ensure!(
            is_expression,
            "the tiling is not one initializer; write it as AutofuseTilingData{{.block_dim = 8}}"
        );
        let mut line = Vec::new();
        for pair in tokens.windows(2) {
            line.extend(pair[0].text);
            line.extend((pair[0].end() < pair[1].start).then_some(b' '));
        }
        Ok(Self(line.trim_ascii_end().to_vec()))
    }
}

/// A kernel's definition.
struct Kernel<'t> {
    signature: &'t [Token<'t>],
    /// From the opening brace to the end of the file.
    body: &'t [Token<'t>],
}

/// With no `initializer`, the type's default member values are the tiling.
pub fn make_tiling_constant(source: &[u8], initializer: Option<&Initializer>) -> Result<Vec<u8>> {
    let tokens = tokenize(source);
    let kernels = kernels(&tokens);
    let mut insertions = Vec::new();
    for kernel in &kernels {
        insertions.extend(kernel.insertions(initializer)?);
    }
    // The graph engine's kernels unpack their tiling through the header, which suffices.
    let uses_header = |kernel: &Kernel| kernel.signature.iter().any(|t| t.is("gm_tiling_data"));
    ensure!(
        !insertions.is_empty() || (initializer.is_none() && kernels.iter().any(uses_header)),
        "no `__global__` function defined here takes an `AutofuseTilingData` by value"
    );
    insertions.sort();
    let mut rewritten = Vec::new();
    let mut kept: Range<usize> = 0..0;
    for (offset, text) in insertions {
        kept = kept.end..offset;
        rewritten.extend_from_slice(&source[kept.clone()]);
        rewritten.extend(text);
    }
    rewritten.extend_from_slice(&source[kept.end..]);
    Ok(rewritten)
}

fn kernels<'t>(tokens: &'t [Token<'t>]) -> Vec<Kernel<'t>> {
    let mut kernels = Vec::new();
    let mut start = None;
    for (at, token) in tokens.iter().enumerate() {
        match start {
            None if token.is("__global__") => start = Some(at),
            Some(_) if token.is(";") => start = None,
            Some(first) if token.is("{") && token.depth == tokens[first].depth => {
                kernels.push(Kernel { signature: &tokens[first..at], body: &tokens[at..] });
                start = None;
            }
            _ => {}
        }
    }
    kernels
}

impl Kernel<'_> {
    /// One name, or one for each branch of an `#if`.
    fn tiling_parameters(&self) -> Vec<&Token<'_>> {
        let tokens: Vec<&Token> = self.signature.iter().filter(|t| !t.is("const")).collect();
        let declares = |pair: &&[&Token]| {
            TILING_TYPES.iter().any(|name| pair[0].is(name))
                && pair[1].is_name()
                && pair[1].depth == self.body[0].depth + 1
        };
        tokens.windows(2).filter(declares).map(|pair| pair[1]).collect()
    }

    fn insertions(&self, initializer: Option<&Initializer>) -> Result<Vec<(usize, Vec<u8>)>> {
        let (parameters, open) = (self.tiling_parameters(), self.body[0]);
        if parameters.is_empty() {
            return Ok(Vec::new());
        }
        let declare = |name: &[u8]| match initializer {
            Some(value) => {
                [b" constexpr AutofuseTilingData ", name, b" = ", &value.0, b";"].concat()
            }
            None => [b" const AutofuseTilingData ", name, b";"].concat(),
        };
        let names: BTreeSet<&[u8]> = parameters.iter().map(|name| name.text).collect();
        let mut prologue: Vec<u8> = names.into_iter().flat_map(declare).collect();
        let mut insertions: Vec<_> =
            parameters.iter().map(|name| (name.start, UNUSED_PREFIX.into())).collect();
        // Where an `#if` leaves the parameter out, the body may declare that name itself.
        if parameters.iter().any(|name| name.conditions > open.conditions) {
            let close = self.body[1..].iter().find(|token| token.depth <= open.depth);
            let close = close.filter(|token| token.is("}") && token.conditions == open.conditions);
            let close = close.context("a kernel's body has no one closing brace")?;
            prologue.extend(b" {");
            insertions.push((close.start, b"} ".into()));
        }
        insertions.push((open.end(), prologue));
        Ok(insertions)
    }
}

#[cfg(test)]
mod tests;
