//! The words of one line.

use std::net::IpAddr;
use std::str::{FromStr, SplitWhitespace};

use ipnet::IpNet;

/// What is wrong with a line, and how to fix it.
pub(super) type Problem = String;

#[derive(Clone)]
pub(super) struct Words<'a>(SplitWhitespace<'a>);

impl<'a> Words<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line.split_whitespace())
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// Takes the next word if it is one of these.
    pub fn take_any(&mut self, wanted: &[&str]) -> Option<&'a str> {
        self.peek().filter(|word| wanted.contains(word)).and_then(|_| self.next())
    }

    /// The word after `keyword`, which has just been taken.
    pub fn value(&mut self, keyword: &str) -> Result<&'a str, Problem> {
        self.next().ok_or_else(|| format!("`{keyword}` needs a value after it"))
    }

    pub fn number(&mut self, keyword: &str) -> Result<u32, Problem> {
        parse(self.value(keyword)?, "a number such as 1500")
    }

    pub fn address(&mut self, keyword: &str) -> Result<IpAddr, Problem> {
        parse(self.value(keyword)?, "an address such as 192.0.2.1 or 2001:db8::1")
    }

    /// Tunnels have an IP address here, and InfiniBand 20 bytes. Neither is of use to Ethernet.
    pub fn mac(&mut self, keyword: &str) -> Result<[u8; 6], Problem> {
        let word = self.value(keyword)?;
        let byte = |part| u8::from_str_radix(part, 16).ok();
        let bytes: Vec<u8> =
            word.split([':', '-']).map(byte).collect::<Option<_>>().unwrap_or_default();
        match bytes.as_slice().try_into() {
            Ok(mac) => Ok(mac),
            Err(_) if bytes.len() == 20 || word.parse::<IpAddr>().is_ok() => Ok([0; 6]),
            Err(_) => Err(mismatch(word, "a MAC address such as 02:00:00:00:00:01")),
        }
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    /// `ip -oneline` puts a backslash where a line would have ended.
    fn next(&mut self) -> Option<&'a str> {
        self.0.by_ref().map(|word| word.trim_end_matches('\\')).find(|word| !word.is_empty())
    }
}

/// An address alone is a prefix of full length.
pub(super) fn prefix(word: &str) -> Result<IpNet, Problem> {
    let host = word.parse::<IpAddr>().map(IpNet::from);
    host.or_else(|_| parse(word, "a prefix such as 192.0.2.0/24 or 2001:db8::/32"))
}

pub(super) fn parse<T: FromStr>(word: &str, what: &str) -> Result<T, Problem> {
    word.parse().map_err(|_| mismatch(word, what))
}

pub(super) fn mismatch(word: &str, what: &str) -> Problem {
    format!("{} is not {what}", quoted(word))
}

/// Text from the file, cut short and made safe to show.
pub(super) fn quoted(text: &str) -> String {
    const MOST: usize = 120;
    let visible = |character: char| if character.is_control() { ' ' } else { character };
    let shown: String = text.trim().chars().take(MOST).map(visible).collect();
    format!("`{shown}{}`", if text.trim().chars().nth(MOST).is_some() { "..." } else { "" })
}
