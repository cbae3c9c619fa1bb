//! Policy rules, as `ip rule` and `ip -6 rule` print them.

use ipnet::IpNet;
use xdplane_vm::{Lookup, Route, Unknown};

use super::links::Links;
use super::tables::{self, Answer, Tables};
use super::words::{self, Problem, Words, mismatch};

const LOOPBACK: u32 = 1;

#[derive(Clone, Default)]
pub(super) struct Rule {
    priority: u32,
    is_inverted: bool,
    from: Option<IpNet>,
    to: Option<IpNet>,
    /// With its mask.
    mark: Option<(u32, u32)>,
    /// Index 0 is an interface that does not exist.
    incoming: Option<u32>,
    outgoing: Option<u32>,
    /// It has a condition that is not modelled, such as a port.
    is_opaque: bool,
    action: Action,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Action {
    Table(u32),
    Refuse(Option<Route>),
    Nothing,
    /// A jump, or a VRF's table.
    #[default]
    Opaque,
}

pub(super) fn is_rule(mut words: Words<'_>) -> bool {
    words.next().and_then(priority).is_some() && matches!(words.next(), Some("from" | "not"))
}

fn priority(word: &str) -> Option<u32> {
    word.strip_suffix(':')?.parse().ok()
}

impl Rule {
    pub fn new(mut words: Words<'_>, links: &Links) -> Result<Self, Problem> {
        let mut rule =
            Self { priority: words.next().and_then(priority).unwrap_or(0), ..Self::default() };
        let prefix = |word| (word != "all").then(|| words::prefix(word)).transpose();
        while let Some(word) = words.next() {
            match word {
                "not" => rule.is_inverted = true,
                "from" => rule.from = prefix(words.value(word)?)?,
                "to" => rule.to = prefix(words.value(word)?)?,
                "fwmark" => rule.mark = Some(mark(words.value(word)?)?),
                "iif" | "oif" => {
                    let name = words.value(word)?;
                    let is_gone = words.take_any(&["[detached]", "iif_detached", "oif_detached"]);
                    let index = Some(if is_gone.is_some() { 0 } else { links.index_of(name)? });
                    *(if word == "iif" { &mut rule.incoming } else { &mut rule.outgoing }) = index;
                }
                "lookup" | "table" => match words.value(word)? {
                    "[l3mdev-table]" => rule.is_opaque = true,
                    table => rule.action = Action::Table(tables::number(table)?),
                },
                "blackhole" => rule.action = Action::Refuse(Some(Route::Blackhole)),
                "prohibit" => rule.action = Action::Refuse(Some(Route::Prohibit)),
                "unreachable" => rule.action = Action::Refuse(None),
                "nop" => rule.action = Action::Nothing,
                "proto" | "protocol" | "realms" => drop(words.value(word)?),
                _ => rule.is_opaque = true,
            }
        }
        Ok(rule)
    }

    fn usual(priority: u32, table: u32) -> Self {
        Self { priority, action: Action::Table(table), ..Self::default() }
    }

    fn is_usual(&self, table: u32) -> bool {
        let is_general = self.from.or(self.to).is_none() && self.mark.is_none() && !self.is_opaque;
        is_general
            && self.incoming.or(self.outgoing).is_none()
            && self.action == Action::Table(table)
    }

    /// The error says why the match cannot be decided.
    fn matches(&self, lookup: &Lookup, links: &Links) -> Result<bool, Unknown> {
        let (incoming, outgoing) =
            if lookup.is_output { (LOOPBACK, lookup.interface) } else { (lookup.interface, 0) };
        let is_stand_in = !lookup.is_output && links.stands_in(incoming);
        // The helper does not show IPv6's rules the source of an output lookup.
        let hides_source = lookup.is_output && lookup.source.is_ipv6();
        let is_from =
            |from: IpNet| from.contains(&lookup.source) && !(hides_source && from.prefix_len() > 0);
        let may_match = self.from.is_none_or(is_from)
            && self.to.is_none_or(|to| to.contains(&lookup.destination))
            && self.mark.is_none_or(|(mark, mask)| (mark ^ lookup.mark) & mask == 0)
            && self.outgoing.is_none_or(|wanted| wanted != 0 && wanted == outgoing)
            && self.incoming.is_none_or(|wanted| match is_stand_in {
                true => wanted > LOOPBACK,
                false => wanted == incoming,
            });
        match may_match {
            true if self.is_opaque => Err(Unknown::RoutingPolicy),
            true if self.incoming.is_some() && is_stand_in => Err(Unknown::IngressInterface),
            _ => Ok(may_match != self.is_inverted),
        }
    }

    /// `None` passes the lookup on to the next rule.
    fn apply(&self, lookup: &Lookup, tables: &Tables) -> Option<Answer> {
        match self.action {
            Action::Table(table) if tables.is_known(table) => tables.in_table(table, lookup),
            Action::Table(_) | Action::Opaque => Some((None, Some(Unknown::RoutingPolicy))),
            // The helper tells IPv6's refusals apart only when a route makes them.
            Action::Refuse(route) => Some((route.filter(|_| lookup.destination.is_ipv4()), None)),
            Action::Nothing => None,
        }
    }
}

fn mark(word: &str) -> Result<(u32, u32), Problem> {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let (mark, mask) = word.split_once('/').unwrap_or((word, "0xffffffff"));
    number(mark).zip(number(mask)).ok_or_else(|| mismatch(word, "a mark such as 0x1 or 0x1/0xff"))
}

/// The rules of IPv4 and of IPv6, each by priority. A family has none if the usual ones are all.
#[derive(Default)]
pub(super) struct Rules([Vec<Rule>; 2]);

impl Rules {
    pub fn new(all: &[Rule]) -> Self {
        let mut families = [Vec::new(), Vec::new()];
        // A line does not name its family, but only IPv4's listing ends with the table `default`.
        for listing in all.chunk_by(|a, b| a.priority <= b.priority) {
            let ends = [(tables::DEFAULT, false), (tables::MAIN, true)];
            let end = ends.iter().find(|(table, _)| listing.iter().any(|it| it.is_usual(*table)));
            let shown = listing.iter().find_map(|rule| rule.from.or(rule.to));
            let listed = end.map(|&(_, v6)| shown.map_or(v6, |prefix| prefix.addr().is_ipv6()));
            for rule in listing {
                let is_ipv6 =
                    rule.from.or(rule.to).map(|prefix| prefix.addr().is_ipv6()).or(listed);
                for family in [false, true].into_iter().filter(|&v6| is_ipv6 != Some(!v6)) {
                    families[usize::from(family)].push(rule.clone());
                }
            }
        }
        const USUAL: [(u32, u32); 3] =
            [(0, tables::LOCAL), (32766, tables::MAIN), (32767, tables::DEFAULT)];
        for (rules, usual) in families.iter_mut().zip([&USUAL[..], &USUAL[..2]]) {
            // A file that was written by hand leaves them out.
            if !rules.iter().any(|rule| usual.iter().any(|&(_, table)| rule.is_usual(table))) {
                rules.splice(
                    ..0,
                    usual.iter().map(|&(priority, table)| Rule::usual(priority, table)),
                );
            }
            rules.sort_by_key(|rule| rule.priority);
            let is_usual = |(rule, &(_, table)): (&Rule, _)| rule.is_usual(table);
            if rules.len() == usual.len() && rules.iter().zip(usual).all(is_usual) {
                rules.clear();
            }
        }
        Self(families)
    }

    pub fn are_custom_for_ipv4(&self) -> bool {
        !self.0[0].is_empty()
    }

    pub fn look_up(&self, lookup: &Lookup, tables: &Tables, links: &Links) -> Answer {
        let rules = &self.0[usize::from(lookup.destination.is_ipv6())];
        if rules.is_empty() || lookup.table.is_some() {
            // A direct lookup from a VRF's interface goes to that VRF's table.
            let may_be_vrf =
                rules.iter().any(|rule| rule.is_opaque && rule.action == Action::Opaque);
            let (route, unknown) = tables.look_up(lookup);
            return (route, unknown.or(may_be_vrf.then_some(Unknown::RoutingPolicy)));
        }
        let mut undecided = None;
        for rule in rules {
            match rule.matches(lookup, links) {
                Ok(true) if let Some((route, unknown)) = rule.apply(lookup, tables) => {
                    return (route, undecided.or(unknown));
                }
                Err(why) if rule.apply(lookup, tables).is_some() => {
                    undecided = undecided.or(Some(why))
                }
                _ => {}
            }
        }
        (None, undecided)
    }
}
