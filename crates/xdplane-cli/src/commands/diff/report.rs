//! A comparison, as text and as JSON.

use serde_json::{Value, json};
use xdplane::diff::{Change, Comparison, Difference};

use crate::format::numbers::{counted, grouped};
use crate::process::console;

pub fn text(comparison: &Comparison, [left, right]: &[String; 2]) -> String {
    let mut lines = vec![format!("{left} -> {right}")];
    for difference in comparison.differences() {
        lines.push(difference.subject().into());
        lines.extend(difference.changes().iter().map(|change| format!("    {change}")));
    }
    if let Some((packet, fault)) = comparison.first_fault() {
        lines.push(format!(
            "{}, first on packet {packet}: {fault}",
            counted(comparison.faults(), "fault")
        ));
        lines.extend(fault.line_text().map(|line| format!("    {line}")));
    }
    lines.extend(comparison.not_compared().iter().map(|what| format!("not compared: {what}")));
    lines.push(conclusion(comparison));
    lines.extend(comparison.reasons().iter().map(|reason| format!("    {reason}")));
    lines.iter().map(|line| console::escape(line) + "\n").collect()
}

fn conclusion(comparison: &Comparison) -> String {
    let (packets, maps) =
        (counted(comparison.packets(), "packet"), counted(comparison.maps(), "map"));
    let mut line = format!("{}: compared {packets} and {maps}", comparison.answer());
    if comparison.skipped() > 0 {
        line += &format!("; skipped {}", counted(comparison.skipped(), "packet"));
    }
    match (comparison.differing_packets(), comparison.differing_entries()) {
        (0, 0) => line,
        (packets, entries) => format!(
            "{line}; differing packets: {}; differing entries and globals: {}",
            grouped(packets),
            grouped(entries)
        ),
    }
}

pub fn json(comparison: &Comparison, [left, right]: &[String; 2], notes: &[String]) -> String {
    let fault =
        comparison.first_fault().map(|(n, fault)| json!({"n": n, "fault": fault.to_string()}));
    let report = json!({
        "format": 1,
        "answer": comparison.answer().to_string(),
        "left": left,
        "right": right,
        "packets": comparison.packets() + comparison.skipped(),
        "skipped": comparison.skipped(),
        "maps": comparison.maps(),
        "faults": comparison.faults(),
        "first_fault": fault,
        "differing_packets": comparison.differing_packets(),
        "differing_entries": comparison.differing_entries(),
        "differences": comparison.differences().iter().map(difference).collect::<Value>(),
        "reasons": comparison.reasons(),
        "not_compared": comparison.not_compared(),
        "notes": notes,
    });
    console::json(&report) + "\n"
}

fn difference(difference: &Difference) -> Value {
    let change = |it: &Change| json!({"field": it.field, "left": it.left, "right": it.right});
    let changes: Value = difference.changes().iter().map(change).collect();
    json!({"subject": difference.subject(), "n": difference.packet(), "changes": changes})
}
