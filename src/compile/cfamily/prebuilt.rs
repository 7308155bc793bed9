//! Takes a `.ptx`, `.cubin` or `.hsaco` as it is.

use anyhow::Result;

use super::cached::Product;
use super::spelling;
use super::translation::Translation;
use crate::compile::backend::Context;
use crate::compile::binary::{self, Module};
use crate::files::Blob;
use crate::model::ImageKind;

pub fn load(context: &Context, translation: &Translation) -> Result<Product> {
    let job = translation.job();
    let path = job.source_in(context.folder);
    context.cache.inputs.watch(&path);
    let file = Blob::File(path).read()?;
    let (kind, bytes) = match &*spelling::extension(job) {
        "cubin" => (ImageKind::Cubin, file.to_vec()),
        "hsaco" => (ImageKind::Hsaco, file.to_vec()),
        _ => (ImageKind::Ptx, clean_text(&file)),
    };
    let module = binary::read(kind, &bytes).map_err(|error| {
        let cause = format!("{}: {error:#}", job.recipe.source.display());
        job.place("source").error(cause, "compile the file again")
    })?;
    let symbols = translation.entries.iter().map(|entry| symbol(&module, &entry.expression));
    Ok(Product::single(kind, bytes, symbols.collect()))
}

/// Without the byte-order mark, which the driver refuses, or the NUL that some tools write.
fn clean_text(bytes: &[u8]) -> Vec<u8> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    text.strip_suffix(b"\0").unwrap_or(text).to_vec()
}

/// A C++ kernel goes by its plain name too, if no other shares it.
fn symbol(module: &Module, name: &str) -> String {
    if module.entry(name).is_some() {
        return name.to_owned();
    }
    let mangled = format!("_Z{}{name}", name.len());
    let matches: Vec<_> =
        module.entries.iter().filter(|it| it.name.starts_with(&mangled)).collect();
    match matches[..] {
        [only] => only.name.clone(),
        _ => name.to_owned(),
    }
}
