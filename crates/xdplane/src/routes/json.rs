//! The output of `ip -j`. Each entry becomes the line that `ip` would have printed for it.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

/// It stands where the text has `mtu` or `mtu lock`, which the JSON does not tell apart.
pub(super) const MTU_PERHAPS_LOCKED: &str = "mtu?";

/// A shell's prompt may start with a bracket too.
pub(super) fn starts(line: &str) -> bool {
    let inside = line.trim_start().strip_prefix('[').map(str::trim_start);
    inside.is_some_and(|rest| rest.is_empty() || rest.starts_with(['{', ']']))
}

/// The lines for the arrays with which `text` starts, and how many bytes those take.
pub(super) fn lines(text: &str) -> serde_json::Result<(Vec<String>, usize)> {
    let (mut lines, mut arrays) =
        (Vec::new(), serde_json::Deserializer::from_str(text).into_iter());
    let is_line_end = |at: usize| {
        text[at..]
            .trim_start_matches([' ', '\t'])
            .chars()
            .next()
            .is_none_or(|c| "\r\n#".contains(c))
    };
    while let Some(entries) = arrays.next() {
        let entries: Vec<JsonLine> = entries?;
        lines.extend(entries.into_iter().filter_map(|JsonLine(line)| line));
        if is_line_end(arrays.byte_offset()) {
            break;
        }
    }
    Ok((lines, arrays.byte_offset()))
}

/// `None` for `{}`, which `ip` leaves for an interface that a filter has ruled out.
struct JsonLine(Option<String>);

impl<'de> Deserialize<'de> for JsonLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(None))
    }
}

impl<'de> Visitor<'de> for JsonLine {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an interface, a route, a neighbour or a rule")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        while let Some((key, value)) = map.next_entry::<String, Value>()? {
            // Some versions put a tunnel's own `dst` and `tos` among the route's fields.
            if !(fields.contains_key("encap") && matches!(&*key, "dst" | "tos")) {
                fields.insert(key, value);
            }
        }
        let has = |key| fields.contains_key(key);
        let read = match () {
            () if fields.is_empty() => return Ok(Self(None)),
            () if has("ifindex") => link,
            () if has("priority") => rule,
            () if has("forwarding") => settings,
            () if has("lladdr") || has("state") || has("proxy") => neighbour,
            () if has("dst") => route,
            () if has("ifname") => {
                return Err(de::Error::custom("the interface has no `ifindex`; leave out -brief"));
            }
            () => return Err(de::Error::invalid_value(de::Unexpected::Map, &self)),
        };
        let mut line = Line::default();
        read(&Value::Object(fields), &mut line);
        Ok(Self(Some(line.0)))
    }
}

#[derive(Default)]
struct Line(String);

impl Line {
    /// Adds `prefix` and the value, or each of a list's, if there is one.
    fn add(&mut self, prefix: &str, value: &Value) -> &mut Self {
        match value {
            Value::Null => {}
            Value::Array(values) => values.iter().for_each(|value| _ = self.add(prefix, value)),
            Value::String(text) => self.0.extend([prefix, text]),
            other => self.0.extend([prefix, &other.to_string()]),
        }
        self
    }

    /// `ip` gives a flag the value null.
    fn flag(&mut self, entry: &Value, key: &str) -> &mut Self {
        self.0.extend(entry.get(key).map(|_| [" ", key]).into_iter().flatten());
        self
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn link(link: &Value, line: &mut Line) {
    line.add("", &link["ifindex"]).add(": ", &link["ifname"]).add(" mtu ", &link["mtu"]);
    if link["link_type"] == "ether" || link["link_type"].is_null() {
        line.add(" link/ether ", &link["address"]);
    }
    for address in items(&link["addr_info"]) {
        line.add(" inet ", &address["local"]);
        // With a peer, the length is the peer's.
        if address["address"].is_null() {
            line.add("/", &address["prefixlen"]);
        }
    }
}

fn route(route: &Value, line: &mut Line) {
    line.add(" ", &route["type"]).add(" ", &route["dst"]).add(" src ", &route["prefsrc"]);
    for key in ["from", "tos", "table", "metric", "pref"] {
        line.add(&format!(" {key} "), &route[key]);
    }
    line.add(&format!(" {MTU_PERHAPS_LOCKED} "), &route["metrics"][0]["mtu"]);
    path(route, line);
    for hop in items(&route["nexthops"]) {
        line.0 += " nexthop";
        path(hop, line);
    }
}

fn path(path: &Value, line: &mut Line) {
    line.flag(path, "encap").add(" via ", &path["gateway"]);
    line.add(" via ", &path["via"]["family"]).add(" ", &path["via"]["host"]);
    line.add(" dev ", &path["dev"]).add(" ", &path["flags"]);
}

fn neighbour(entry: &Value, line: &mut Line) {
    line.add("", &entry["dst"]).add(" dev ", &entry["dev"]).add(" lladdr ", &entry["lladdr"]);
    line.flag(entry, "proxy").add(" ", &entry["state"]);
}

fn rule(rule: &Value, line: &mut Line) {
    line.add("", &rule["priority"]).0 += ":";
    line.flag(rule, "not").add(" from ", &rule["src"]).add("/", &rule["srclen"]);
    line.add(" to ", &rule["dst"]).add("/", &rule["dstlen"]);
    line.add(" fwmark ", &rule["fwmark"]).add("/", &rule["fwmask"]);
    for (key, value) in rule.as_object().into_iter().flatten() {
        match &**key {
            "priority" | "not" | "src" | "srclen" | "dst" | "dstlen" | "fwmark" | "fwmask" => {
                continue;
            }
            "table" => line.add(" lookup ", value),
            "action" => line.add(" ", value),
            _ => line.flag(rule, key).add(" ", value),
        };
    }
}

fn settings(settings: &Value, line: &mut Line) {
    line.add("", &settings["family"]).add(" ", &settings["interface"]);
    for key in ["forwarding", "ignore_routes_with_linkdown"] {
        let is_on = settings[key] == true || settings[key] == "on";
        line.flag(settings, key).0 += if is_on { " on" } else { " off" };
    }
}
