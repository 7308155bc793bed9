//! Finds the files that earlier runs wrote in the output directory of `kiln build` or `gen-harness`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{SUMS_FILE, TESTS_FOLDER};
use crate::bundle::{self, FOLDER_IN_BUILD, INDEX_FILE, Index};
use crate::cases;
use crate::files::{self, GENERATED, OwnedFiles, Tree, has_generated_notice};

/// Lists a build's files, except the bundle's, which its index lists.
pub const RECORD_FILE: &str = "kiln-outputs.txt";

pub fn format_record(tree: &Tree) -> Result<String> {
    let mut text = format!("# {GENERATED}. The next build replaces or removes these files.\n");
    for (name, _) in tree.iter() {
        text += &files::sums::line(name, tree.get_digest(name)?);
    }
    Ok(text)
}

pub fn find_build_files(out: &Path) -> OwnedFiles {
    let mut owned = if has_generated_notice(&out.join(RECORD_FILE)) {
        let mut listed = read_listed_files(&out.join(RECORD_FILE));
        listed.extend([RECORD_FILE, SUMS_FILE].map(|name| (name.to_owned(), None)));
        listed
    } else {
        find_unrecorded_files(out)
    };
    // compile-kernel and gen-harness may have written these since.
    let bundle_files = bundle::find_owned_files(&out.join(FOLDER_IN_BUILD), !owned.is_empty());
    let test_files = find_test_files(&out.join(TESTS_FOLDER));
    for (directory, files) in [(FOLDER_IN_BUILD, bundle_files), (TESTS_FOLDER, test_files)] {
        owned.extend(files.into_iter().map(|(name, it)| (format!("{directory}/{name}"), it)));
    }
    owned
}

/// The files of a build in `out`, whether `kiln build` or a build system's steps wrote it.
pub fn list_build_files(out: &Path) -> Vec<PathBuf> {
    let index = Index::read(&out.join(FOLDER_IN_BUILD));
    let library = index.map(|index| format!("lib/lib{}.so", index.name));
    find_build_files(out).into_keys().chain(library).map(|name| out.join(name)).collect()
}

/// Version 0.1.0 wrote no record. Its `SHA256SUMS` may since have been rewritten to list any file,
/// so only the entries at that version's standard paths count.
fn find_unrecorded_files(out: &Path) -> OwnedFiles {
    let mut listed = read_listed_files(&out.join(SUMS_FILE));
    if !listed.contains_key(&format!("{FOLDER_IN_BUILD}/{INDEX_FILE}")) {
        return OwnedFiles::new();
    }
    let get_name_from_pkg_config = |path: &String| {
        let name = path.strip_prefix("lib/pkgconfig/")?.strip_suffix(".pc")?;
        has_generated_notice(&out.join(path)).then(|| name.to_owned())
    };
    let name = (Index::read(&out.join(FOLDER_IN_BUILD)).ok().map(|index| index.name))
        .or_else(|| listed.keys().find_map(get_name_from_pkg_config))
        .unwrap_or_default();
    let mut standard_paths = vec![
        format!("{FOLDER_IN_BUILD}/{INDEX_FILE}"),
        format!("include/{name}.h"),
        format!("lib/lib{name}.a"),
        format!("lib/lib{name}.so"),
        format!("lib/pkgconfig/{name}.pc"),
        RECORD_FILE.to_owned(),
    ];
    for framework in ["torch", "tensorflow", "jax", "python"] {
        let package_files: &[&str] = match framework {
            "python" => &["glue.c", "__init__.abi3.so"],
            _ => &["glue.cc", "_support.py", "__init__.py", "_native.so"],
        };
        let package_files = package_files.iter().chain(&["kiln-ops.h", "ops.c"]);
        let package = format!("ops/{framework}/{name}_{framework}");
        standard_paths.extend(package_files.map(|file| format!("{package}/{file}")));
    }
    listed.retain(|path, _| standard_paths.contains(path));
    listed.insert(SUMS_FILE.to_owned(), None);
    listed
}

fn read_listed_files(path: &Path) -> OwnedFiles {
    let entries = files::sums::read_valid_entries(path).into_iter();
    entries.map(|(name, digest)| (name, Some(digest))).collect()
}

/// The list of cases, the data that it refers to, and the harness.
pub fn find_test_files(directory: &Path) -> OwnedFiles {
    let read_generated = |name: &str| {
        let path = directory.join(name);
        has_generated_notice(&path).then(|| fs::read_to_string(path).ok()).flatten()
    };
    // A renamed copy of a harness is the user's, and does not mention its own file name.
    let is_harness = |name: &String| {
        name.ends_with("_harness.c") && read_generated(name).is_some_and(|it| it.contains(name))
    };
    let mut names = Vec::from_iter(files::list_directory(directory).filter(is_harness));
    if let Some(list) = read_generated(cases::LIST_FILE) {
        names.push(cases::LIST_FILE.to_owned());
        names.extend(list.split_whitespace().flat_map(str::parse).map(cases::data_file));
    }
    names.into_iter().map(|name| (name, None)).collect()
}
