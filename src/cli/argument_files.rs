//! `@file` arguments.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::files;

const MAX_FILE_SIZE: u64 = 64 << 20;

#[derive(Default)]
pub struct ArgumentFiles {
    files: Vec<(PathBuf, String)>,
}

impl ArgumentFiles {
    /// Replaces each `@file` with its lines, which are not expanded again: Bazel labels start with `@`.
    pub fn expand(&mut self, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
        let mut expanded = Vec::new();
        let mut is_literal = false;
        for argument in arguments {
            is_literal |= argument == "--";
            let Some(path) = argument.as_bytes().strip_prefix(b"@").filter(|_| !is_literal) else {
                expanded.push(argument);
                continue;
            };
            let path = Path::new(std::ffi::OsStr::from_bytes(path));
            let text = files::read_text(path, MAX_FILE_SIZE)?.replace("\r\n", "\n");
            for (line_number, line) in split_lines(&text) {
                ensure!(
                    !line.contains('\0'),
                    "{}:{line_number}: this line has a NUL byte; save the file as UTF-8, with one \
                     argument on each line",
                    path.display()
                );
                expanded.push(line.into());
            }
            self.files.push((path.to_owned(), text));
        }
        Ok(expanded)
    }

    pub fn get_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|(path, _)| path.clone())
    }

    /// If `message` quotes a line that is written as for a shell, or has an invisible character, says so.
    pub fn explain_error(&self, message: &str) -> Option<String> {
        let is_unusual = |c: char| !c.is_ascii_graphic() && !c.is_alphanumeric();
        let is_suspect = |line: &str| {
            line.contains(is_unusual) || line.starts_with(['"', '\'', '#', '@', '$', '~', '\\'])
        };
        // clap quotes an unknown option only up to its `=`.
        let is_quoted = |line: &str| {
            let option = line.split_once('=').filter(|_| line.starts_with("--"));
            message.contains(option.map_or(line, |(option, _)| option))
        };
        self.files.iter().find_map(|(path, text)| {
            let (line_number, line) =
                split_lines(text).find(|(_, line)| is_suspect(line) && is_quoted(line))?;
            Some(format!(
                "{}:{line_number}: {line:?} is one argument. An @file has one argument on each \
                 line; spaces inside a line, quotes and `#` are part of it",
                path.display()
            ))
        })
    }
}

/// The lines that are not blank, numbered from 1, without surrounding whitespace.
fn split_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Concatenated files have a byte-order mark on a later line.
    let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
