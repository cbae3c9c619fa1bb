//! The counters of attachments, in Prometheus's text format.

#[cfg(feature = "metrics-server")]
mod http;

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

#[cfg(feature = "metrics-server")]
pub use http::Endpoint;

use super::status::{MapUsage, Owner, RunTime, Series, Status, TargetStatus};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Family {
    name: &'static str,
    help: &'static str,
}

const fn family(name: &'static str, help: &'static str) -> Family {
    Family { name, help }
}

const ATTACHED: Family = family("attached", "Whether programs are on the interface.");
const UNRESPONSIVE: Family = family("unresponsive", "Whether a run has failed to answer.");
const UP: Family = family("link_up", "Whether the interface is up and has a signal.");
const PACKETS: Family = family("packets_total", "Packets, by their final verdict.");
const BYTES: Family = family("bytes_total", "The bytes of those packets, as they arrived.");
const BY_PROGRAM: Family = family("program_packets_total", "Packets, by one program's verdict.");
const LOST: Family = family("lost_packets_total", "Lost packets, each under one cause.");
const FAULTS: Family = family("faults_total", "Packets on which a program faulted in the engine.");
const SENT: Family = family("sent_packets_total", "Packets that the engine has sent out.");
const REPLACEMENTS: Family = family("replacements_total", "Changes of a run's programs.");
const RUNS: Family =
    family("program_runs_total", "Runs of a hook's programs that Linux has timed.");
const RUN_TIME: Family = family("program_run_seconds_total", "The time that those runs took.");
const ENTRIES: Family = family("map_entries", "The entries that a map has.");
const MAX_ENTRIES: Family = family("map_max_entries", "The most entries that it can have.");
const VALUE: Family = family("map_value", "A number in an entry of a chosen map.");
const OMITTED: Family =
    family("map_omitted_entries", "Its entries that are past the series limit.");

/// The labels that a field of a key must not take: ours, and those that Prometheus adds.
const RESERVED: [&str; 8] =
    ["interface", "cgroup", "target", "program", "map", "field", "job", "instance"];

/// Each family's values, by their labels.
#[derive(Default)]
struct Page(BTreeMap<Family, BTreeMap<String, String>>);

/// Renders a page. Other tools' programs and cgroup_skb programs have no counters of verdicts.
pub fn render(Status { attachments, unresponsive, .. }: &Status) -> String {
    let mut page = Page::default();
    unresponsive.iter().for_each(|(name, _)| page.set(UNRESPONSIVE, &[("interface", name)], 1));
    attachments.iter().for_each(|attached| page.describe(attached));
    attachments.iter().for_each(|attached| page.describe_usage(attached));
    let mut text = String::new();
    for (Family { name, help }, values) in page.0 {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP xdplane_{name} {help}\n# TYPE xdplane_{name} {kind}");
        for (labels, value) in values {
            let _ = writeln!(text, "xdplane_{name}{{{labels}}} {value}");
        }
    }
    text
}

impl Page {
    /// A counter that several interfaces share is given once, under all their names.
    fn describe(&mut self, attached: &TargetStatus) {
        let TargetStatus { run, totals: Some(totals), programs, up, owner, .. } = attached else {
            return;
        };
        let all = sharers(attached);
        let (own, shared) = (("interface", attached.target()), ("interface", &*all));
        let backend = run.as_ref().map_or("kernel", |run| &run.backend);
        let counted = if backend == "kernel" { shared } else { own };

        let is_attached = *owner != Owner::Run || !programs.is_empty();
        self.set(ATTACHED, &[own, ("backend", backend)], u8::from(is_attached));
        up.iter().for_each(|&up| self.set(UP, &[own], u8::from(up)));
        self.set(BYTES, &[counted], totals.bytes);
        for (verdict, packets) in totals.verdicts.iter() {
            self.set(PACKETS, &[counted, ("verdict", verdict)], packets);
        }
        let losing = if run.is_some() { counted } else { own };
        for (cause, packets) in totals.lost.iter() {
            self.set(LOST, &[losing, ("cause", cause)], packets);
        }
        for program in programs {
            for (verdict, packets) in program.verdicts.iter() {
                let labels = [shared, ("program", &program.name), ("verdict", verdict)];
                self.set(BY_PROGRAM, &labels, packets);
            }
        }
        if let Some(run) = run {
            self.set(REPLACEMENTS, &[shared], run.replacements);
            run.faults.iter().for_each(|&faults| self.set(FAULTS, &[own], faults));
            run.sent.iter().for_each(|&sent| self.set(SENT, &[own], sent));
        }
    }

    fn describe_usage(&mut self, attached: &TargetStatus) {
        let (all, TargetStatus { programs, name, .. }) = (sharers(attached), attached);
        let place = match (&attached.interface, &attached.cgroup) {
            (Some(_), _) => ("interface", &*all),
            (_, Some(_)) => ("cgroup", &*all),
            _ => ("target", &*all),
        };
        for RunTime { hook, runs, nanoseconds } in &attached.run_times {
            // A hook's chain is one program to the kernel.
            let own = programs.iter().filter(|it| it.hook.as_ref().is_none_or(|own| own == hook));
            let own = Vec::from_iter(own.map(|it| &*it.name).chain(name.as_deref())).join(",");
            let labels = [place, ("hook", hook), ("program", &own)];
            self.set(RUNS, &labels, runs);
            self.set(RUN_TIME, &labels, *nanoseconds as f64 / 1e9);
        }
        // The programs of other tools may have maps of the same name on one interface.
        let program = name.as_deref().map(|name| ("program", name));
        for MapUsage { name, max_entries, entries, exported } in &attached.map_usage {
            let labels =
                Vec::from_iter([place].into_iter().chain(program).chain([("map", &**name)]));
            if let Some(entries) = entries {
                self.set(ENTRIES, &labels, entries);
                self.set(MAX_ENTRIES, &labels, max_entries);
            }
            let Some(exported) = exported else { continue };
            self.set(OMITTED, &labels, exported.omitted);
            exported.series.iter().for_each(|series| self.export(&labels, series));
        }
    }

    fn export(&mut self, of_map: &[(&str, &str)], Series { key, field, value }: &Series) {
        let mut names = Vec::new();
        for (path, _) in key {
            let name = label_name(path, &names);
            names.push(name);
        }
        let of_key = names.iter().zip(key).map(|(name, (_, text))| (&**name, &**text));
        let field = (!field.is_empty()).then_some(("field", &**field));
        self.set(VALUE, &Vec::from_iter(of_map.iter().copied().chain(of_key).chain(field)), value);
    }

    fn set(&mut self, family: Family, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, text): &(&str, &str)| format!("{name}=\"{}\"", escaped(text));
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        self.0.entry(family).or_default().insert(labels, value.to_string());
    }
}

/// The names of all the interfaces that share a target's programs, or else its own.
fn sharers(attached: &TargetStatus) -> String {
    let all = attached.run.as_ref().map_or(&attached.interfaces, |run| &run.interfaces);
    if all.is_empty() { attached.target().into() } else { all.join(",") }
}

/// A valid label for a field of a key, which none of the `earlier` fields has.
fn label_name(path: &str, earlier: &[String]) -> String {
    let mut name = path.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let is_unfit = |name: &String| {
        !name.starts_with(char::is_alphabetic)
            || RESERVED.contains(&&**name)
            || earlier.contains(name)
    };
    while is_unfit(&name) {
        name = if name.is_empty() { "key".into() } else { format!("key_{name}") };
    }
    name
}

/// The format has no escape for most control characters, so they are spelled out as Rust does.
fn escaped(text: &str) -> String {
    let spell =
        |it: char| if it.is_ascii_graphic() { it.into() } else { it.escape_debug().to_string() };
    text.chars().map(spell).collect::<String>().replace('\\', "\\\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_a_key_gets_a_valid_label_of_its_own() {
        let mut names = Vec::new();
        for path in ["", "map", "0", "__pad", "a.b", "a_b"] {
            names.push(label_name(path, &names));
        }
        assert_eq!(names, ["key", "key_map", "key_0", "key___pad", "a_b", "key_a_b"]);
    }

    #[test]
    fn run_time_is_in_seconds() {
        let run_times = vec![RunTime { hook: "xdp".into(), runs: 4, nanoseconds: 1_500 }];
        let (interface, name) = (Some("eth0".into()), Some("filter".into()));
        let page = render(&Status::new(vec![TargetStatus {
            interface,
            name,
            run_times,
            ..Default::default()
        }]));
        let labels = r#"{interface="eth0",hook="xdp",program="filter"}"#;
        assert!(page.contains(&format!("xdplane_program_runs_total{labels} 4\n")), "{page}");
        assert!(page.contains(&format!("xdplane_program_run_seconds_total{labels} 0.0000015\n")));
    }
}
