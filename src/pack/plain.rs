//! Embeds any files, under the names that `objcopy -I binary` would give them.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, bail, ensure};

use super::Options;
use super::arch::Placement;
use super::elf::{Definition, Object, Visibility};
use crate::files::Blob;

/// What comes before `_start`, `_end` and `_size` in the symbols of the file `name`.
pub fn symbol_stem(name: &str) -> String {
    let letter = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
    "_binary_".chars().chain(name.bytes().map(letter)).collect()
}

/// Each file is read-only, aligned, exported, and followed by a NUL that its size leaves out.
pub fn embed_files(
    files: &[(String, Blob)],
    options: &Options,
    out: &mut impl Write,
) -> Result<()> {
    let mut object = Object::new(options.arch);
    let mut owners = HashMap::new();
    for (name, blob) in files {
        let stem = symbol_stem(name);
        match owners.insert(stem.clone(), name) {
            Some(other) if other == name => bail!("{name} is listed twice; list it once"),
            Some(other) => bail!("{other} and {name} would both be `{stem}_start`; rename one"),
            None => {}
        }
        let size = usize::try_from(blob.size()?)?;
        let section = object.add_section(Placement::Far, &stem);
        object.append(section, options.align, size + 1, move || {
            let bytes = blob.read()?;
            ensure!(bytes.len() == size, "{name} changed while it was read; give a finished file");
            Ok(bytes)
        });
        for (suffix, definition) in [
            ("start", Definition::Data { section, offset: 0, size }),
            ("end", Definition::Data { section, offset: size, size: 0 }),
            ("size", Definition::Number(size)),
        ] {
            object.add_symbol(format!("{stem}_{suffix}"), Visibility::Exported, definition);
        }
    }
    object.write(out)
}
