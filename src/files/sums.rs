//! Checksum lists in the format of `sha256sum`.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::digest::Digest;

const MAX_FILE_SIZE: u64 = 256 << 20;

pub fn line(name: &str, digest: Digest) -> String {
    if name.contains(['\\', '\n']) {
        format!("\\{digest}  {}\n", name.replace('\\', "\\\\").replace('\n', "\\n"))
    } else {
        format!("{digest}  {name}\n")
    }
}

/// Reads a list of files that all lie in or below the list's own directory.
pub fn read(path: &Path) -> Result<Vec<(String, Digest)>> {
    let make_error = |number| anyhow!("{}:{number}: damaged line; build again", path.display());
    let text = super::read_text(path, MAX_FILE_SIZE)?;
    let lines = text.lines().zip(1..);
    lines.map(|(line, number)| parse_line(line).ok_or_else(|| make_error(number))).collect()
}

/// As [`read`], skipping whatever cannot be read or parsed.
pub fn read_valid_entries(path: &Path) -> Vec<(String, Digest)> {
    let text = super::read_text(path, MAX_FILE_SIZE).unwrap_or_default();
    text.lines().filter_map(parse_line).collect()
}

fn parse_line(line: &str) -> Option<(String, Digest)> {
    let (digest, name) = line.split_once(' ')?;
    let name = name.strip_prefix([' ', '*'])?.trim_start_matches("./");
    super::stays_inside(name).then_some((name.to_owned(), digest.parse().ok()?))
}
