//! Cuts a line into words.

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
/// What a spreadsheet leaves in a cell whose formula failed. As comments they would hide a gap.
const FAILED_CELLS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];

/// `text` or `name=text`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// What comes before the `=`.
    pub name: Option<&'a str>,
    /// With any quotes.
    pub text: &'a str,
}

impl<'a> Word<'a> {
    /// Without a name.
    pub fn plain(text: &'a str) -> Self {
        Self { name: None, text }
    }

    fn new(text: &'a str) -> Self {
        let sign = text.contains('=').then(|| outside(text).find(|&(_, letter)| letter == '='));
        match sign.flatten() {
            Some((at, _)) => Self { name: Some(unquote(&text[..at])), text: text[at + 1..].trim() },
            None => Self::plain(text),
        }
    }
}

/// The characters that are outside all quotes and brackets.
pub fn outside(line: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut closing, mut in_word) = (0_usize, None, false);
    line.char_indices().filter(move |&(_, letter)| {
        let starts_word = !std::mem::replace(&mut in_word, letter.is_alphanumeric());
        match letter {
            _ if closing == Some(letter) => closing = None,
            _ if closing.is_some() => {}
            '0'..='9' | 'a'..='z' | '.' | ':' | '/' => return depth == 0,
            '[' | '{' => depth += 1,
            ']' | '}' if depth > 0 => depth -= 1,
            _ => {
                let quote = QUOTES.iter().find(|(open, _)| *open == letter && starts_word);
                closing = quote.map(|&(_, close)| close);
                return depth == 0 && closing.is_none();
            }
        }
        false
    })
}

/// Up to a `#` that is outside quotes and brackets.
pub fn without_comment(line: &str) -> &str {
    let is_cell = |at: usize| FAILED_CELLS.iter().any(|cell| line[at..].starts_with(cell));
    let mark = |&(at, letter): &(usize, char)| letter == '#' && !is_cell(at);
    let start = line.contains('#').then(|| outside(line).find(mark)).flatten();
    line[..start.map_or(line.len(), |(at, _)| at)].trim_end()
}

/// Splits at commas, semicolons and spaces. Two commas in a row have an empty word between them.
pub fn split<'a>(line: &'a str, words: &mut Vec<Word<'a>>) {
    words.clear();
    // The whole of most long lists.
    if !line.is_empty() && line.bytes().all(|byte| matches!(byte, b'.'..=b':' | b'a'..=b'f')) {
        return words.push(Word::plain(line));
    }
    let (mut start, mut cell_is_empty) = (0, true);
    for (at, letter) in outside(line).chain([(line.len(), ',')]) {
        let ends_cell = matches!(letter, ',' | ';');
        if !ends_cell && !letter.is_whitespace() {
            continue;
        }
        let text = line[start..at].trim();
        let is_in_assignment = || {
            !text.is_empty() && (text.ends_with('=') || line[at..].trim_start().starts_with('='))
        };
        if !ends_cell && is_in_assignment() {
            continue;
        }
        if !text.is_empty() || ends_cell && cell_is_empty {
            words.push(Word::new(text));
        }
        cell_is_empty = ends_cell || cell_is_empty && text.is_empty();
        start = (at + letter.len_utf8()).min(line.len());
    }
    while words.pop_if(|word| word.name.is_none() && unquote(word.text).is_empty()).is_some() {}
}

/// As [`split`].
pub fn of(line: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    split(line, &mut words);
    words
}

/// Splits at one character only, or else at runs of spaces.
pub fn cells(line: &str, separator: Option<char>) -> impl Iterator<Item = &str> {
    let is_separator =
        move |letter: char| separator.map_or(letter.is_whitespace(), |s| s == letter);
    let ends = outside(line).filter(move |&(_, letter)| is_separator(letter));
    let mut start = 0;
    let cells = ends.chain([(line.len(), ',')]).map(move |(at, letter)| {
        line[std::mem::replace(&mut start, at + letter.len_utf8())..at].trim()
    });
    cells.filter(move |cell| separator.is_some() || !cell.is_empty())
}

/// Without any quotes and spaces around it.
pub fn unquote(text: &str) -> &str {
    if let [b'0'..=b'9', .., b'0'..=b'9'] = text.as_bytes() {
        return text;
    }
    inside_quotes(text.trim()).unwrap_or(text).trim()
}

/// What is between the quotes, if it has them.
pub fn inside_quotes(text: &str) -> Option<&str> {
    QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
}

/// What is within `[...]` or `{...}`, if that is all of the text.
pub fn inside_brackets(text: &str) -> Option<&str> {
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    inside('{', '}').or_else(|| inside('[', ']')).filter(|_| outside(text).next().is_none())
}

/// The words of `a, b`, `[a, b]` or `{a, b}`.
pub fn items(text: &str) -> Vec<Word<'_>> {
    of(inside_brackets(text).unwrap_or(text))
}
