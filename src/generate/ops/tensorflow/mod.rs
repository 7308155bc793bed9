//! TensorFlow's rules for the names of ops and of their arguments.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::model::Operator;

/// `layers` and `rms_norm` give `LayersRmsNorm`.
pub fn op_name(library: &str, kernel: &str) -> String {
    let words = library.split('_').chain(kernel.split('_')).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("Kiln{name}") }
}

/// In lower case, and numbered where that makes two the same. The glue adds a prefix.
pub fn arg_name(operator: &Operator, index: usize) -> String {
    let name = operator.params[index].name.to_lowercase();
    let same = operator.params.iter().filter(|param| param.name.eq_ignore_ascii_case(&name));
    // No argument's own name starts with a digit.
    if same.count() > 1 { format!("{index}_{name}") } else { name }
}

pub fn check_names(library: &str, operators: &[Operator]) -> Result<()> {
    let mut kernels = HashMap::new();
    for operator in operators {
        let (kernel, name) = (operator.name, op_name(library, operator.name));
        if let Some(other) = kernels.insert(name.clone(), kernel) {
            bail!("`{other}` and `{kernel}` would both be the TensorFlow op {name}; rename one");
        }
    }
    Ok(())
}
