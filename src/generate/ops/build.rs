//! Compiles an operator's source, with the library, into the package's shared object.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Framework, in_package, sources};
use crate::bundle::Index;
use crate::cache;
use crate::files::Tree;
use crate::process;
use crate::toolchain::Tool;
use crate::toolchain::host::HostCompiler;

const FLAGS: [&str; 5] = ["-O2", "-fPIC", "-fvisibility=hidden", "-pipe", "-DNDEBUG"];

/// What `probe.py` finds.
#[derive(Default, Serialize, Deserialize)]
struct Installation {
    compile: Vec<String>,
    link: Vec<String>,
}

/// The source and the binary of the package. `library` has `include/NAME.h` and `lib/libNAME.a`.
pub fn build(
    index: &Index,
    framework: Framework,
    library: &Tree,
    compressed: bool,
    host: &HostCompiler,
) -> Result<Tree> {
    let name = &index.name;
    let mut package = sources(index, framework)?;
    let installation = find(framework, host)?;
    let file = |tree: &Tree, name: &str| tree.get(name).cloned().context(format!("no {name}"));
    // Each object sees only the files that it reads. The glue for JAX and TensorFlow, which is slow
    // to compile, is then the same for every library and stays cached.
    let compile = |source: &str, mut files: Tree, flags: &[&str]| {
        for name in [source, "kiln-ops.h"] {
            files.add(name, file(&package, name)?);
        }
        host.compile(&files, &[&FLAGS, flags, &[source]].concat())
    };

    let mut objects = Tree::default();
    let mut header = Tree::default();
    header.add(format!("{name}.h"), file(library, &format!("include/{name}.h"))?);
    objects.add("ops.o", compile("ops.c", header, &[])?);
    let (glue, language, runtime): (_, &[&str], _) = match framework {
        Framework::Python => ("glue.c", &[], None),
        _ => ("glue.cc", &["-std=c++17", "-fvisibility-inlines-hidden"], Some("-lstdc++")),
    };
    let flags = language.iter().copied().chain(installation.compile.iter().map(String::as_str));
    let glue = compile(glue, Tree::default(), &flags.collect::<Vec<_>>());
    objects
        .add("glue.o", glue.with_context(|| format!("cannot compile the {framework} operators"))?);
    objects.add("kernels.a", file(library, &format!("lib/lib{name}.a"))?);

    let mut link = vec!["-shared", "-Wl,--exclude-libs,ALL", "glue.o", "ops.o", "kernels.a"];
    link.extend(installation.link.iter().map(String::as_str));
    link.extend(runtime.into_iter().chain(compressed.then_some("-l:libzstd.so.1")));
    link.extend(["-ldl", "-lpthread"]);
    package.add(framework.binary(), host.link(&objects, &link)?);
    Ok(in_package(index, framework, package))
}

fn find(framework: Framework, host: &HostCompiler) -> Result<Installation> {
    let (toolchain, cache) = (host.toolchain, host.cache);
    let (tool, needed) = match framework {
        Framework::Torch => return Ok(Installation::default()),
        Framework::Python => (Tool::Python, "version 3.11 or later, with its C headers"),
        Framework::Jax => (Tool::Frameworks, "JAX"),
        Framework::Tensorflow => (Tool::Frameworks, "TensorFlow"),
    };
    let python = toolchain.path(tool)?;
    let key = cache::key("framework").value(&framework).value(python).finish();
    if let Some((installation, _)) = cache.get_with_dependencies(key, "/".as_ref()) {
        return Ok(installation);
    }
    let mut command =
        if tool == Tool::Python { toolchain.python()? } else { toolchain.frameworks_python()? };
    let (directory, tracer) = (process::scratch()?, cache.create_tracer(None));
    command.args(["-c", include_str!("probe.py"), &framework.to_string()]);
    let output = process::run_traced(command.current_dir(directory.path()), &tracer)?;
    let found: Option<Installation> = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{} printed more than it was asked for", python.display()))?;
    let installation = found.ok_or_else(|| {
        toolchain.fault(
            tool,
            &format!("{framework} operators need {needed}, which {} lacks", python.display()),
            &format!(
                "install it, or name another Python as `{}` in the toolchain file",
                tool.key()
            ),
        )
    })?;
    let dependencies = tracer.take_accesses(None).into();
    cache.put_with_dependencies(key, "/".as_ref(), &dependencies, &installation);
    Ok(installation)
}
