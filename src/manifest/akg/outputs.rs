//! Assigns the roles of an AKG kernel's outputs.

use std::collections::HashMap;

use anyhow::Result;

use super::access::{InitialValue, find_initial_values};
use super::file::Mapping;
use crate::files::Blob;
use crate::manifest::Library;
use crate::manifest::kernel::Draft;
use crate::model::Role;
use crate::plan::Abi;

/// An output that the kernel accumulates into is `zeroed`, and one that is also an input stays
/// `inout`. `outputs` are the names that the manifest's `mapping` lists.
pub fn assign_roles(
    draft: &mut Draft,
    outputs: &[String],
    mapping: &Mapping,
    library: &Library,
) -> Result<()> {
    let initial_values = analyze_sources(draft, mapping, library)?;
    // The mapping's flag does not tell which outputs. A static kernel's PTX may.
    let clears_all = mapping.atomic && (mapping.dynamic.is_some() || initial_values.is_empty());
    let last_input = draft
        .args
        .iter()
        .rposition(|spec| !spec.arg.host && spec.arg.ty.is_pointer() && spec.arg.role == Role::In);
    for (index, spec) in draft.args.iter_mut().enumerate() {
        let (name, is_listed) = (&spec.arg.name, outputs.contains(&spec.arg.name));
        match spec.arg.role {
            Role::In if is_listed => {
                let cause = format!("`{name}` is listed as an output");
                return Err(spec.place.error(cause, "make it a pointer without `const`"));
            }
            Role::InOut if is_listed && !spec.has_explicit_role => {}
            Role::Out => {}
            _ => continue,
        }
        // AKG orders inputs first, so an earlier output is an input that is updated in place.
        let is_among_inputs = !spec.has_explicit_role && Some(index) < last_input;
        spec.arg.role = match initial_values.get(&index).unwrap_or(&InitialValue::Unused) {
            InitialValue::Input if !spec.has_explicit_role => Role::InOut,
            InitialValue::Unused | InitialValue::Input if !clears_all => Role::Out,
            _ if is_among_inputs => Role::InOut,
            InitialValue::OtherIdentity => {
                return Err(spec.place.error(
                    format!("the kernel reduces into `{name}` with an atomic min, max or and"),
                    "give it `role: inout` and pass the initial value, or `role: zeroed`",
                ));
            }
            _ if spec.arg.shape.is_none() => {
                return Err(spec.place.error(
                    format!("the kernel accumulates into `{name}`, which the launcher must clear"),
                    "add a `shape`, or `role: inout` to pass the initial value",
                ));
            }
            _ => Role::Zeroed,
        };
    }
    Ok(())
}

/// By index into `draft.args`, over all PTX sources.
fn analyze_sources(
    draft: &Draft,
    mapping: &Mapping,
    library: &Library,
) -> Result<HashMap<usize, InitialValue>> {
    let mut tensor_of_parameter = Vec::new();
    for (index, spec) in draft.args.iter().enumerate().filter(|(_, spec)| !spec.arg.host) {
        let tensor = spec.arg.ty.is_pointer().then_some(index);
        tensor_of_parameter.push(tensor);
        if tensor.is_some() && draft.abi == Abi::Memref {
            let shape = draft.device_shapes.get(&spec.arg.name).or(spec.arg.shape.as_ref());
            // The second pointer, then the offset, the sizes and the strides.
            tensor_of_parameter.push(tensor);
            tensor_of_parameter.extend(vec![None; 1 + 2 * shape.map_or(0, Vec::len)]);
        }
    }
    let mut initial_values = HashMap::new();
    for config in &draft.configs {
        let entry = config.entry.as_ref().unwrap_or(&mapping.entry);
        let paths = config.sources.iter().map(|source| &source.path);
        for path in
            paths.filter(|it| it.extension().is_some_and(|it| it.eq_ignore_ascii_case("ptx")))
        {
            library.files_read.borrow_mut().push(path.clone());
            let bytes = Blob::File(library.folder.join(path)).read()?;
            let ptx = String::from_utf8_lossy(&bytes);
            for (index, value) in find_initial_values(&ptx, entry, &tensor_of_parameter) {
                let known = initial_values.entry(index).or_insert(value);
                *known = value.max(*known);
            }
        }
    }
    Ok(initial_values)
}
