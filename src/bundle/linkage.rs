//! What the object from `bin2obj` and the source from `gen-header` agree on.
//!
//! Each kernel has a hidden symbol, in a section of its own, that is an array with one entry for
//! each of [`Kernel::images`]:
//!
//! ```c
//! typedef struct {
//!   int64_t frame;     /* where the stored bytes are, counted from this field: no load-time fix-up */
//!   uint64_t stored;   /* how many there are */
//!   uint64_t unpacked; /* the frame's size once unpacked, or 0 if it is not compressed */
//!   uint64_t offset;   /* of the image in its frame; a multiple of 16 */
//!   uint64_t size;     /* of the image; a NUL follows it, which PTX needs */
//! } kiln_image;
//! ```
//!
//! The library has one more hidden symbol, a constant pointer that is `ZSTD_decompress` after
//! `--compress` and null otherwise. Every name holds the bundle's digest, so that the source of one
//! bundle cannot link with the images of another.

use super::{Index, Kernel};

pub const IMAGE_ENTRY_SIZE: usize = 40;

pub struct Linkage {
    prefix: String,
}

impl Linkage {
    pub fn of(index: &Index) -> Self {
        Self { prefix: format!("kiln_{}_{}", index.name, index.digest().short()) }
    }

    pub fn image_table(&self, kernel: &Kernel) -> String {
        format!("{}_images_{}", self.prefix, kernel.name)
    }

    pub fn unpacker(&self) -> String {
        format!("{}_unpack", self.prefix)
    }
}
