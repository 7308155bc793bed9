//! The constant arrays of the generated source. Equal entries are stored once.

use std::collections::HashMap;
use std::fmt::{self, Display, Write};

use super::c_string;

const LINE_WIDTH: usize = 100;

/// Neighbouring rows of a table.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: usize,
    pub count: usize,
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}, {}}}", self.first, self.count)
    }
}

/// The initializers of one array.
#[derive(Default)]
pub struct Table {
    rows: Vec<String>,
    known: HashMap<Vec<String>, usize>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Adds a row that is known by its position.
    pub fn push(&mut self, row: String) {
        self.rows.push(row);
    }

    pub fn row(&mut self, row: String) -> usize {
        self.span([row]).first
    }

    pub fn span(&mut self, rows: impl IntoIterator<Item = impl ToString>) -> Span {
        let rows: Vec<String> = rows.into_iter().map(|row| row.to_string()).collect();
        let count = rows.len();
        if count == 0 {
            return Span { first: 0, count };
        }
        let first = *self.known.entry(rows).or_insert_with_key(|rows| {
            self.rows.extend_from_slice(rows);
            self.rows.len() - count
        });
        Span { first, count }
    }

    /// The rows as indented lines.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for row in &self.rows {
            match lines.last_mut().filter(|line| line.len() + row.len() + 6 <= LINE_WIDTH) {
                Some(line) => _ = write!(line, " {row},"),
                None => lines.push(format!("{row},")),
            }
        }
        lines
    }
}

/// Strings that follow each other in one array, and are known by their offsets.
#[derive(Default)]
pub struct Text {
    literals: Vec<String>,
    offsets: HashMap<String, usize>,
    size: usize,
}

impl Text {
    pub fn offset(&mut self, text: &str) -> usize {
        if let Some(&offset) = self.offsets.get(text) {
            return offset;
        }
        let offset = self.size;
        let mut literal = c_string(text);
        literal.insert_str(literal.len() - 1, "\\0");
        self.literals.push(literal);
        self.offsets.insert(text.to_owned(), offset);
        self.size += text.len() + 1;
        offset
    }

    pub fn literals(self) -> Vec<String> {
        self.literals
    }
}

/// A braced initializer.
pub fn braces(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("{{{}}}", items.join(", "))
}

/// The bitwise or of C constants.
pub fn join_flags(flags: impl IntoIterator<Item = impl ToString>) -> String {
    let flags = flags.into_iter().map(|flag| flag.to_string());
    flags.reduce(|left, right| format!("{left} | {right}")).unwrap_or_else(|| "0".into())
}
