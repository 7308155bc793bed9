//! Writes a static library in the GNU format, with its symbol index.

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember};
use object::{Architecture, Object, ObjectKind, ObjectSymbol};

use crate::files::Blob;

/// Each member has a path, of which the library keeps the last part. Times and owners are zero.
pub fn archive(members: &[(String, Blob)], out: &mut (impl Write + Seek)) -> Result<()> {
    let contents = members.iter().map(|(_, blob)| blob.read()).collect::<Result<Vec<_>>>()?;
    let mut first = None;
    for ((path, _), bytes) in members.iter().zip(&contents) {
        let arch = check_object(bytes).with_context(|| path.clone())?;
        let (first_path, first_arch) = *first.get_or_insert((path, arch));
        ensure!(
            arch == first_arch,
            "{first_path} is for {first_arch:?} and {path} is for {arch:?}; make a library for each"
        );
    }
    let names = distinct_names(members.iter().map(|(path, _)| path.as_str()));
    let members: Vec<_> = names
        .into_iter()
        .zip(&contents)
        .map(|(name, bytes)| NewArchiveMember::new(&**bytes, &DEFAULT_OBJECT_READER, name))
        .collect();
    let mut out = BufWriter::with_capacity(super::WRITE_BUFFER, out);
    ar_archive_writer::write_archive_to_stream(&mut out, &members, ArchiveKind::Gnu, false, None)?;
    Ok(out.flush()?)
}

/// Refuses what would be missing from the index, and so from the link.
fn check_object(bytes: &[u8]) -> Result<Architecture> {
    const LTO: &str = "it holds only link-time optimizer code, which cannot be indexed; compile it \
                       with -fno-lto or -ffat-lto-objects";
    ensure!(!bytes.starts_with(b"BC\xc0\xde"), LTO);
    ensure!(!bytes.starts_with(&object::archive::MAGIC), "it is a library; list its objects");
    ensure!(
        bytes.starts_with(&object::elf::ELFMAG),
        "it is not an ELF object; compile it, or embed it with bin2obj"
    );
    let damaged = "the object is damaged (build it again)";
    let file = object::File::parse(bytes).context(damaged)?;
    if file.kind() != ObjectKind::Relocatable {
        bail!("it is already linked; give the objects that `cc -c` writes");
    }
    for symbol in file.symbols().filter(ObjectSymbol::is_global) {
        ensure!(symbol.name_bytes().context(damaged)? != b"__gnu_lto_slim", LTO);
    }
    Ok(file.architecture())
}

/// A repeated `k.o` becomes `k.2.o`, since `ar x` would write one over the other.
fn distinct_names<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<String> {
    // A line break would end a name in the library's table of long names.
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).replace('\n', "_");
    let mut names: Vec<String> = paths.map(file_name).collect();
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut counts = HashMap::new();
    for name in &mut names {
        let count = counts.entry(name.clone()).or_insert(0);
        *count += 1;
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        while *count > 1 {
            let numbered = format!("{stem}.{count}{extension}");
            if taken.insert(numbered.clone()) {
                *name = numbered;
                break;
            }
            *count += 1;
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_name_takes_a_number_that_no_other_member_has() {
        let names = distinct_names(["a/k.o", "b/k.o", "k.2.o", "c/k.o", "x", "y/x"].into_iter());
        assert_eq!(names, ["k.o", "k.3.o", "k.2.o", "k.4.o", "x", "x.2"]);
    }
}
