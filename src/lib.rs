//! Turns GPU and CPU kernel source into reproducible native libraries.
//!
//! The binaries are the public interface; this library is their shared body and has no stable API.
//! Modules are grouped by layer, and each imports only from the layers below its own.
//! `docs/architecture.md` describes them.

// Front ends.
pub mod cli;
pub mod pipeline;

// Steps. They never import each other.
pub mod ascend;
pub mod compile;
pub mod generate;
pub mod manifest;
pub mod pack;
pub mod record;
pub mod smoke;

// Formats and compilers that steps share.
pub mod bundle;
pub mod cases;
pub mod plan;
pub mod toolchain;
pub mod tuning;

// Types and expressions, with no I/O.
pub mod model;

// Plumbing.
pub mod cache;
pub mod depfile;
pub mod diagnostic;
pub mod digest;
pub mod files;
pub mod process;
pub mod yaml;
