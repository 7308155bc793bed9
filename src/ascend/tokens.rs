//! Cuts C++ into tokens, so that comments, strings and directives cannot pass for code.
//!
//! It takes bytes, as a compiler does: comments are not always UTF-8.

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a [u8],
    pub start: usize,
    /// How many brackets enclose it. Every branch of an `#if` starts from the same depth.
    pub depth: isize,
    /// How many `#if`s enclose it.
    pub conditions: usize,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_name(&self) -> bool {
        !self.text[0].is_ascii_digit() && self.text.iter().all(|&byte| is_word(byte))
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The tokens outside directives. Each punctuation mark is a token of its own.
pub fn tokenize(source: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut depth = 0;
    let mut depths_at_if = Vec::new();
    let mut line = Line::Empty;
    let mut start = if source.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    while start < source.len() {
        let rest = &source[start..];
        if let Some(length) = blank_length(rest) {
            line = if rest[0] == b'\n' { Line::Empty } else { line };
            start += length;
            continue;
        }
        let text = &rest[..token_length(rest)];
        line = match (line, text) {
            (Line::Empty, b"#") => Line::Hash,
            (Line::Hash, keyword) => {
                match keyword {
                    [b'i', b'f', ..] => depths_at_if.push(depth),
                    [b'e', b'l', ..] => depth = *depths_at_if.last().unwrap_or(&depth),
                    b"endif" => _ = depths_at_if.pop(),
                    _ => {}
                }
                Line::Directive
            }
            (Line::Directive, _) => Line::Directive,
            (Line::Empty | Line::Code, _) => {
                depth -= isize::from(matches!(text, b")" | b"]" | b"}"));
                tokens.push(Token { text, start, depth, conditions: depths_at_if.len() });
                depth += isize::from(matches!(text, b"(" | b"[" | b"{"));
                Line::Code
            }
        };
        start += text.len();
    }
    tokens
}

/// What the current line has held so far.
#[derive(Clone, Copy)]
enum Line {
    Empty,
    Hash,
    Directive,
    Code,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn splice_length(text: &[u8]) -> Option<usize> {
    [&b"\\\n"[..], b"\\\r\n"].into_iter().find(|splice| text.starts_with(splice)).map(<[u8]>::len)
}

/// Of the white space or comment that `text` starts with.
fn blank_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'/', b'*', comment @ ..] => Some(2 + length_through(comment, b"*/")),
        [b'/', b'/', ..] => {
            let mut length = 2;
            while text.get(length).is_some_and(|&byte| byte != b'\n') {
                length += splice_length(&text[length..]).unwrap_or(1);
            }
            Some(length)
        }
        [first, ..] if first.is_ascii_whitespace() => Some(1),
        _ => splice_length(text),
    }
}

fn token_length(text: &[u8]) -> usize {
    let first = text[0];
    if first == b'"' || first == b'\'' {
        return quoted_length(text);
    }
    // The apostrophe in 1'000 opens nothing.
    let continues = |&&byte: &&u8| is_word(byte) || (first.is_ascii_digit() && byte == b'\'');
    let (word, rest) = text.split_at(text.iter().take_while(continues).count());
    match (word, rest) {
        (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', literal @ ..]) => {
            let delimiter = literal.iter().take(16).take_while(|&&byte| byte != b'(');
            let closing: Vec<u8> = b")".iter().chain(delimiter).chain(b"\"").copied().collect();
            word.len() + 1 + length_through(literal, &closing)
        }
        _ => word.len().max(1),
    }
}

/// A quote that is never closed, as in `#error don't`, ends with its line.
fn quoted_length(text: &[u8]) -> usize {
    let mut length = 1;
    while let Some(&byte) = text.get(length).filter(|&&byte| byte != b'\n') {
        length += splice_length(&text[length..]).unwrap_or(if byte == b'\\' { 2 } else { 1 });
        if byte == text[0] {
            break;
        }
    }
    length.min(text.len())
}

fn length_through(text: &[u8], closing: &[u8]) -> usize {
    let found = text.windows(closing.len()).position(|window| window == closing);
    found.map_or(text.len(), |start| start + closing.len())
}
