//! What to compile: every variant of a library, spelled out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::bundle::Tests;
use crate::diagnostic::Place;
use crate::digest::Digest;
use crate::files::Blob;
use crate::model::expr::Binary;
use crate::model::{Arg, Expr, Function, Target, Value, Values};

pub struct Plan {
    pub name: String,
    /// Where relative paths start: the manifest's folder.
    pub folder: PathBuf,
    /// With no variants yet.
    pub functions: Vec<Arc<Function>>,
    /// By function, then in the order of preference.
    pub jobs: Vec<Job>,
    pub tests: Tests,
    pub test_files: BTreeMap<Digest, Blob>,
    /// The files that planning read, from `folder`.
    pub files_read: Vec<PathBuf>,
}

/// One variant to compile. The fields that [`crate::model::Variant`] also has mean the same.
#[derive(Clone, Serialize)]
pub struct Job {
    pub function: Arc<Function>,
    pub recipe: Arc<Recipe>,
    pub label: String,
    pub order: usize,
    pub target: Target,
    pub constants: Values,
    pub options: Values,
    pub specialized: Values,
    pub aligned: Vec<String>,
    pub when: Option<Expr>,
    pub grid: [Expr; 3],
    /// Absent for Triton and the CPU.
    pub block: Option<[Expr; 3]>,
    pub shared: Option<Expr>,
}

/// How to turn a source file into an image.
#[derive(Clone, Serialize)]
pub struct Recipe {
    /// From the plan's folder, as are `includes`.
    pub source: PathBuf,
    pub compiler: Compiler,
    /// As written: names of types and constants in it are not yet substituted.
    pub entry: String,
    pub abi: Abi,
    /// Under [`Abi::Memref`], the shapes that the kernel sees, where its compiler folded axes.
    pub device_shapes: BTreeMap<String, Vec<Expr>>,
    pub includes: Vec<PathBuf>,
    pub flags: Vec<String>,
    pub line_info: bool,
    /// Every name in the kernel's expressions as written. A constant among them has a use even if
    /// the source lacks it.
    #[serde(skip)]
    pub named: Arc<BTreeSet<String>>,
    #[serde(skip)]
    pub places: Places,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Compiler {
    Triton,
    Nvcc,
    Nvrtc,
    /// HIP source, or CUDA source for an AMD target, through clang.
    Hip,
    /// C, C++, LLVM IR or assembly for the CPU.
    Cpu,
    /// A `.ptx`, `.cubin` or `.hsaco`, which is only checked.
    Prebuilt,
}

/// How pointers and program ids reach the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Abi {
    Plain,
    /// MLIR's ranked memrefs, from each pointer's `shape` and `strides`.
    Memref,
    /// As `Plain`, without Triton's hidden trailing parameters, for loaders that pass one C struct.
    Packed,
    TritonCpu,
    TritonShared,
    TritonAscend,
}

/// Where the user wrote each part of a kernel.
#[derive(Clone)]
pub struct Places {
    pub kernel: Place,
    /// By key, such as `source`, `entry`, `args`, `args.x`, `constants.BLOCK`, `options.num_warps`,
    /// `types.T` or `flags`. Host arguments are under `args.` too.
    pub keys: HashMap<String, Place>,
}

impl Job {
    /// The place of a key of [`Places::keys`], or else the kernel's.
    pub fn place(&self, key: &str) -> &Place {
        let places = &self.recipe.places;
        places.keys.get(key).unwrap_or(&places.kernel)
    }

    /// How messages name this variant.
    pub fn title(&self) -> String {
        format!("{} [{}]", self.function.name, self.label)
    }

    /// The sizes and strides of a pointer argument's memref, if it has a shape.
    pub fn memref_layout(&self, arg: &Arg) -> Option<(Vec<Expr>, Vec<Expr>)> {
        let folded = self.recipe.device_shapes.get(&arg.name);
        let folded = folded.map(|shape| Arg { shape: Some(shape.clone()), ..Arg::new("", arg.ty) });
        let arg = folded.as_ref().unwrap_or(arg);
        arg.shape.clone().zip(arg.strides_or_contiguous())
    }

    /// `constants` as a bundle stores them: a Python expression becomes its source text.
    pub fn format_constants(&self) -> Values {
        let format = |(name, value): (&String, &Value)| (name.clone(), value.to_plain_value());
        self.constants.iter().map(format).collect()
    }

    /// `when`, extended to reject null for each of the `nonnull` pointers unless its array is
    /// empty. A pointer with no `shape` counts as empty only if the grid is.
    pub fn build_guard(&self, nonnull: &[String]) -> Option<Expr> {
        let existing = self.when.as_ref().map(Expr::conjuncts).unwrap_or_default();
        let guards = nonnull.iter().filter_map(|name| {
            let present = Expr::binary(Binary::NotEqual, Expr::name(name), Expr::Null);
            let sizes = self.function.arg(name)?.shape.as_deref().unwrap_or(&self.grid).iter();
            (!existing.contains(&&present)).then(|| {
                sizes
                    .filter(|size| size.as_int().is_none_or(|size| size == 0))
                    .map(|size| Expr::binary(Binary::Equal, size.clone(), Expr::Int(0)))
                    .fold(present, |left, right| Expr::binary(Binary::Or, left, right))
            })
        });
        let conditions = self.when.iter().cloned().chain(guards);
        conditions.reduce(|left, right| Expr::binary(Binary::And, left, right))
    }

    pub fn source_in(&self, folder: &Path) -> PathBuf {
        folder.join(&self.recipe.source)
    }
}
