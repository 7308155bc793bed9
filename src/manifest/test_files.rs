//! Gathers the files that tests need into the plan, so that the bundle can carry them.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::Library;
use crate::bundle::PythonFunction;
use crate::files::{self, Blob};
use crate::model::is_identifier;
use crate::plan::Plan;
use crate::yaml::Node;

/// Reads `file.py:function`, and adds the file with the modules beside it that it imports.
pub fn add_function(plan: &mut Plan, node: &Node, library: &Library) -> Result<PythonFunction> {
    let wanted = "`file.py:function`";
    let parts = node
        .text(wanted)?
        .rsplit_once(':')
        .map(|(file, function)| (file.trim_end_matches(':').trim(), function.trim()));
    let Some((file, function)) = parts.filter(|(_, function)| is_identifier(function)) else {
        return Err(node.place.error("this names no Python function", format!("write {wanted}")));
    };
    let path = library.file(file, node)?;
    let exists =
        |candidate: &PathBuf| library.inputs.watch(&library.folder.join(candidate)).is_some();
    let initializers = path.ancestors().skip(1).map(|directory| directory.join("__init__.py"));
    let mut pending = Vec::from_iter(initializers.take_while(exists));
    // Its own directory, and the one above its outermost package.
    let roots = [1, pending.len() + 1].into_iter().filter_map(|level| path.ancestors().nth(level));
    let roots = Vec::from_iter(roots);
    pending.push(path.clone());
    while let Some(module) = pending.pop() {
        if !plan.tests.files.contains_key(&name_in_bundle(&module)) {
            let text = String::from_utf8_lossy(&add(plan, &module, library)?.read()?).into_owned();
            let candidates = roots.iter().flat_map(|root| possible_imports(&text, &module, root));
            pending.extend(candidates.filter(exists));
        }
    }
    let (file, source) = (name_in_bundle(&path), path.to_string_lossy().into_owned());
    let source = (!files::stays_inside(&files::tidy(&path).to_string_lossy())).then_some(source);
    Ok(PythonFunction { file, source, function: function.to_owned() })
}

pub fn add_data(plan: &mut Plan, node: &Node, library: &Library) -> Result<String> {
    let path = library.file(node.text("a file name")?, node)?;
    add(plan, &path, library)?;
    Ok(name_in_bundle(&path))
}

fn add(plan: &mut Plan, path: &Path, library: &Library) -> Result<Blob> {
    let content = Blob::File(library.folder.join(path));
    let digest = content.digest()?;
    plan.tests.files.insert(name_in_bundle(path), digest);
    plan.test_files.insert(digest, content.clone());
    library.files_read.borrow_mut().push(path.to_owned());
    Ok(content)
}

/// The path as written, except that steps out of the manifest's folder become `_`.
fn name_in_bundle(path: &Path) -> String {
    let inside = |part| if let Component::Normal(name) = part { name } else { "_".as_ref() };
    files::tidy(path).components().map(inside).collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Every file that an import statement in `text` could mean. It only chooses the modules that a
/// bundle carries, for use away from its sources; no cache relies on it.
fn possible_imports(text: &str, module: &Path, root: &Path) -> Vec<PathBuf> {
    let mut modules = Vec::new();
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .split(['\n', ';'])
        .map(|line| line.split('#').next().unwrap_or("").trim());
    while let Some(line) = lines.next() {
        if !line.starts_with("import ") && !line.starts_with("from ") {
            continue;
        }
        let mut statement = line.to_owned();
        let (mut last, bracketed) = (line, line.contains("import ("));
        while (last.ends_with('\\') || (bracketed && !last.contains(')')))
            && let Some(next) = lines.next()
        {
            statement.extend([" ", next]);
            last = next;
        }
        let mut words =
            statement.split([' ', '\t', ',', '(', ')', '\\']).filter(|word| !word.is_empty());
        let package = if words.next() == Some("from") { words.next().unwrap_or("") } else { "" };
        let levels = package.len() - package.trim_start_matches('.').len();
        let base = if levels == 0 { Some(root) } else { module.ancestors().nth(levels) };
        for (base, word) in words.filter_map(|word| Some((base?, word))) {
            let mut path = base.to_owned();
            for part in package.split('.').chain(word.split('.')).filter(|part| is_identifier(part))
            {
                path.push(part);
                modules.extend([path.with_extension("py"), path.join("__init__.py")]);
            }
        }
    }
    modules
}
