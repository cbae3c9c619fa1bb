//! Preprocessed C as a list of tokens with matched brackets.

use std::ops::Range;

const OPERATORS: [&str; 22] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// Indices of tokens.
pub type Span = Range<usize>;

pub struct Tokens<'a> {
    pub text: &'a str,
    /// The bytes of each token. A `#pragma` line is one token.
    bytes: Vec<Range<usize>>,
    /// For a bracket, the index of the matching one, and for any other token its own.
    pub partner: Vec<usize>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let (mut bytes, mut partner, mut open) = (Vec::new(), Vec::new(), Vec::new());
        let mut start = 0;
        while let Some(&first) = text.as_bytes().get(start) {
            if first.is_ascii_whitespace() {
                start += 1;
                continue;
            }
            let (index, end) = (bytes.len(), start + length(&text[start..]));
            bytes.push(start..end);
            partner.push(index);
            match first {
                b'(' | b'[' | b'{' => open.push(index),
                b')' | b']' | b'}' => partner.swap(index, open.pop().expect("matched brackets")),
                _ => {}
            }
            start = end;
        }
        Self { text, bytes, partner }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// A token, or nothing beyond either end.
    pub fn at(&self, index: usize) -> &'a str {
        self.bytes.get(index).map_or("", |bytes| &self.text[bytes.clone()])
    }

    pub fn before(&self, index: usize) -> &'a str {
        self.at(index.wrapping_sub(1))
    }

    pub fn bytes(&self, span: Span) -> Range<usize> {
        let start = self.bytes[span.start].start;
        start..if span.is_empty() { start } else { self.bytes[span.end - 1].end }
    }

    pub fn source(&self, span: Span) -> &'a str {
        &self.text[self.bytes(span)]
    }

    pub fn find(&self, mut span: Span, words: &[&str]) -> Option<usize> {
        span.find(|&index| words.contains(&self.at(index)))
    }

    /// The tokens of a span that are in no brackets, with each opening bracket.
    pub fn outermost(&self, span: Span) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(span.start), |&index| {
            Some(index.max(*self.partner.get(index)?) + 1)
        })
        .take_while(move |&index| index < span.end)
    }

    /// What lies between an opening bracket and its partner.
    pub fn inside(&self, bracket: usize) -> Span {
        bracket + 1..self.partner[bracket]
    }

    pub fn is_name(&self, index: usize) -> bool {
        self.at(index).starts_with(|first: char| first == '_' || first.is_ascii_alphabetic())
    }

    pub fn number(&self, index: usize) -> Option<u64> {
        let digits = self.at(index).trim_end_matches(['u', 'U', 'l', 'L']);
        match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => digits.parse().ok(),
        }
    }
}

/// The bytes of the token at the start of `rest`.
fn length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    match bytes[0] {
        b'#' => rest.find('\n').unwrap_or(rest.len()),
        quote @ (b'"' | b'\'') => {
            let mut end = 1;
            while bytes[end] != quote {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        first if is_word(&first) => bytes.iter().take_while(|byte| is_word(byte)).count(),
        b';' | b',' | b'(' | b')' | b'{' | b'}' => 1,
        _ => OPERATORS.iter().find(|it| rest.starts_with(**it)).map_or(1, |it| it.len()),
    }
}
