//! Writes the host's network as the text that `file` reads.
//!
//! An interface is called by its index, as in `if3`, since a real name may hold any character.

use std::fmt::Write;
use std::io;
use std::net::IpAddr;

use xdplane_io::host::{self, Forwarding, Link, RouteKind, Routing, RuleAction};

/// The interfaces, rules, routes and neighbours of the calling thread's namespace.
pub(crate) fn of_host(links: &[Link]) -> io::Result<String> {
    let (mut routing, mut lines) = (Routing::new()?, Vec::new());
    let (addresses, forwarding) = (routing.addresses()?, routing.forwarding()?);
    for &Link { index, mtu, mac, .. } in links {
        let (name, mac) = (name(index), mac_text(mac));
        lines.push(format!("{index}: {name}: mtu {mtu} link/ether {mac}"));
        for it in addresses.iter().filter(|it| it.interface == index) {
            lines.push(format!("    {} {}/{}", family(it.ip.is_ipv6()), it.ip, it.prefix_len));
        }
        for is_ipv6 in [false, true] {
            let is_on = forwarding.contains(&Forwarding { interface: index, is_ipv6 });
            let state = if is_on { "on" } else { "off" };
            lines.push(format!("{} {name} forwarding {state}", family(is_ipv6)));
        }
    }
    let (mut rules, mut routes) = (routing.rules()?, Vec::new());
    rules.sort_by_key(|rule| rule.is_ipv6);
    lines.extend(rules.iter().map(|it| rule(it, links)));
    // An interface may have been made since they were listed.
    let is_listed = |index: u32| links.binary_search_by_key(&index, |link| link.index).is_ok();
    routing.routes(|it| routes.extend(it.path.interface.is_none_or(is_listed).then_some(it)))?;
    let are_paths_of_one = |a: &host::Route, b: &host::Route| {
        a.path.gateway.and(b.path.gateway).is_some() && host::Route { path: b.path, ..*a } == *b
    };
    lines.extend(routes.chunk_by(are_paths_of_one).map(route));
    for it in routing.neighbours()?.iter().filter(|it| is_listed(it.interface)) {
        lines.push(format!("{} dev {} lladdr {}", it.ip, name(it.interface), mac_text(it.mac)));
    }
    Ok(lines.join("\n") + "\n")
}

fn name(index: u32) -> String {
    if index == 1 { "lo".into() } else { format!("if{index}") }
}

fn family(is_ipv6: bool) -> &'static str {
    if is_ipv6 { "inet6" } else { "inet" }
}

fn mac_text(mac: [u8; 6]) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

fn rule(rule: &host::Rule, links: &[Link]) -> String {
    let prefix = |it: Option<(IpAddr, u8)>| it.map_or("all".into(), |(ip, n)| format!("{ip}/{n}"));
    let not = if rule.is_inverted { "not " } else { "" };
    let mut line =
        format!("{}: {not}from {} to {}", rule.priority, prefix(rule.from), prefix(rule.to));
    line.extend(rule.mark.map(|(mark, mask)| format!(" fwmark {mark:#x}/{mask:#x}")));
    for (word, wanted) in [("iif", &rule.incoming), ("oif", &rule.outgoing)] {
        let Some(wanted) = wanted else { continue };
        let link = links.iter().find(|link| link.name == *wanted);
        let _ =
            write!(line, " {word} {}", link.map_or("none [detached]".into(), |it| name(it.index)));
    }
    // Any word that the reader does not know makes a lookup that reaches the rule unknown.
    line.extend(rule.has_more.then_some(" other-conditions"));
    line + &match rule.action {
        RuleAction::Lookup(table) => format!(" lookup {table}"),
        RuleAction::Nop => " nop".into(),
        RuleAction::Blackhole => " blackhole".into(),
        RuleAction::Unreachable => " unreachable".into(),
        RuleAction::Prohibit => " prohibit".into(),
        RuleAction::Other => " other-action".into(),
    }
}

/// `paths` differ only in where they lead.
fn route(paths: &[host::Route]) -> String {
    let host::Route { table, destination, prefix_len, kind, metric, source, locked_mtu, .. } =
        paths[0];
    let kind = match kind {
        RouteKind::Unicast => "unicast",
        RouteKind::Local => "local",
        RouteKind::Blackhole => "blackhole",
        RouteKind::Unreachable => "unreachable",
        RouteKind::Prohibit => "prohibit",
        RouteKind::Throw => "throw",
    };
    let mut line = format!("{kind} {destination}/{prefix_len} table {table} metric {metric}");
    line.extend(source.map(|source| format!(" src {source}")));
    line.extend(locked_mtu.map(|mtu| format!(" mtu lock {mtu}")));
    for host::Path { interface, gateway, encapsulates } in paths.iter().map(|route| route.path) {
        line.extend((paths.len() > 1).then_some(" nexthop"));
        line.extend(encapsulates.then_some(" encap"));
        line.extend(gateway.map(|ip| format!(" via {} {ip}", family(ip.is_ipv6()))));
        line.extend(interface.map(|index| format!(" dev {}", name(index))));
    }
    line
}
