//! The bundle: compiled images, and an index that says how to launch and test them.

mod check;
pub mod linkage;
mod merge;
mod tests_section;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use merge::Shard;
pub use tests_section::{KernelTests, PythonFunction, TestCall, Tests, Tolerance};

use crate::digest::{Digest, Hasher};
use crate::files::{self, Blob, Bytes, DirectoryContent, OwnedFiles, Tree};
use crate::model::{Function, Image};

/// Format 2 only adds optional fields, so one reader serves both.
pub const FORMAT: u32 = 2;
pub const FOLDER_IN_BUILD: &str = "bundle";
pub const INDEX_FILE: &str = "index.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub format: u32,
    pub name: String,
    /// Present only while the bundle lacks other shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// A kernel's functions are adjacent.
    pub functions: Vec<Function>,
    pub tests: Tests,
}

/// The functions of one manifest entry.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    pub name: &'a str,
    pub functions: &'a [Function],
}

impl Kernel<'_> {
    /// Its distinct images, in the order of first use. This is the order of its image table.
    pub fn images(&self) -> IndexSet<Image> {
        self.functions
            .iter()
            .flat_map(|function| &function.variants)
            .map(|variant| variant.image)
            .collect()
    }
}

impl Index {
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'_>> {
        let groups = self.functions.chunk_by(|a, b| a.kernel == b.kernel);
        groups.map(|functions| Kernel { name: &functions[0].kernel, functions })
    }

    /// Names the library: it covers everything but the tests.
    pub fn digest(&self) -> Digest {
        let functions = serde_json::to_vec(&self.functions).expect("an index is plain data");
        Hasher::new("library").bytes(&self.name).bytes(functions).finish()
    }

    /// Reads the index of one bundle or shard, and none of its images.
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let path = folder.join(INDEX_FILE);
        let name = path.display();
        let text = fs::read(&path).with_context(|| {
            format!(
                "{} is not a bundle (make one with `kiln build` or compile-kernel): cannot read {name}",
                folder.display()
            )
        })?;
        let index = serde_json::from_slice::<Self>(&text);
        let format = index.as_ref().map_or_else(
            |_| serde_json::from_slice::<Version>(&text).ok().map(|v| v.format),
            |index| Some(index.format),
        );
        if let Some(format) = format.filter(|format| !(1..=FORMAT).contains(format)) {
            bail!(
                "{name} has format {format}, and this kernelkiln reads 1 to {FORMAT}; upgrade kernelkiln"
            );
        }
        let checked = index
            .map_err(anyhow::Error::from)
            .and_then(|index| check::index(&index).map(|()| index));
        checked.with_context(|| format!("{name} is damaged (compile the bundle again)"))
    }

    /// The file name and digest of everything that the index refers to.
    fn contents(&self) -> BTreeMap<String, Digest> {
        let images = self.kernels().flat_map(|kernel| kernel.images());
        let images = images.map(|image| {
            (format!("images/{}.{}", image.sha256, image.kind.extension()), image.sha256)
        });
        images
            .chain(self.tests.files.values().map(|digest| (format!("tests/{digest}"), *digest)))
            .collect()
    }
}

#[derive(Clone)]
pub struct Bundle {
    pub index: Index,
    /// Images and test files.
    pub blobs: BTreeMap<Digest, Blob>,
}

impl Bundle {
    /// Opens one whole bundle, or all the shards of one.
    pub fn open(folders: &[PathBuf]) -> Result<Self> {
        let open = |folder: &PathBuf| {
            let folder = &locate(folder);
            let index = Index::read(folder)?;
            let blobs = index
                .contents()
                .into_iter()
                .map(|(name, digest)| (digest, Blob::File(folder.join(name))));
            Ok((folder.to_owned(), Self { blobs: blobs.collect(), index }))
        };
        merge::merge(folders.iter().map(open).collect::<Result<_>>()?)
    }

    /// Checks what holds only once all shards are together.
    pub fn check_whole(&self) -> Result<()> {
        check::whole(&self.index)
    }

    /// An image or a test file, checked against its digest.
    pub fn read(&self, digest: Digest) -> Result<Bytes> {
        let blob = self.blob(digest)?;
        let bytes = blob.read().context("the bundle is incomplete (compile it again)")?;
        if let Blob::File(path) = blob {
            ensure!(
                Digest::of(&*bytes) == digest,
                "{} does not match its hash; compile the bundle again",
                path.display()
            );
        }
        Ok(bytes)
    }

    fn blob(&self, digest: Digest) -> Result<&Blob> {
        self.blobs.get(&digest).with_context(|| format!("the bundle has no file {digest}"))
    }

    /// The bundle as files, each checked against its digest.
    pub fn tree(&self) -> Result<Tree> {
        let mut tree = Tree::default();
        for (name, digest) in self.index.contents() {
            self.read(digest)?;
            tree.add(name, self.blob(digest)?.clone());
        }
        let mut index = serde_json::to_vec(&self.index)?;
        index.push(b'\n');
        tree.add(INDEX_FILE, index);
        Ok(tree)
    }

    /// The bundle as an output that replaces any earlier bundle.
    pub fn to_directory_content(&self) -> Result<DirectoryContent> {
        let tree = self.tree()?;
        let index = tree.get(INDEX_FILE).cloned();
        let names: OwnedFiles = tree.iter().map(|(name, _)| (name.to_owned(), None)).collect();
        // An equal index lists the same files, and comparing it is faster than parsing it.
        let find_owned_files = Box::new(move |directory: &Path| match &index {
            Some(index) if index.is_at(&directory.join(INDEX_FILE)) => names.clone(),
            _ => find_owned_files(directory, false),
        });
        Ok(DirectoryContent { tree, scope: "bundle".to_owned(), find_owned_files })
    }
}

/// The bundle that a path stands for: itself, that of an index, or the one in a build's folder.
pub fn locate(path: &Path) -> PathBuf {
    let in_build = path.join(FOLDER_IN_BUILD);
    if path.ends_with(INDEX_FILE) {
        files::folder_of(path).to_owned()
    } else if !path.join(INDEX_FILE).exists() && in_build.is_dir() {
        in_build
    } else {
        path.to_owned()
    }
}

/// The files of the bundle that `path` stands for, if any, without parsing its index.
pub fn list_files(path: impl AsRef<Path>) -> Vec<PathBuf> {
    let directory = locate(path.as_ref());
    if !directory.join(INDEX_FILE).is_file() {
        return Vec::new();
    }
    let names = list_hashed_files(&directory).map(|(name, _)| name).chain([INDEX_FILE.to_owned()]);
    names.map(|name| directory.join(name)).collect()
}

/// The files of an earlier bundle. `is_in_build` says that there was one, whatever is left of its index.
pub fn find_owned_files(directory: &Path, is_in_build: bool) -> OwnedFiles {
    let mut owned: OwnedFiles = match Index::read(directory) {
        Ok(index) => index.contents().into_keys().map(|name| (name, None)).collect(),
        Err(_) if is_in_build || starts_as_an_index(&directory.join(INDEX_FILE)) => {
            list_hashed_files(directory).map(|(name, digest)| (name, Some(digest))).collect()
        }
        Err(_) => return OwnedFiles::new(),
    };
    owned.insert(INDEX_FILE.to_owned(), None);
    owned
}

/// The files that are named by a digest, as images and test files are.
fn list_hashed_files(directory: &Path) -> impl Iterator<Item = (String, Digest)> {
    ["images", "tests"].into_iter().flat_map(|subdirectory| {
        files::list_directory(&directory.join(subdirectory)).filter_map(move |name| {
            let digest = name.split('.').next()?.parse().ok()?;
            Some((format!("{subdirectory}/{name}"), digest))
        })
    })
}

fn starts_as_an_index(path: &Path) -> bool {
    let Ok(text) = Blob::File(path.into()).read() else { return false };
    let mut starts = (1..=FORMAT).map(|format| format!("{{\"format\":{format},\"name\":\""));
    starts.any(|start| text.starts_with(start.as_bytes()) || start.as_bytes().starts_with(&text))
}
