//! Each interface's settings, as `ip netconf` prints them.

use std::collections::HashSet;
use std::net::IpAddr;

use super::links::Links;
use super::words::{Problem, Words, mismatch};

/// Each set holds an interface, and whether IPv6 is meant.
#[derive(Default)]
pub(super) struct Settings {
    not_forwarding: HashSet<(u32, bool)>,
    ignoring_link_down: HashSet<(u32, bool)>,
}

pub(super) fn are_settings(mut words: Words<'_>) -> bool {
    let family = words.next();
    matches!(family, Some("inet" | "inet6")) && words.nth(1) == Some("forwarding")
        || family == Some("mpls")
}

impl Settings {
    pub fn add(&mut self, mut words: Words<'_>, links: &Links) -> Result<(), Problem> {
        let (family, name) = (words.value("")?, words.value("the family")?);
        if family == "mpls" || matches!(name, "all" | "default") {
            return Ok(());
        }
        let subject = (links.index_of(name)?, family == "inet6");
        while let Some(word) = words.next() {
            match (word, words.value(word)?) {
                ("forwarding", "off") => self.not_forwarding.insert(subject),
                ("forwarding", value) if value != "on" => return Err(mismatch(value, "on or off")),
                ("ignore_routes_with_linkdown", "on") => self.ignoring_link_down.insert(subject),
                _ => false,
            };
        }
        Ok(())
    }

    pub fn forwards(&self, interface: u32, to: IpAddr) -> bool {
        !self.not_forwarding.contains(&(interface, to.is_ipv6()))
    }

    pub fn ignores_link_down(&self, interface: u32, to: IpAddr) -> bool {
        self.ignoring_link_down.contains(&(interface, to.is_ipv6()))
    }

    /// Whether it matters which interface a packet arrives on.
    pub fn differ(&self, links: &Links, to: IpAddr) -> bool {
        !self.not_forwarding.is_empty()
            && links.indices().any(|index| self.forwards(index, to) != self.forwards(1, to))
    }
}
