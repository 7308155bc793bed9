//! Errors that show the place in a user's file.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug)]
pub struct SourceText {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Place {
    source: Arc<SourceText>,
    span: Range<usize>,
}

impl Place {
    /// `span` counts bytes.
    pub fn new(source: &Arc<SourceText>, span: Range<usize>) -> Self {
        let boundary = |at: usize| {
            let at = at.min(source.text.len());
            (0..=at).rfind(|&at| source.text.is_char_boundary(at)).unwrap_or(0)
        };
        Self {
            source: source.clone(),
            span: boundary(span.start)..boundary(span.end.max(span.start)),
        }
    }

    /// A whole file, for input that has no text of its own to point at.
    pub fn file(name: impl Display) -> Self {
        Self::new(&Arc::new(SourceText { name: name.to_string(), text: String::new() }), 0..0)
    }

    /// The text as the user typed it.
    pub fn text(&self) -> &str {
        &self.source.text[self.span.clone()]
    }

    /// Narrows to `part` of `value`, if the file spells that value out here.
    #[must_use]
    pub fn within(&self, value: &str, part: Range<usize>) -> Self {
        match self.text().find(value) {
            Some(at) => {
                let start = self.span.start + at;
                Self::new(&self.source, start + part.start..start + part.end)
            }
            None => self.clone(),
        }
    }

    pub fn error(&self, cause: impl Display, remedy: impl Display) -> anyhow::Error {
        if self.source.text.is_empty() {
            return anyhow::anyhow!("{}: {cause}\n  = help: {remedy}", self.source.name);
        }
        let snippet = Snippet::source(&self.source.text)
            .path(&self.source.name)
            .annotation(AnnotationKind::Primary.span(self.span.clone()));
        let report = Level::ERROR
            .no_name()
            .secondary_title(cause.to_string())
            .element(snippet)
            .element(Level::HELP.message(remedy.to_string()));
        anyhow::Error::msg(Renderer::plain().render(&[report]))
    }
}

/// A remedy for an unknown name: the nearest known one, or else the list.
pub fn suggest<T: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = T>) -> String {
    const LISTED: usize = 40;
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let distance = |name: &str| strsim::osa_distance(&wrong.to_lowercase(), &name.to_lowercase());
    let near = |name: &&String| {
        name.len().abs_diff(wrong.len()) <= 3 && distance(name) <= (wrong.len() + 1) / 3
    };
    match known.iter().filter(near).min_by_key(|name| distance(name)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "none is defined here".to_owned(),
        None if known.len() > LISTED => format!("use one of: {}, …", known[..LISTED].join(", ")),
        None => format!("use one of: {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name_or_lists_all() {
        assert_eq!(suggest("gird", ["args", "grid"]), "did you mean `grid`?");
        assert_eq!(suggest("m", ["N", "M"]), "did you mean `M`?");
        assert_eq!(suggest("zzz", ["args", "grid"]), "use one of: args, grid");
    }
}
