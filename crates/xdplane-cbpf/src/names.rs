//! Finds the host names in an expression, before libpcap would look them up.
//!
//! libpcap takes any unknown word for a host name, a mistyped keyword included. A lookup can hang
//! during the very attack that the expression is to stop, and its answer may have changed by the
//! time that the expression is used again. Names in local files are harmless.

use std::fs;

use crate::Error;
use crate::libpcap::Compiler;

/// The keywords after which a name is not that of a host.
const OTHER_KINDS: [&str; 16] = [
    "port",
    "portrange",
    "proto",
    "protochain",
    "net",
    "type",
    "subtype",
    "dir",
    "direction",
    "ifname",
    "on",
    "reason",
    "action",
    "rset",
    "ruleset",
    "mask",
];

pub(crate) fn check(compiler: &Compiler, text: &str) -> Result<(), Error> {
    // As in `port 53 or domain`, a kind lasts until the next keyword or the end of its parentheses.
    let (mut is_host, mut outer, mut brackets) = (true, Vec::new(), 0_usize);
    let is_separator = |it: char| it.is_whitespace() || "()[]!&|=<>+*/%^,".contains(it);
    for piece in text.split_inclusive(is_separator) {
        match piece.strip_suffix(is_separator).unwrap_or(piece) {
            "and" | "or" | "not" => {}
            word if brackets > 0 || word.chars().all(|it| it.is_ascii_digit() || it == '.') => {}
            word if OTHER_KINDS.contains(&word) => is_host = false,
            word => match probe(compiler, word) {
                Word::Name(name) if is_host && !is_local(&name) => {
                    return Err(Error::NeedsDns(name));
                }
                Word::Name(_) | Word::Number => {}
                Word::Other => is_host = true,
            },
        }
        match piece.chars().next_back() {
            Some('(') => outer.push(is_host),
            Some(')') => is_host = outer.pop().unwrap_or(true),
            Some('[') => brackets += 1,
            Some(']') => brackets = brackets.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

enum Word {
    Name(String),
    Number,
    /// A keyword or an address.
    Other,
}

/// Asks libpcap itself, whose keywords vary with its version. It looks up no OSI protocol.
fn probe(compiler: &Compiler, word: &str) -> Word {
    match compiler.compile(&format!("iso proto {word}"), false) {
        Ok(_) => Word::Number,
        Err(Error::Refused(message)) if message.starts_with("unknown") => {
            Word::Name(message.rsplit('\'').nth(1).unwrap_or(word).into())
        }
        Err(_) => Word::Other,
    }
}

fn is_local(name: &str) -> bool {
    let has_name = |line: &str| {
        let mut names = line.split('#').next().unwrap_or_default().split_whitespace().skip(1);
        names.any(|known| known.eq_ignore_ascii_case(name))
    };
    let mut files = ["/etc/hosts", "/etc/ethers"].into_iter().flat_map(fs::read);
    files.any(|bytes| String::from_utf8_lossy(&bytes).lines().any(has_name))
}
