//! Reads a text file however an editor or a shell saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 512 << 20;
const ENOUGH_TO_IDENTIFY: u64 = 4096;

/// The text of a file in UTF-8 or UTF-16. Bytes that are neither become U+FFFD, which does no
/// harm in a comment and shows in the error anywhere else.
pub(crate) fn read(path: &Path) -> Result<String> {
    let name = path.display();
    let unreadable = |cause| Error::new(ErrorKind::Io, format!("cannot read {name}: {cause}"));
    let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?.take(MAX_BYTES), Vec::new());
    file.by_ref().take(ENOUGH_TO_IDENTIFY).read_to_end(&mut bytes).map_err(unreadable)?;
    if from_bytes(&bytes).is_ok() {
        file.read_to_end(&mut bytes).map_err(unreadable)?;
    }
    from_bytes(&bytes).map_err(|error| error.about(name))
}

/// The same for a file that is already in memory.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<String> {
    if decode(&bytes[..bytes.len().min(ENOUGH_TO_IDENTIFY as usize)]).contains('\0') {
        return Err(Error::new(ErrorKind::BadFile, "it is not a text file"));
    }
    if bytes.len() as u64 >= MAX_BYTES {
        let problem = format!("a text file must be under {} MiB", MAX_BYTES >> 20);
        return Err(Error::new(ErrorKind::Limit, problem));
    }
    Ok(decode(bytes))
}

fn decode(bytes: &[u8]) -> String {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    let characters = char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit));
    characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Each line with its number, without any `#` comment.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    raw_lines(text).map(|(number, line)| (number, without_comment(line)))
}

/// Each line with its number. Files that were joined may have a byte-order mark on any line, and
/// an old DOS tool ends one with Ctrl-Z.
pub(crate) fn raw_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..).zip(lines.map(|line| line.trim_matches(['\u{feff}', '\x1a'])))
}

fn without_comment(line: &str) -> &str {
    let starts_word = |at: usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let start = line.match_indices('#').map(|(at, _)| at).find(|&at| starts_word(at));
    &line[..start.unwrap_or(line.len())]
}
