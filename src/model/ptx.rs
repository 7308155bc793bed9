//! Splits PTX into tokens.

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$%.".contains(c)
}

/// Yields words, strings and single marks, without comments.
pub struct Lexer<'a>(pub &'a str);

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let text = self.0.trim_start();
            let first = text.chars().next()?;
            let past = |start: usize, end: &str| {
                text[start..].find(end).map_or(text.len(), |at| start + at + end.len())
            };
            let (length, is_comment) = match first {
                '/' if text.starts_with("//") => (past(2, "\n"), true),
                '/' if text.starts_with("/*") => (past(2, "*/"), true),
                '"' => (past(1, "\""), false),
                _ if is_word(first) => (text.find(|c| !is_word(c)).unwrap_or(text.len()), false),
                _ => (first.len_utf8(), false),
            };
            self.0 = &text[length..];
            if !is_comment {
                return Some(&text[..length]);
            }
        }
    }
}
