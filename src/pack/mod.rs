//! Writes ELF objects that hold data, and static libraries, with no help from binutils.

mod arch;
mod archive;
mod bundle;
mod elf;
mod frames;
mod plain;

use std::num::NonZero;

pub use arch::Arch;
pub use archive::archive;
pub use bundle::embed_bundle;
pub use plain::{embed_files, symbol_stem};

pub const DEFAULT_ALIGN: usize = 16;

const WRITE_BUFFER: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Options {
    pub arch: Arch,
    /// Of each file or uncompressed image. A power of two.
    pub align: usize,
    /// For bundles only.
    pub compress: bool,
    /// How many frames are compressed at once; by default, one for each core.
    pub jobs: Option<NonZero<usize>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { arch: Arch::HOST, align: DEFAULT_ALIGN, compress: false, jobs: None }
    }
}
