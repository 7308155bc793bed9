//! Writes source code and test cases from a bundle.

pub mod c;
pub mod harness;
pub mod onnxruntime;
pub mod ops;
pub mod rust;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

/// Fills in a template. It can name `generated`, the notice that every generated file opens with.
/// `partials` are the templates that it includes or imports, by name.
pub fn render(
    template: &str,
    partials: &[(&str, &str)],
    context: &impl Serialize,
) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build()?;
    environment.set_syntax(syntax);
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.add_global("generated", format!("{}. Do not edit.", crate::files::GENERATED));
    for (name, source) in partials {
        environment.add_template(name, source)?;
    }
    Ok(environment.render_str(template, minijinja::value::Serde(context))?)
}
