//! Builds the header, the static and shared libraries and the pkg-config file from a bundle.

use std::num::NonZero;

use anyhow::{Context, Result};

use crate::bundle::Bundle;
use crate::cache;
use crate::files::{Blob, Tree};
use crate::generate;
use crate::pack::{self, Arch};
use crate::process::Jobs;
use crate::toolchain::host::HostCompiler;
use crate::tuning::Tuning;

const C_FLAGS: [&str; 5] = ["-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-pipe"];

pub fn build(
    bundle: &Bundle,
    tuning: Option<&Tuning>,
    compress: bool,
    host: &HostCompiler,
    jobs: &Jobs,
) -> Result<Tree> {
    let name = &bundle.index.name;
    let sources = generate::c::generate(&bundle.index, tuning)?;
    let _token = jobs.acquire();
    let launchers = host.compile(&sources, &[&C_FLAGS[..], &[&format!("{name}.c")]].concat())?;
    // The images go wherever the C compiler's code does, which may be another architecture.
    let options = pack::Options {
        arch: Arch::of_object(&launchers.read()?)?,
        compress,
        jobs: NonZero::new(jobs.limit()),
        ..Default::default()
    };
    let objects = [
        (format!("{name}.o"), launchers),
        (format!("{name}_images.o"), images(bundle, &options, host)?),
    ];

    let archive = Blob::written_by(|file| pack::archive(&objects, file))?;
    let header = format!("{name}.h");
    let mut tree = Tree::default();
    tree.add(
        format!("include/{header}"),
        sources.get(&header).context("no header was generated")?.clone(),
    );
    tree.add(format!("lib/lib{name}.a"), archive);
    tree.add(format!("lib/lib{name}.so"), shared_library(name, &objects, compress, host)?);
    let context = serde_json::json!({ "name": name, "digest": bundle.index.digest().short(), "compress": compress });
    tree.add(
        format!("lib/pkgconfig/{name}.pc"),
        generate::render(include_str!("library.pc.j2"), &[], &context)?,
    );
    Ok(tree)
}

fn images(bundle: &Bundle, options: &pack::Options, host: &HostCompiler) -> Result<Blob> {
    let embed = || Blob::written_by(|file| pack::embed_bundle(bundle, options, file));
    // Only compressing costs more than reading a cache does.
    if !options.compress {
        return embed();
    }
    let key = cache::key("compressed images")
        .value(&bundle.index.digest())
        .bytes(format!("{:?}", options.arch))
        .finish();
    if let Some(object) = host.cache.get(key).and_then(|digest| host.cache.get_blob(digest)) {
        return Ok(object);
    }
    let object = embed()?;
    host.cache.put(key, &host.cache.put_blob(&object.read()?));
    Ok(object)
}

fn shared_library(
    name: &str,
    objects: &[(String, Blob)],
    compress: bool,
    host: &HostCompiler,
) -> Result<Blob> {
    let mut files = Tree::default();
    let soname = format!("-Wl,-soname,lib{name}.so");
    let mut arguments = vec!["-shared", "-Wl,-z,defs", &soname];
    for (name, object) in objects {
        files.add(name, object.clone());
        arguments.push(name);
    }
    // Naming zstd's own file spares users its development package.
    arguments
        .extend(["-ldl", "-lpthread"].into_iter().chain(compress.then_some("-l:libzstd.so.1")));
    host.link(&files, &arguments)
}
