//! Detects lines that parse on their own, but that the rest of the file makes ambiguous.

use xdplane_object::value::{Problem, prefix, words};

use super::entry::ListEntry;
use super::header::Header;
use super::row::Row;
use crate::text_file::Line;

/// After this many lines of one form, a last line of another form is suspicious.
const HABIT: usize = 16;
/// A smaller number after a port is far more likely a flag or an action than another port.
const LEAST_PORT: u16 = 20;

/// A line's number and text, and what may be wrong with it.
type Ambiguity = (usize, String, Problem);

#[derive(Default)]
pub(super) struct Ambiguities {
    entries: usize,
    with_value: usize,
    with_length: usize,
    /// Whether the latest key was written as an address.
    was_address: bool,
    takes_ports: bool,
    /// Whether every line so far is like `10.0.0.0,8`.
    may_be_lengths: bool,
    length: Option<Ambiguity>,
    gap: Option<Ambiguity>,
    ports: Option<Ambiguity>,
}

impl Ambiguities {
    pub fn new(row: &Row<'_>) -> Self {
        Self {
            may_be_lengths: row.key.is_prefix(),
            takes_ports: row.takes_ports(),
            ..Self::default()
        }
    }

    /// `line` is the part of `whole` that gave `entry`.
    pub fn note(&mut self, whole: &Line<'_>, line: &str, entry: &ListEntry) -> Result<(), Problem> {
        let ambiguity = |problem: String| Some((whole.number, whole.text.into(), problem));
        if !whole.is_ended && line.len() == whole.text.len() {
            self.check_last(line, entry)?;
        }
        self.entries += 1;
        self.with_value += usize::from(entry.has_value);
        self.with_length += usize::from(line.contains('/'));
        self.was_address = line.bytes().take(5).any(|byte| byte == b'.');
        if self.gap.is_none() && !entry.has_value && line.ends_with([',', ';']) {
            self.gap = ambiguity("the value's cell is empty, but others are not".into());
        }
        if self.may_be_lengths {
            let prefix = prefix::in_two_columns(line).filter(|_| entry.has_value);
            self.may_be_lengths = prefix.is_some();
            let is_first = self.length.is_none();
            if let Some(net) =
                prefix.filter(|net| is_first && net.prefix_len() < net.max_prefix_len())
            {
                let (address, most) = (net.addr(), net.max_prefix_len());
                self.length = ambiguity(format!(
                    "the second column may be lengths or values; write {net}, or {address}/{most} \
                     before a value"
                ));
            }
        }
        if self.takes_ports
            && self.ports.is_none()
            && entry.has_value
            && line.contains([',', ';'])
            && let [first, second] = words::of(line)[..]
            && second.name.is_none()
            && words::unquote(second.text).parse::<u16>().is_ok_and(|port| port >= LEAST_PORT)
        {
            let (first, second) = (first.text, second.text);
            self.ports = ambiguity(format!(
                "`{second}` may be another port or the value of {first}; give each port a line of \
                 its own, or write `{first} {second}` for a value"
            ));
        }
        Ok(())
    }

    /// A truncated download ends in part of an entry, which may itself be a valid entry.
    fn check_last(&self, line: &str, entry: &ListEntry) -> Result<(), Problem> {
        let is_habit = |count| count == self.entries && count >= HABIT;
        let is_cut = is_habit(self.with_value) && !entry.has_value
            || is_habit(self.with_length) && !line.contains(['/', '-'])
            || self.was_address
                && line.matches('.').count() < 2
                && line.len() <= 5
                && !line.contains(':');
        match is_cut {
            true => Err("the last line is unlike the others and has no line end, so the file \
                         seems cut short; get it again, or end the line"
                .into()),
            false => Ok(()),
        }
    }

    pub fn remaining(self, header: Option<&Header>) -> Option<Ambiguity> {
        let length = self.length.filter(|_| self.may_be_lengths);
        let is_table = header.is_some() || self.entries > 1 && self.with_value == self.entries;
        (length.filter(|_| !header.is_some_and(Header::tells_of_lengths)))
            .or(self.gap.filter(|_| self.with_value > 0))
            .or(self.ports.filter(|_| !is_table))
    }
}
