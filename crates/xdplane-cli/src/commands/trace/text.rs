//! A trace as text.

use serde_json::Value;
use xdplane::trace::{Header, Instruction, Step, Trace};

use crate::format::listing::{base_name, columns};
use crate::format::numbers::counted;
use crate::process::console::{self, escape};

pub fn render(number: u64, trace: &Trace, events: &[Value]) -> String {
    let header = |Header { name, fields, .. }: &Header| {
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
        [format!("  {name}"), fields.join(" ")]
    };
    let mut text = format!("packet {number}, {}", counted(trace.original_len.into(), "byte"));
    if trace.packet.len() < trace.original_len as usize {
        text += &format!(", of which the capture saved {}", trace.packet.len());
    }
    text.push('\n');
    text += &columns(trace.headers.iter().map(header));
    let width = trace.steps.iter().map(|step| place(step).chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (index, step) in trace.steps.iter().enumerate() {
        lines.extend(self::step(step, index.checked_sub(1).map(|last| &trace.steps[last]), width));
    }
    if trace.is_cut {
        lines.push("  ... the run went on, but a trace ends here".into());
    }
    lines.push(String::new());
    let outcome = &trace.outcome;
    lines.extend(trace.changes.iter().map(|change| format!("changed: {change}")));
    lines.extend(events.iter().map(event));
    lines.extend(outcome.fault().map(|fault| format!("fault: {fault}")));
    let earlier = trace.earlier_unknown.iter();
    lines.extend(earlier.map(|(n, why)| format!("unknown: packet {n}, before this one: {why}")));
    lines.extend(outcome.unknowns().iter().map(|why| format!("unknown: {why}")));
    lines.extend(outcome.redirect().map(|redirect| format!("redirect: {redirect}")));
    lines.push(format!("verdict: {}", outcome.verdict()));
    text.extend(lines.iter().map(|line| escape(line) + "\n"));
    text
}

/// The event's map or kind, and its most readable form.
fn event(event: &Value) -> String {
    let first = |keys: &[&str]| keys.iter().find_map(|key| event.get(key)).unwrap_or(&Value::Null);
    let origin = first(&["map", "kind"]).as_str().unwrap_or_default();
    let record = console::json(first(&["text", "fields", "value", "data"]));
    let rest = event["rest"].as_str().map(|rest| format!(", then {rest}")).unwrap_or_default();
    format!("event: {origin} {record}{rest}")
}

fn place(step: &Step) -> String {
    step.source
        .iter()
        .map(|source| format!("{}:{}", base_name(&source.file), source.line))
        .collect()
}

fn step(step: &Step, last: Option<&Step>, width: usize) -> Vec<String> {
    let (mut lines, indent) = (Vec::new(), "");
    let last = last.filter(|last| (&last.function, last.depth) == (&step.function, step.depth));
    if last.is_none() {
        lines.extend([String::new(), format!("in {}", step.function)]);
    }
    if let Some(source) = &step.source {
        let is_shown = last
            .and_then(|last| last.source.as_ref())
            .is_some_and(|last| last.is_same_line(source));
        if step.instruction.is_none() || !is_shown {
            lines.push(format!("  {:width$}  {}", place(step), source.text.trim()));
        }
    }
    lines.extend(
        step.instruction.iter().map(|ran| format!("  {indent:width$}  {}", instruction(ran))),
    );
    lines.extend(step.effects.iter().map(|effect| format!("  {indent:width$}    = {effect}")));
    lines
}

fn instruction(Instruction { index, text, registers, touched, .. }: &Instruction) -> String {
    let shown =
        touched.iter().map(|&number| format!("  r{number}={}", registers[usize::from(number)]));
    format!("{index:>6}: {text:32}{}", shown.collect::<String>()).trim_end().into()
}
