//! Policy routing rules.

use std::io;
use std::net::IpAddr;

use super::netlink::{Message, Request, bytes_at, text, u32_at};
use super::routing::{Routing, ip, is_ipv6};
use super::while_trying;

/// The attributes of a rule.
const TO: u16 = 1;
const FROM: u16 = 2;
const INCOMING: u16 = 3;
const PRIORITY: u16 = 6;
const MARK: u16 = 10;
const REALMS: u16 = 11;
const SUPPRESSORS: [u16; 2] = [13, 14];
const TABLE: u16 = 15;
const MASK: u16 = 16;
const OUTGOING: u16 = 17;
const PADDING: u16 = 18;
const PROTOCOL: u16 = 21;

/// What `ip rule` shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The IP version that it is for.
    pub is_ipv6: bool,
    /// Lower numbers are tried first.
    pub priority: u32,
    /// It applies to the packets that do not match.
    pub is_inverted: bool,
    /// A prefix of the source.
    pub from: Option<(IpAddr, u8)>,
    /// A prefix of the destination.
    pub to: Option<(IpAddr, u8)>,
    /// A mark and its mask.
    pub mark: Option<(u32, u32)>,
    /// The name of the interface that a packet arrived on.
    pub incoming: Option<String>,
    /// The name of the interface that its socket is bound to.
    pub outgoing: Option<String>,
    /// Whether it has further conditions, such as a port.
    pub has_more: bool,
    /// What it does.
    pub action: RuleAction,
}

/// What a [`Rule`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Linux's")]
pub enum RuleAction {
    Lookup(u32),
    Nop,
    Blackhole,
    Unreachable,
    Prohibit,
    /// A jump, or a lookup in a VRF's table.
    Other,
}

impl Routing {
    /// The rules of both IP versions, each in order.
    pub fn rules(&mut self) -> io::Result<Vec<Rule>> {
        match self.0.dump(&Request::dump(libc::RTM_GETRULE, &[0; 12]), parse) {
            // A kernel may be built without policy routing.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(Vec::new()),
            rules => rules.map_err(while_trying("list the host's routing rules")),
        }
    }
}

fn parse(message: Message<'_>) -> Option<Rule> {
    const INVERT: u32 = 2;
    let [family, to_len, from_len, tos, table, _, _, action] = bytes_at(message.body, 0)?;
    let attributes = message.attributes(12);
    let prefix = |kind, len| Some((ip(attributes.get(kind)?)?, len));
    let is_further = |(kind, value): (u16, &[u8])| match kind {
        TO | FROM | INCOMING | PRIORITY | MARK | REALMS | TABLE | MASK | OUTGOING | PADDING
        | PROTOCOL => false,
        _ => !SUPPRESSORS.contains(&kind) || u32_at(value, 0) != Some(u32::MAX),
    };
    let (mark, mask) = (attributes.u32(MARK), attributes.u32(MASK));
    Some(Rule {
        is_ipv6: is_ipv6(family)?,
        priority: attributes.u32(PRIORITY).unwrap_or(0),
        is_inverted: u32_at(message.body, 8)? & INVERT != 0,
        from: prefix(FROM, from_len),
        to: prefix(TO, to_len),
        mark: mark.or(mask).map(|_| (mark.unwrap_or(0), mask.unwrap_or(u32::MAX))),
        incoming: attributes.get(INCOMING).map(text),
        outgoing: attributes.get(OUTGOING).map(text),
        has_more: tos != 0 || attributes.into_iter().any(is_further),
        action: match (action, attributes.u32(TABLE).unwrap_or(table.into())) {
            (1, table @ 1..) => RuleAction::Lookup(table),
            (3, _) => RuleAction::Nop,
            (6, _) => RuleAction::Blackhole,
            (7, _) => RuleAction::Unreachable,
            (8, _) => RuleAction::Prohibit,
            _ => RuleAction::Other,
        },
    })
}
