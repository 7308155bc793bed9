//! Changes a YAML text to say something new, touching only the lines that must change.

use super::document::Document;

/// `text` says `old`. Comments for new entries come from `notes`, by key.
pub fn apply(
    text: &str,
    old: &Document,
    new: &Document,
    notes: &dyn Fn(&str) -> Vec<String>,
) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let edited = Editor { notes }.block(&lines, old, new, None);
    let edited = edited.unwrap_or_else(|| {
        let comments = lines.iter().filter_map(|line| comment_in(line)).map(str::to_owned);
        comments.chain(new.entries().flat_map(|(key, value)| value.lines(Some(key)))).collect()
    });
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    edited.into_iter().flat_map(|line| [line, ending.to_owned()]).collect()
}

struct Editor<'a> {
    notes: &'a dyn Fn(&str) -> Vec<String>,
}

/// One `key: …` or `- …` of a block, with the comments and blank lines above it.
struct Child<'a> {
    above: &'a [&'a str],
    lines: &'a [&'a str],
}

impl Editor<'_> {
    /// The lines of a map or list in block style, edited; nothing if they are in another style.
    fn block(
        &self,
        lines: &[&str],
        old: &Document,
        new: &Document,
        owner: Option<&str>,
    ) -> Option<Vec<String>> {
        let (children, below) = children(lines);
        let indent = indent_of(children.first()?.lines[0]);
        let mut edited = match (old, new) {
            (Document::Map(_), Document::Map(_)) => {
                self.entries(&children, indent, old, new, owner)?
            }
            (Document::List(old), Document::List(new)) if old.len() == children.len() => {
                items(&children, indent, old, new)
            }
            _ => return None,
        };
        edited.extend(owned(below));
        Some(edited)
    }

    fn entries(
        &self,
        children: &[Child],
        indent: usize,
        old: &Document,
        new: &Document,
        owner: Option<&str>,
    ) -> Option<Vec<String>> {
        let keys: Vec<&str> =
            children.iter().map(|child| key_of(child.lines[0])).collect::<Option<_>>()?;
        // Each key that the text lacks goes after the nearest earlier one that it has.
        let mut added = vec![Vec::new(); keys.len() + 1];
        let mut slot = 0;
        for (key, value) in new.entries() {
            match keys.iter().position(|known| known == key) {
                Some(at) => slot = at + 1,
                // It came through `<<`, and needs a line only to differ.
                None if old.get(key) == Some(value) => {}
                None => {
                    let after_merge =
                        keys.iter().position(|key| *key == "<<").map_or(0, |at| at + 1);
                    added[slot.max(after_merge)].extend(self.new_entry(key, value, indent, owner));
                }
            }
        }
        let mut edited = Vec::new();
        for (at, (child, key)) in children.iter().zip(keys).enumerate() {
            edited.extend(owned(child.above));
            if at == 0 {
                edited.append(&mut added[0]);
            }
            match (old.get(key), new.get(key)) {
                (Some(old), Some(new)) if old != new => {
                    edited.extend(self.entry(child.lines, key, old, new))
                }
                (Some(_), None) => edited.extend(comments_of(child.lines, indent)),
                _ => edited.extend(owned(child.lines)),
            }
            edited.append(&mut added[at + 1]);
        }
        Some(edited)
    }

    fn new_entry(
        &self,
        key: &str,
        value: &Document,
        indent: usize,
        owner: Option<&str>,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        if owner == Some("kernels") {
            lines.push(String::new());
            lines.extend((self.notes)(key).iter().map(|note| format!("{:indent$}# {note}", "")));
        }
        lines.extend(indented(value.lines(Some(key)), indent));
        lines
    }

    fn entry(&self, lines: &[&str], key: &str, old: &Document, new: &Document) -> Vec<String> {
        let head = code_in(lines[0]).trim_end();
        let opens_block = head.ends_with(':')
            || head.rsplit(' ').next().is_some_and(|last| last.starts_with('&'));
        let below = opens_block.then(|| self.block(&lines[1..], old, new, Some(key))).flatten();
        match below {
            Some(below) => [vec![lines[0].to_owned()], below].concat(),
            None => rewritten(lines, new.lines(Some(key))),
        }
    }
}

fn items(children: &[Child], indent: usize, old: &[Document], new: &[Document]) -> Vec<String> {
    let is_same = |one: &Document, other: &Document| {
        one == other || one.get("recorded").is_some_and(|file| other.get("recorded") == Some(file))
    };
    let mut edited = Vec::new();
    let mut unused: Vec<_> = children.iter().zip(old).collect();
    for item in new {
        let Some(at) = unused.iter().position(|(_, old)| is_same(old, item)) else {
            edited.extend(indented(item.lines(None), indent));
            continue;
        };
        let (child, old) = unused.remove(at);
        edited.extend(owned(child.above));
        edited.extend(if old == item {
            owned(child.lines)
        } else {
            rewritten(child.lines, item.lines(None))
        });
    }
    for (child, _) in unused {
        edited.extend(comments_of(&[child.above, child.lines].concat(), indent));
    }
    edited
}

/// `new` in the place of `old`, with the comments and the anchor that `old` had.
fn rewritten(old: &[&str], mut new: Vec<String>) -> Vec<String> {
    let (indent, code) = (indent_of(old[0]), code_in(old[0]));
    if let Some(anchor) = code.split_whitespace().nth(1).filter(|word| word.starts_with('&')) {
        let at = new[0].find(' ').unwrap_or(new[0].len());
        new[0].insert_str(at, &format!(" {anchor}"));
    }
    new[0] += &old[0][code.trim_end().len()..];
    [comments_of(&old[1..], indent), indented(new, indent)].concat()
}

/// A block's children, and the comments after the last.
fn children<'a>(lines: &'a [&'a str]) -> (Vec<Child<'a>>, &'a [&'a str]) {
    let has_content = |at: &usize| !matches!(code_in(lines[*at]).trim(), "" | "---" | "...");
    let content: Vec<usize> = (0..lines.len()).filter(has_content).collect();
    let is_item = |at: usize| lines[at].trim_start().split(' ').next() == Some("-");
    // A list may be indented no deeper than its key.
    let starts_child = |at: usize| {
        indent_of(lines[at]) <= indent_of(lines[content[0]])
            && is_item(at) == is_item(content[0])
            && !lines[at].trim_start().starts_with([']', '}'])
    };
    let (mut children, mut end) = (Vec::new(), 0);
    for own in content.chunk_by(|_, next| !starts_child(*next)) {
        let (first, last) = (own[0], own[own.len() - 1]);
        children.push(Child { above: &lines[end..first], lines: &lines[first..=last] });
        end = last + 1;
    }
    (children, &lines[end..])
}

fn key_of(line: &str) -> Option<&str> {
    let key = code_in(line).split_once(':')?.0.trim().trim_matches(['"', '\'']);
    (!key.starts_with(['{', '[', '-', '?'])).then_some(key)
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// The line up to its comment.
fn code_in(line: &str) -> &str {
    let (mut quote, mut previous) = (None, ' ');
    for (at, c) in line.char_indices() {
        match (quote, c) {
            (None, '#') if previous.is_whitespace() => return &line[..at],
            (None, '"' | '\'') if " [{,".contains(previous) => quote = Some(c),
            (Some(open), _) if open == c && previous != '\\' => quote = None,
            _ => {}
        }
        previous = c;
    }
    line
}

fn comment_in(line: &str) -> Option<&str> {
    Some(&line[code_in(line).len()..]).filter(|comment| !comment.is_empty())
}

fn comments_of(lines: &[&str], indent: usize) -> Vec<String> {
    indented(lines.iter().filter_map(|line| comment_in(line)), indent)
}

fn indented(lines: impl IntoIterator<Item = impl std::fmt::Display>, indent: usize) -> Vec<String> {
    lines.into_iter().map(|line| format!("{:indent$}{line}", "")).collect()
}

fn owned(lines: &[&str]) -> Vec<String> {
    indented(lines, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, wanted: &str) -> String {
        let read =
            |text: &str| Document::from(&crate::yaml::parse("test".into(), text.into()).unwrap());
        let result = apply(text, &read(text), &read(wanted), &|_| Vec::new());
        assert_eq!(read(&result), read(wanted), "{result}");
        result
    }

    #[test]
    fn keeps_comments_and_the_layout_of_other_lines() {
        let text = "# top\r\na:\r\n    # why\r\n    x: 1   # one\r\n    y: [ 1,2 ]\r\n# end\r\n";
        assert_eq!(
            edited(text, "{a: {x: 2, y: [1, 2], z: '#'}}"),
            "# top\r\na:\r\n    # why\r\n    x: 2   # one\r\n    y: [ 1,2 ]\r\n    z: \"#\"\r\n# end\r\n"
        );
    }

    #[test]
    fn edits_lists_that_are_not_indented() {
        let text = "tests:\n- n: 1 # first\n  m: 2\n- n: 2 # gone\nlast: 1\n";
        assert_eq!(
            edited(text, "{tests: [{n: 1, m: 2}, {n: 3}], last: 1}"),
            "tests:\n- n: 1 # first\n  m: 2\n- {n: 3}\n# gone\nlast: 1\n"
        );
    }

    #[test]
    fn overrides_what_came_through_a_merge_key() {
        let text = "a: &base\n  x: 1\n  y: 1\nb:\n  <<: *base\n";
        assert_eq!(edited(text, "{a: {x: 1, y: 1}, b: {x: 2, y: 1}}"), format!("{text}  x: 2\n"));
    }

    #[test]
    fn rewrites_flow_style_over_several_lines_and_keeps_its_comments() {
        assert_eq!(edited("a: {\n  x: 1, # one\n}\n", "a: {x: 2}"), "# one\na: {x: 2}\n");
        assert_eq!(edited("{\"a\": 1}", "a: 2"), "a: 2\n");
    }
}
