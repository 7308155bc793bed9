//! Where CANN's releases keep things.

use std::env::consts::ARCH;
use std::path::Path;

/// The toolkit's name in a work folder.
pub const TOOLKIT: &str = "cann";

// Below the toolkit's root, where `@` stands for the machine, as in `x86_64-linux`.
pub const COMPILER_FOLDERS: &[&str] = &[
    "tools/bisheng_compiler/bin",
    "@/ccec_compiler/bin",
    "@/bin",
    "bin",
    "compiler/bin",
    "compiler/ccec_compiler/bin",
    "tools/ccec_compiler/bin",
];
pub const HOST_INCLUDES: &[&str] = &[
    "include",
    "pkg_inc/base",
    "include/base",
    "include/experiment",
    "@/pkg_inc/base",
    "@/include",
    "@/ascendc/include/highlevel_api/tiling/platform",
    "@/include/aclnn",
    "@/ascendc/include/highlevel_api",
    "pkg_inc",
    "@/pkg_inc",
];
pub const DEVICE_INCLUDES: &[&str] = &["@/asc/include"];
pub const LIBRARY_FOLDERS: &[&str] = &["lib64", "@/lib64"];

/// Those of `folders` that this release has.
pub fn existing<'a>(root: &'a Path, folders: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    let folders = folders.iter().map(|folder| folder.replace('@', &format!("{ARCH}-linux")));
    folders.filter(|folder| root.join(folder).is_dir())
}
