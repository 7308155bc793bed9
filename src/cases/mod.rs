//! Test cases as `gen-harness` writes them, and the C checker that reads and runs them.
//!
//! A folder of cases is [`LIST_FILE`] and `data/<sha256>.bin`. `docs/testing.md` gives the format.

pub mod element;
mod layout;
mod text;

pub use layout::Layout;

use crate::bundle::{Index, Tolerance};
use crate::digest::{Digest, Hasher};
use crate::model::Scalar;

pub const LIST_FILE: &str = "cases.txt";

/// The checker, in the order of inclusion. It needs `kiln_queue` and `kiln_status`.
pub const CHECKER_SOURCES: [&str; 5] = [
    include_str!("checker/checker.h"),
    include_str!("checker/parse.c"),
    include_str!("checker/device.c"),
    include_str!("checker/compare.c"),
    include_str!("checker/run.c"),
];

/// What expressions see for a pointer that is not null, before any buffer exists.
pub const ANY_ADDRESS: i64 = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Cases {
    /// The [`Index::digest`] of the library that they call.
    pub library: Digest,
    /// Of the tests that they were made from.
    pub tests: Digest,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// A position in [`Index::functions`].
    pub function: usize,
    /// The function's name and the call's values, such as `softmax_fp16 rows=3 cols=200`.
    pub name: String,
    /// One for each of the function's `c_args`.
    pub args: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A scalar or a null pointer, as the C function takes it.
    Value(Vec<u8>),
    Buffer(Box<Buffer>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub element: Scalar,
    /// Structs and `host_args` pointers stay in the host's memory.
    pub on_host: bool,
    pub layout: Layout,
    /// The element that fills the guard bands.
    pub guard: Vec<u8>,
    /// The content before the call. It repeats if it is shorter than the buffer.
    pub initial: Digest,
    pub check: Check,
}

/// What a buffer's elements must hold after the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Unchanged,
    /// An output with no elements.
    Empty,
    Anything,
    /// The same under every variant. `poisoned` elements must also all be written.
    Agreed {
        poisoned: bool,
        tolerance: Tolerance,
    },
    Expected {
        data: Digest,
        tolerance: Tolerance,
    },
    /// As `Expected`, and the kernel writes exactly the elements whose byte in `mask` is not 0.
    /// With no `mask`, it writes all of them.
    Filled {
        data: Digest,
        mask: Option<Digest>,
        tolerance: Tolerance,
    },
}

impl Cases {
    pub fn new(index: &Index, cases: Vec<Case>) -> Self {
        Self { library: index.digest(), tests: hash_tests(index), cases }
    }
}

pub fn hash_tests(index: &Index) -> Digest {
    Hasher::new("tests").value(&index.tests).finish()
}

impl Case {
    pub fn buffers(&self) -> impl Iterator<Item = (&str, &Buffer)> {
        self.args.iter().filter_map(|arg| match &arg.content {
            Content::Buffer(buffer) => Some((arg.name.as_str(), &**buffer)),
            Content::Value(_) => None,
        })
    }
}

pub fn data_file(digest: Digest) -> String {
    format!("data/{digest}.bin")
}
