//! The counters of attachments, in Prometheus's text format.

#[cfg(feature = "metrics-server")]
mod http;

use std::collections::BTreeMap;
use std::fmt::Write;

#[cfg(feature = "metrics-server")]
pub use http::Endpoint;

use super::status::{Owner, Status, TargetStatus};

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

/// Each family's values, by their labels.
#[derive(Default)]
struct Page(BTreeMap<Family, BTreeMap<String, u64>>);

/// Renders a page. Other tools' programs and cgroup_skb programs have no counters, and are left out.
pub fn render(Status { attachments, unresponsive, .. }: &Status) -> String {
    let mut page = Page::default();
    unresponsive.iter().for_each(|(name, _)| page.set(UNRESPONSIVE, &[("interface", name)], 1));
    attachments.iter().for_each(|attached| page.describe(attached));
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
        let all = run.as_ref().map_or(&attached.interfaces, |run| &run.interfaces);
        let all = Some(all.join(",")).filter(|names| !names.is_empty());
        let own = ("interface", attached.target());
        let shared = ("interface", all.as_deref().unwrap_or(attached.target()));
        let backend = run.as_ref().map_or("kernel", |run| &run.backend);
        let counted = if backend == "kernel" { shared } else { own };

        let is_attached = *owner != Owner::Run || !programs.is_empty();
        self.set(ATTACHED, &[own, ("backend", backend)], is_attached.into());
        up.iter().for_each(|&up| self.set(UP, &[own], up.into()));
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

    fn set(&mut self, family: Family, labels: &[(&str, &str)], value: u64) {
        let label = |(name, text): &(&str, &str)| format!("{name}=\"{}\"", escaped(text));
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        self.0.entry(family).or_default().insert(labels, value);
    }
}

/// The format has no escape for most control characters, so they are spelled out as Rust does.
fn escaped(text: &str) -> String {
    let spell =
        |it: char| if it.is_ascii_graphic() { it.into() } else { it.escape_debug().to_string() };
    text.chars().map(spell).collect::<String>().replace('\\', "\\\\").replace('"', "\\\"")
}
