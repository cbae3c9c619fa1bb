//! Distinguishes a title above a list from an invalid entry.

use std::net::Ipv6Addr;

use xdplane_object::value::words;

use super::row::Row;

/// The most lines that may stand above the first entry, comments apart.
pub(super) const MOST: usize = 8;
/// What a title of one word may be made of, where a name such as `ssh` could be meant for a key.
const TITLES: &str = "list port key value id index number proto vlan asn mac addr ip count block \
                      allow deny table export report sheet title data entries";

/// Whether the text has anything like an address in it, even one with a wrong number.
pub(super) fn has_address(text: &str) -> bool {
    let is_dotted =
        |token: &str| token.split('.').filter(|part| part.parse::<u16>().is_ok()).count() > 3;
    let is_mac = |token: &str| {
        token.split([':', '-']).count() == 6 && token.split([':', '-']).all(|pair| pair.len() == 2)
    };
    let tokens = |marks: &'static str| {
        text.split(move |letter: char| !letter.is_ascii_alphanumeric() && !marks.contains(letter))
    };
    tokens(".").any(is_dotted)
        || tokens(":").any(|token| token.len() > 2 && token.parse::<Ipv6Addr>().is_ok())
        || tokens(":-").any(is_mac)
}

/// Whether a line that is no entry may be a title.
pub(super) fn is_prose(line: &str, row: &Row<'_>) -> bool {
    let (words, side) = (words::of(line), row.listed());
    let texts = words.iter().map(|word| words::unquote(word.text)).filter(|text| !text.is_empty());
    let texts: Vec<_> = texts.collect();
    let Some((first, rest)) = texts.split_first() else { return false };
    let first = first.trim_end_matches([':', '.']);
    let has_digit = first.contains(|letter: char| letter.is_ascii_digit());
    let is_like_key = first.contains(['.', ':'])
        || has_digit && first.contains('/')
        || first.trim_start_matches(['-', '!']).starts_with(|letter: char| letter.is_ascii_digit());
    let is_word = !is_like_key
        && first.starts_with(|letter: char| letter.is_alphabetic() || "-=*!".contains(letter));
    let is_short = words.len() <= row.key.columns.len() + row.value.columns.len();
    let is_like_entry =
        is_short && (rest.is_empty() || row.value.layout.parse(&rest.join(" ")).is_ok());
    let is_labelled_key =
        matches!(rest, [key] if side.layout.parse(key).is_ok()) && !side.takes_addresses();
    is_word
        && words.iter().all(|word| word.name.is_none())
        && !has_address(line)
        && !(side.takes_names() && is_short)
        && !is_labelled_key
        && (!is_like_entry || is_title(first, row))
}

/// Whether a word that stands where a key would is plainly not meant for one.
fn is_title(word: &str, row: &Row<'_>) -> bool {
    let word = word.to_lowercase().replace("v4", "").replace("v6", "");
    let is_known = TITLES.split_whitespace().chain([row.map]).any(|known| word.contains(known));
    let is_like_address = word == "localhost"
        || word.contains(|letter: char| letter.is_ascii_digit())
        || word.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-');
    !word.contains(char::is_alphanumeric)
        || is_known && word.len() > 3
        || (is_known || row.listed().takes_addresses()) && !is_like_address
}
