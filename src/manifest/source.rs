//! Works out which compiler a kernel's `source` goes to for each backend.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Library, read};
use crate::diagnostic::Place;
use crate::model::Backend::{self, Cpu, Cuda, Hip};
use crate::plan::Compiler;
use crate::yaml::{Data, Node};

#[derive(Clone)]
pub struct Source {
    pub backend: Backend,
    pub path: PathBuf,
    pub compiler: Compiler,
    pub place: Place,
}

/// File extensions, the backends that such a file serves when it is the only source, and those
/// that it serves only when a map names it for them.
const KINDS: [(&[&str], &[Backend], &[Backend]); 7] = [
    (&["py"], &[Cuda, Hip], &[]),
    (&["cu", "cuh"], &[Cuda], &[Hip]),
    (&["hip"], &[Hip], &[Cuda]),
    (&["c", "cpp", "cc", "cxx", "h", "hpp"], &[Cpu], &[Cuda, Hip]),
    (&["ll", "s"], &[Cpu], &[]),
    (&["ptx", "cubin"], &[Cuda], &[]),
    (&["hsaco"], &[Hip], &[]),
];

pub fn read(node: &Node, cuda_compiler: Compiler, library: &Library) -> Result<Vec<Source>> {
    let Data::Map(pairs) = &node.data else {
        return sources_from(node, None, cuda_compiler, library);
    };
    let mut sources = Vec::new();
    for (key, file) in pairs {
        let backend =
            read::choice(key, "backend", &Backend::ALL.map(|backend| (backend.name(), backend)))?;
        sources.extend(sources_from(file, Some(backend), cuda_compiler, library)?);
    }
    Ok(sources)
}

fn sources_from(
    node: &Node,
    named: Option<Backend>,
    cuda_compiler: Compiler,
    library: &Library,
) -> Result<Vec<Source>> {
    let name = node.text("a file name, or a map from cuda, hip and cpu to file names")?;
    let extension =
        Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some((_, usual, possible)) =
        KINDS.iter().find(|(extensions, ..)| extensions.contains(&&*extension))
    else {
        let known = read::listed(
            KINDS.iter().flat_map(|(extensions, ..)| *extensions).map(|known| format!(".{known}")),
        );
        return Err(node
            .place
            .error(format!("no compiler takes `{name}`"), format!("sources end in {known}")));
    };
    if let Some(backend) =
        named.filter(|backend| !usual.contains(backend) && !possible.contains(backend))
    {
        let cause = format!("a .{extension} file cannot be compiled for {backend}");
        return Err(node.place.error(cause, format!("it is for {}", read::listed(*usual))));
    }
    let path = library.file(name, node)?;
    let source = |&backend: &Backend| {
        let compiler = match (&*extension, backend) {
            ("py", _) => Compiler::Triton,
            ("ptx" | "cubin" | "hsaco", _) => Compiler::Prebuilt,
            (_, Cuda) => cuda_compiler,
            (_, Hip) => Compiler::Hip,
            (_, Cpu) => Compiler::Cpu,
        };
        Source { backend, path: path.clone(), compiler, place: node.place.clone() }
    };
    Ok(named.as_ref().map_or(*usual, std::slice::from_ref).iter().map(source).collect())
}
