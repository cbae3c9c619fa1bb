//! Compares return codes, marks, destinations and tunnels with what the spec expects.

use std::net::IpAddr;

use super::expect::Checker;
use super::node::Node;
use super::{build, comparison};
use crate::{Destination, Outcome, Redirect, Result, Tunnel};

const REDIRECT_KEYS: &str = "ifindex broadcast cpu queue ingress peer neighbour next_hop programs";
const TUNNEL_KEYS: &str = "id remote local tos ttl label flags options";

/// Linux's names for the return codes of tc programs, without `TC_ACT_` or `TCX_`.
const CODES: [(&str, i32); 13] = [
    ("UNSPEC", -1),
    ("NEXT", -1),
    ("OK", 0),
    ("PASS", 0),
    ("RECLASSIFY", 1),
    ("SHOT", 2),
    ("DROP", 2),
    ("PIPE", 3),
    ("STOLEN", 4),
    ("QUEUED", 5),
    ("REPEAT", 6),
    ("REDIRECT", 7),
    ("TRAP", 8),
];

/// Finds the mistakes that show without a program.
pub(super) fn check(expect: &Node) -> Result<()> {
    expect.get("code").map(code).transpose()?;
    for node in ["mark", "priority", "tstamp"].into_iter().filter_map(|key| expect.get(key)) {
        comparison::is_met(node, 0)?;
    }
    let clones = expect.get("clones").map_or(&[][..], Node::items);
    let nowhere = Redirect { destination: Destination::Nowhere, programs: vec![], next_hop: None };
    expect
        .get("redirect")
        .into_iter()
        .chain(clones)
        .try_for_each(|it| leads(it, &nowhere).map(drop))?;
    expect.get("tunnel").map_or(Ok(()), |node| node.only(TUNNEL_KEYS).map(drop))
}

fn code(node: &Node) -> Result<i32> {
    let (text, names) = (node.text().to_uppercase(), CODES.into_iter().map(|(name, _)| name));
    let name = text.trim_start_matches("TC_ACT_").trim_start_matches("TCX_");
    let named = CODES.into_iter().find(|&(known, _)| known == name).map(|(_, code)| code);
    let number = || node.number().ok().and_then(|it| u32::try_from(it).ok()).map(u32::cast_signed);
    named
        .or(text.parse().ok())
        .or_else(number)
        .ok_or_else(|| node.unknown("code", &node.text(), names))
}

fn is_address(node: &Node, found: Option<IpAddr>) -> Result<bool> {
    let address = node.string()?.parse().map_err(|_| node.error("that is no IP address"))?;
    Ok(found == Some(address))
}

/// Whether a redirect goes where a node says: to the interface of that number, or as its table describes.
fn leads(node: &Node, Redirect { destination, programs, next_hop }: &Redirect) -> Result<bool> {
    let is = |node, found: Option<u32>| {
        Ok(comparison::is_met(node, found.unwrap_or(0).into())? && found.is_some())
    };
    if !node.is_table() {
        return is(node, destination.ifindex());
    }
    let parts = node.only(REDIRECT_KEYS)?.entries()?;
    let mut holds = !parts.is_empty() || *destination == Destination::Nowhere;
    for part in parts {
        holds &= match (part.key.as_str(), destination) {
            ("ifindex", _) => is(part, destination.ifindex())?,
            ("cpu", &Destination::Cpu(number)) | ("queue", &Destination::Socket(number)) => {
                is(part, Some(number))?
            }
            ("cpu" | "queue", _) => is(part, None)?,
            ("ingress", Destination::Ingress(_))
            | ("peer", Destination::Peer(_))
            | ("neighbour", Destination::Neighbour(_)) => part.flag()?,
            ("ingress" | "peer" | "neighbour", _) => !part.flag()?,
            ("next_hop", _) => is_address(part, *next_hop)?,
            ("programs", _) => part.items().iter().map(Node::text).eq(programs.iter().cloned()),
            _ => {
                let mut all = part.items().iter().map(Node::number).collect::<Result<Vec<_>>>()?;
                all.sort_unstable();
                matches!(destination, Destination::Broadcast(found)
                    if found.iter().map(|&index| u64::from(index)).eq(all))
            }
        };
    }
    Ok(holds)
}

fn describes(part: &Node, tunnel: &Tunnel) -> Result<bool> {
    match part.key.as_str() {
        "remote" => is_address(part, Some(tunnel.remote)),
        "local" => is_address(part, tunnel.local),
        "options" => Ok(build::bytes(part)? == tunnel.options),
        "id" => comparison::is_met(part, tunnel.id.into()),
        "tos" => comparison::is_met(part, tunnel.tos.into()),
        "ttl" => comparison::is_met(part, tunnel.ttl.into()),
        "label" => comparison::is_met(part, tunnel.label.into()),
        _ => comparison::is_met(part, tunnel.flags),
    }
}

/// Just the interface's index, if that is all that the node gives.
fn shown(node: &Node, redirect: &Redirect) -> String {
    let index = redirect.destination.ifindex().filter(|_| !node.is_table());
    index.map_or_else(|| redirect.to_string(), |index| index.to_string())
}

impl Checker<'_> {
    pub fn results(&mut self, step: &Node, which: &str, outcome: &Outcome) -> Result<()> {
        let expected = step.table("expect")?;
        for node in expected {
            let what = format!("{which}{}", node.key);
            match node.key.as_str() {
                "code" => self.code(node, &what, outcome)?,
                "mark" => self.number(node, &what, outcome.mark().into())?,
                "priority" => self.number(node, &what, outcome.priority().into())?,
                "tstamp" => self.number(node, &what, outcome.tstamp())?,
                "redirect" => self.redirect(node, &what, outcome.redirect())?,
                "clones" => self.clones(node, &what, outcome)?,
                "tunnel" => self.tunnel(node, &what, outcome.tunnel())?,
                _ => {}
            }
        }
        let is_lost = outcome.redirect().is_some_and(|it| it.destination == Destination::Nowhere);
        if is_lost && self.format > 1 && expected.iter().all(|node| node.key != "redirect") {
            let (at, what) = (step.get("packet").unwrap_or(step), format!("{which}redirect"));
            self.fail(at, &what, "a target", "none, so Linux would drop the packet");
        }
        Ok(())
    }

    fn code(&mut self, node: &Node, what: &str, outcome: &Outcome) -> Result<()> {
        match (code(node)?, outcome.code()) {
            (expected, Some(found)) if expected == found => {}
            (expected, Some(found)) => self.fail(node, what, expected, found),
            (expected, None) => {
                let why = format!(
                    "none: the verdict was {} before any tc program had returned",
                    outcome.verdict()
                );
                self.fail(node, what, expected, why);
            }
        }
        Ok(())
    }

    fn redirect(&mut self, node: &Node, what: &str, found: Option<&Redirect>) -> Result<()> {
        match found {
            Some(found) if found.destination == Destination::Unreported => {
                self.cannot_tell(
                    node,
                    what,
                    "the kernel does not say which entry of an inner map it was",
                );
            }
            Some(found) if leads(node, found)? => {}
            Some(found) => self.fail(node, what, node.text(), shown(node, found)),
            None => self.fail(node, what, node.text(), "none"),
        }
        Ok(())
    }

    fn clones(&mut self, list: &Node, what: &str, outcome: &Outcome) -> Result<()> {
        let (expected, found) = (list.items(), outcome.clones());
        let mut holds = expected.len() == found.len();
        for (node, clone) in expected.iter().zip(found) {
            holds &= leads(node, &clone.redirect)?;
        }
        if !holds {
            let like = expected.first().unwrap_or(list);
            let found = Vec::from_iter(found.iter().map(|clone| shown(like, &clone.redirect)));
            self.fail(list, what, list.text(), format!("[{}]", found.join(", ")));
        }
        Ok(())
    }

    fn tunnel(&mut self, node: &Node, what: &str, found: Option<&Tunnel>) -> Result<()> {
        let Some(found) = found else {
            self.fail(node, what, node.text(), "none");
            return Ok(());
        };
        for part in node.entries()? {
            if !describes(part, found)? {
                self.fail(part, &format!("{what}.{}", part.key), part.text(), found);
            }
        }
        Ok(())
    }
}
