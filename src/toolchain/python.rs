//! The Python packages that are embedded in the binaries.

use crate::files::Tree;

/// The files of a Python package in the directory `$parent`, relative to the calling file.
#[macro_export]
macro_rules! embed_python_package {
    ($parent:literal, $name:literal: $($module:ident)*) => {{
        let mut files = $crate::files::Tree::default();
        $(files.add(
            concat!(stringify!($module), ".py"),
            include_str!(concat!($parent, $name, "/", stringify!($module), ".py")),
        );)*
        files
    }};
}

/// `kiln_python`, which imports kernels and references alike.
pub fn list_importer_files() -> Tree {
    let package = embed_python_package!("../compile/python_host/", "kiln_python":
        __init__ bytecode effects errors execution frameworks importer objects sandbox search
        unresolved
    );
    let mut files = Tree::default();
    files.nest("kiln_python", package);
    files
}
