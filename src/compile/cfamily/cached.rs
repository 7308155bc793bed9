//! The path that every compiler call takes through the cache.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::translation::{self, Translation};
use super::workspace::Workspace;
use crate::cache::{self, Dependencies};
use crate::compile::backend::{Context, image_of};
use crate::files::Blob;
use crate::model::{Image, ImageKind};
use crate::plan::Job;

/// One vendor's compiler.
pub trait Vendor: Sync {
    /// The parts of the toolchain that the commands for `job` will name.
    fn locate_tools(&self, context: &Context, job: &Job) -> Result<Vec<PathBuf>>;

    fn compile(&self, workspace: &mut Workspace) -> Result<Product>;
}

pub struct Product {
    pub kind: ImageKind,
    pub images: Vec<Vec<u8>>,
    /// One for each entry of the translation.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// Which of the images has it.
    pub image: usize,
}

impl Product {
    pub fn single(kind: ImageKind, bytes: Vec<u8>, names: Vec<String>) -> Self {
        let symbols = names.into_iter().map(|name| Symbol { name, image: 0 }).collect();
        Self { kind, images: vec![bytes], symbols }
    }
}

pub struct Built {
    pub images: Vec<(Image, Blob)>,
    pub symbols: Vec<Symbol>,
    pub files_read: Vec<PathBuf>,
}

impl Built {
    pub fn new(Product { kind, images, symbols }: Product, files_read: Vec<PathBuf>) -> Self {
        let images = images.into_iter().map(|bytes| (image_of(kind, &bytes), bytes.into()));
        Self { images: images.collect(), symbols, files_read }
    }
}

#[derive(Serialize, Deserialize)]
struct CacheEntry {
    images: Vec<Image>,
    symbols: Vec<Symbol>,
}

pub fn build(context: &Context, vendor: &dyn Vendor, translation: &Translation) -> Result<Built> {
    let (cache, base, job) = (context.cache, context.folder, translation.job());
    let tools = vendor.locate_tools(context, job)?;
    let entries = translation.entries.iter();
    let entries = entries.map(|it| (&it.job.function.kernel, &it.expression, &it.passed));
    let key = translation::identity(cache::key("c family"), job)
        .value(&Vec::from_iter(tools.iter().map(|path| path.as_os_str())))
        .value(&Vec::from_iter(entries))
        .finish();

    let load = |&image: &Image| Some((image, cache.get_blob(image.sha256)?));
    if let Some((entry, dependencies)) = cache.get_with_dependencies::<CacheEntry>(key, base)
        && let Some(images) = entry.images.iter().map(load).collect()
    {
        let files_read = dependencies.list_files(cache, base);
        return Ok(Built { images, symbols: entry.symbols, files_read });
    }

    let mut workspace = Workspace::new(context, translation)?;
    let product = vendor.compile(&mut workspace)?;
    let mut shared_roots = context.toolchain.list_installations();
    shared_roots.extend(job.recipe.includes.iter().filter(|path| path.is_absolute()).cloned());
    let mut dependencies = Dependencies::default();
    dependencies.add(&workspace.tracer.take_accesses(None), base, &shared_roots);
    for bytes in product.images.iter().filter(|_| cache.is_enabled()) {
        cache.put_blob(bytes);
    }
    let built = Built::new(product, dependencies.list_files(cache, base));
    let images = built.images.iter().map(|(image, _)| *image).collect();
    let entry = CacheEntry { images, symbols: built.symbols.clone() };
    cache.put_with_dependencies(key, base, &dependencies, &entry);
    Ok(built)
}
