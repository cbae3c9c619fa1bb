//! Reads the connections that `conntrack -L` prints.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use xdplane_abi::conntrack::{TCP_STATES, status};
use xdplane_vm::{Connection, ConnectionTable, Tuple, Zone};

use super::words::quoted;
use crate::{Error, ErrorKind, Result, text_file};

const WHAT_TO_GIVE: &str = "give the output of `conntrack -L`, or a copy of /proc/net/nf_conntrack";
const TCP: u8 = 6;
const UDP: u8 = 17;
/// The timeout that Linux keeps renewing while a flow table forwards a connection's packets.
const OFFLOAD_TIMEOUT: u32 = 86_400;

/// The connections that a host tracks, for
/// [`EngineBuilder::conntrack`](crate::EngineBuilder::conntrack). The default has none.
///
/// The text is the output of `conntrack -L`, or a copy of `/proc/net/nf_conntrack`.
///
/// ```
/// let connections = xdplane::Conntrack::from_text(
///     "udp 17 29 src=192.0.2.1 dst=192.0.2.2 sport=5000 dport=53 \
///      src=192.0.2.2 dst=192.0.2.1 sport=53 dport=5000 mark=0 use=1",
/// )?;
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Conntrack(Arc<[(Connection, Duration)]>);

impl Conntrack {
    /// Reads a file, in UTF-8 or UTF-16.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let text = text_file::read(path.as_ref())?;
        Self::from_text(&text).map_err(|error| error.about(path.as_ref().display()))
    }

    /// Parses the bytes of a file, in UTF-8 or UTF-16.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_text(&text_file::from_bytes(bytes)?)
    }

    /// Parses text that is already in memory.
    pub fn from_text(text: &str) -> Result<Self> {
        let read = |(number, line)| {
            let error =
                |problem| Error::new(ErrorKind::BadFile, format!("line {number}: {problem}"));
            parse(line).map_err(error).transpose()
        };
        text_file::lines(text).filter_map(read).collect::<Result<_>>().map(Self)
    }

    /// Each engine has a table of its own.
    pub(crate) fn table(&self) -> ConnectionTable {
        ConnectionTable::new(&self.0)
    }
}

/// There may be a million connections.
impl std::fmt::Debug for Conntrack {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conntrack").field("connections", &self.0.len()).finish()
    }
}

/// `None` for a line without a connection that a program could look up.
fn parse(line: &str) -> Result<Option<(Connection, Duration)>, String> {
    let all = Vec::from_iter(line.split_whitespace());
    let words = match all[..] {
        ["ipv4" | "ipv6", _, ref rest @ ..] => rest,
        ref all => all,
    };
    // The command that was pasted with its output, or the count with which that ends.
    let is_command =
        words.iter().any(|it| it.ends_with("conntrack")) && !line.contains("conntrack-tools");
    let is_about = !line.contains("src=") && (is_command || line.contains("flow entries"));
    if line.matches("src=").count() > 2 {
        return Err("it has more than one connection; give each a line of its own".into());
    }
    let (protocol, words) = match words {
        _ if all.is_empty() || is_about => return Ok(None),
        ["tcp", "6", rest @ ..] => (TCP, rest),
        ["udp", "17", rest @ ..] => (UDP, rest),
        [name, number, ..]
            if !matches!(*name, "tcp" | "udp") && is_other_protocol(name, number, line) =>
        {
            return Ok(None);
        }
        _ => return Err(format!("{} is not a connection; {WHAT_TO_GIVE}", quoted(line.trim()))),
    };
    let has = |flag: &str, bit| if words.contains(&flag) { bit } else { 0 };
    let offload = has("[OFFLOAD]", status::OFFLOAD)
        | has("[HW_OFFLOAD]", status::OFFLOAD | status::HW_OFFLOAD);
    let (seconds, tcp_state) = match words.split(|word| word.contains('=')).next() {
        _ if offload != 0 => (OFFLOAD_TIMEOUT, state_number("ESTABLISHED")?),
        Some([seconds, state]) if protocol == TCP => {
            (value("the timeout", seconds)?, state_number(state)?)
        }
        Some([seconds]) if protocol == UDP => (value("the timeout", seconds)?, 0),
        _ => {
            return Err(format!(
                "`src=` must follow the timeout and, for TCP, the state; {WHAT_TO_GIVE}"
            ));
        }
    };
    let tuples @ [original, reply] = [tuple(words, protocol, 0)?, tuple(words, protocol, 1)?];
    if tuples.iter().any(|it| {
        [it.source, it.destination].map(|end| end.is_ipv4()) != [original.source.is_ipv4(); 2]
    }) {
        return Err("it has both IPv4 and IPv6 addresses".into());
    }
    let mut nat = u32::from(reply.destination != original.source) * status::SRC_NAT;
    nat |= u32::from(reply.source != original.destination) * status::DST_NAT;
    nat |= u32::from(nat != 0) * (status::SRC_NAT_DONE | status::DST_NAT_DONE);
    let progress = match offload {
        0 => {
            has("[UNREPLIED]", status::SEEN_REPLY) ^ status::SEEN_REPLY
                | has("[ASSURED]", status::ASSURED)
        }
        _ => status::SEEN_REPLY | status::ASSURED,
    };
    let connection = Connection {
        tuples,
        zone: zone(words)?,
        status: status::CONFIRMED | progress | nat | offload,
        mark: field(words, "mark", 0)?.unwrap_or(0),
        tcp_state: if protocol == TCP { tcp_state } else { 0 },
    };
    Ok(Some((connection, Duration::from_secs(seconds.into()))))
}

/// Programs can look up only TCP and UDP.
fn is_other_protocol(name: &str, number: &str, line: &str) -> bool {
    name.chars().all(char::is_alphanumeric)
        && number.parse().is_ok_and(|number: u8| number != TCP && number != UDP)
        && line.contains("src=")
}

fn state_number(name: &str) -> Result<u8, String> {
    let known = TCP_STATES.iter().position(|&known| known == name);
    known.map(|at| at as u8).ok_or_else(|| {
        format!("{} is not a TCP state; those are {}", quoted(name), TCP_STATES.join(", "))
    })
}

fn value<T: FromStr>(what: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{} is not valid as {what}; {WHAT_TO_GIVE}", quoted(text)))
}

/// The value of a `NAME=VALUE`. Those of the tuples come once for each direction.
fn field<T: FromStr>(words: &[&str], name: &str, direction: usize) -> Result<Option<T>, String> {
    let mut values = words.iter().filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    values.nth(direction).map(|text| value(&format!("`{name}`"), text)).transpose()
}

fn tuple(words: &[&str], protocol: u8, direction: usize) -> Result<Tuple, String> {
    let whose = ["original direction", "reply"][direction];
    let missing = |name| format!("the {whose} has no `{name}=`; is the line cut short or wrapped?");
    let end = |address, port| {
        let ip: IpAddr = field(words, address, direction)?.ok_or_else(|| missing(address))?;
        Ok::<_, String>(SocketAddr::new(
            ip,
            field(words, port, direction)?.ok_or_else(|| missing(port))?,
        ))
    };
    Ok(Tuple { source: end("src", "sport")?, destination: end("dst", "dport")?, protocol })
}

fn zone(words: &[&str]) -> Result<Zone, String> {
    for (name, directions) in [("zone-orig", 1), ("zone-reply", 2), ("zone", 3)] {
        if let Some(id) = field(words, name, 0)? {
            return Ok(Zone { id, directions });
        }
    }
    Ok(Zone::DEFAULT)
}
