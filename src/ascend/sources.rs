//! Reads the user's sources into copies, laid out as autofuse's work folder is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::tokens::BYTE_ORDER_MARK;
use crate::diagnostic::Place;
use crate::files::{self, Tree};

pub const TILING_HEADER: &str = "autofuse_tiling_data.h";

const SPLIT_BEGIN: &str = "// AUTOFUSE_SPLIT_FILE_BEGIN:";
const SPLIT_END: &str = "// AUTOFUSE_SPLIT_FILE_END:";

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Host,
    Device,
}

impl Side {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Device => "device",
        }
    }

    pub fn path_of(self, file: &str) -> String {
        format!("{}/{file}", self.folder())
    }
}

/// What one run of the compiler reads.
#[derive(Clone)]
pub struct Unit {
    pub side: Side,
    /// The source's name among `copies`, such as `host/add_tiling_func.cpp`.
    pub source: String,
    /// The source, and the headers that take the place of any beside it.
    pub copies: Tree,
    pub original: PathBuf,
    pub original_tiling_header: Option<PathBuf>,
}

impl Unit {
    /// With no `tiling_header`, it takes the one beside the source, if there is one.
    pub fn read(side: Side, path: &Path, tiling_header: Option<&Path>) -> Result<Self> {
        let copy =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let source = side.path_of(&path.file_name().unwrap_or_default().to_string_lossy());
        let mut copies = Tree::default();
        copies.add(&source, copy(path)?);
        let beside = Some(path.with_file_name(TILING_HEADER)).filter(|header| header.exists());
        let original_tiling_header = tiling_header.map(Path::to_owned).or(beside);
        if let Some(header) = &original_tiling_header {
            copies.add(side.path_of(TILING_HEADER), copy(header)?);
        }
        Ok(Self { side, source, copies, original: path.to_owned(), original_tiling_header })
    }

    pub fn text(&self) -> Result<files::Bytes> {
        self.copies.get(&self.source).context("the source was not copied")?.read()
    }

    /// One unit for each source that split markers cut out of this one; with no markers, itself.
    pub fn split(self, graph: &str) -> Result<Vec<Self>> {
        let parts = split_parts(&self.text()?, &self.original)?;
        if parts.is_empty() {
            return Ok(vec![self]);
        }
        let mut headers = Tree::default();
        let tiling_header = self.side.path_of(TILING_HEADER);
        if let Some(copy) = self.copies.get(&tiling_header) {
            headers.add(tiling_header, copy.clone());
        }
        let mut sources = Vec::new();
        for (key, text) in parts {
            match header_for_key(&key) {
                Some(name) => headers.add(self.side.path_of(&name), text),
                None => sources.push((format!("{graph}_tiling_func_{key}.cpp"), text)),
            }
        }
        ensure!(
            !sources.is_empty(),
            "{} holds only headers; add a source",
            self.original.display()
        );
        let unit = |(name, text): (String, Vec<u8>)| {
            let (source, mut copies) = (self.side.path_of(&name), headers.clone());
            copies.add(&source, text);
            Self { source, copies, ..self.clone() }
        };
        Ok(sources.into_iter().map(unit).collect())
    }
}

fn split_parts(text: &[u8], path: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let misplaced = |number: usize, cause: &str| {
        let remedy = "give each part its own key, between one BEGIN line and one END line";
        Place::file(format!("{}:{number}", path.display())).error(cause, remedy)
    };
    let mut parts: Vec<(String, Vec<u8>)> = Vec::new();
    let (mut opened_at, mut stray) = (None, None);
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    for (line, number) in text.split_inclusive(|&byte| byte == b'\n').zip(1..) {
        let trimmed = String::from_utf8_lossy(line.trim_ascii());
        let key_after = |marker| trimmed.strip_prefix(marker).map(str::trim);
        let open = parts.last_mut().filter(|_| opened_at.is_some());
        match (key_after(SPLIT_BEGIN), key_after(SPLIT_END), open) {
            (Some(key), _, None) => {
                let is_word = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                if key.is_empty() || !is_word || parts.iter().any(|(known, _)| known == key) {
                    return Err(misplaced(number, "this key is repeated, or is not one word"));
                }
                parts.push((key.to_owned(), Vec::new()));
                opened_at = Some(number);
            }
            (_, Some(key), Some((open, _))) if key == open => opened_at = None,
            (None, None, Some((_, part))) => part.extend(line),
            (None, None, None) if trimmed.is_empty() || trimmed.starts_with("//") => {}
            (None, None, None) => _ = stray.get_or_insert(number),
            _ => return Err(misplaced(number, "this split marker is out of place")),
        }
    }
    match (opened_at, stray.filter(|_| !parts.is_empty())) {
        (Some(number), _) => Err(misplaced(number, "this part never ends")),
        (_, Some(number)) => Err(misplaced(number, "this line is in no part")),
        _ => Ok(parts),
    }
}

fn header_for_key(key: &str) -> Option<String> {
    match key {
        "TilingHead" => Some("autofuse_tiling_func_common.h".to_owned()),
        "ACubeKernelTilingWrapperHpp" => Some("cube_kernel_tiling_wrapper.h".to_owned()),
        _ => {
            let topic = key.strip_prefix("Tiling")?.strip_suffix("Header")?;
            Some(format!("autofuse_tiling_func_{}.h", topic.to_lowercase()))
        }
    }
}

/// The stem that autofuse gives a graph's files, such as `fused_add_2` for `FusedAdd/2`.
pub fn file_stem(graph_name: &str) -> String {
    let letters: Vec<char> = graph_name.chars().collect();
    let mut stem = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let after_small = at > 0 && !letters[at - 1].is_ascii_uppercase();
        let before_small = letters.get(at + 1).is_some_and(char::is_ascii_lowercase);
        let starts_word = letter.is_ascii_uppercase() && (after_small || before_small);
        let is_break = starts_word || !letter.is_ascii_alphanumeric();
        if is_break && !stem.is_empty() && !stem.ends_with('_') {
            stem.push('_');
        }
        stem.extend(letter.is_ascii_alphanumeric().then(|| letter.to_ascii_lowercase()));
    }
    if stem.starts_with(|first: char| first.is_ascii_digit()) { format!("t_{stem}") } else { stem }
}

/// A graph's host sources in a work folder: one file, or else the parts that it was cut into.
pub fn host_sources_in(work_folder: &Path, graph: &str) -> Vec<PathBuf> {
    let folder = work_folder.join(Side::Host.folder());
    let whole = folder.join(format!("{graph}_tiling_func.cpp"));
    let is_part =
        |name: &str| name.starts_with(&format!("{graph}_tiling_func_")) && name.ends_with(".cpp");
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut parts: Vec<PathBuf> = entries
        .filter(|entry| is_part(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    parts.sort();
    if whole.exists() || parts.is_empty() { vec![whole] } else { parts }
}

pub fn device_source_in(work_folder: &Path, graph: &str) -> PathBuf {
    work_folder.join(Side::Device.path_of(&format!("{graph}_op_kernel.cpp")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn graph_names_become_snake_case() {
        let names = ["autofuse", "FusedAdd/2", "--a..b", "3dConv", "HTTPServer", "a_Add", "x-"];
        let stems = ["autofuse", "fused_add_2", "a_b", "t_3d_conv", "http_server", "a_add", "x_"];
        assert_eq!(names.map(file_stem), stems);
    }
}
