//! A trace as text.

use serde_json::Value;

use super::{Header, Instruction, Step, TimerTrace, Trace};
use crate::Event;
use crate::formats::EventFormat;
use crate::types::terminal::{base_name, columns, counted, escape, json_text};

impl Trace {
    /// What `xdplane trace` prints. `number` is the packet's, and `events` decodes its events.
    pub fn text(&self, number: u64, events: &EventFormat) -> String {
        render(number, self, events)
    }
}

fn render(number: u64, trace: &Trace, events: &EventFormat) -> String {
    let header = |Header { name, fields, .. }: &Header| {
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
        [format!("  {name}"), fields.join(" ")]
    };
    let mut text = timers(trace, events, false);
    text += &format!("packet {number}, {}", counted(trace.original_len.into(), "byte"));
    if trace.packet.len() < trace.original_len as usize {
        text += &format!(", of which the capture saved {}", trace.packet.len());
    }
    text.extend(trace.direction.map(|direction| format!(", {direction}")));
    text.push('\n');
    text += &columns(trace.headers.iter().map(header));
    let mut lines = steps(&trace.steps, trace.is_cut);
    lines.push(String::new());
    let outcome = &trace.outcome;
    lines.extend(trace.changes.iter().map(|change| format!("changed: {change}")));
    lines.extend(outcome.events().iter().map(|it| event(it, events)));
    lines.extend(outcome.fault().map(|fault| format!("fault: {fault}")));
    let earlier = trace.earlier_unknown.iter();
    lines.extend(earlier.map(|(n, why)| format!("unknown: packet {n}, before this one: {why}")));
    lines.extend(outcome.unknowns().iter().map(|why| format!("unknown: {why}")));
    lines.extend(outcome.clones().iter().map(|clone| format!("clone: {clone}")));
    lines.extend(outcome.tunnel().map(|tunnel| format!("tunnel: {tunnel}")));
    if let Some(code) = outcome.code() {
        let fields = [
            ("mark", outcome.mark().into()),
            ("priority", outcome.priority().into()),
            ("tstamp", outcome.tstamp()),
        ];
        let set = fields.into_iter().filter(|&(_, value)| value != 0);
        lines.extend(set.map(|(name, value)| format!("{name}: {value}")));
        lines.push(format!("code: {code}"));
    }
    lines.extend(outcome.redirect().map(|redirect| format!("redirect: {redirect}")));
    lines.push(format!("verdict: {}", outcome.verdict()));
    text.extend(lines.iter().map(|line| escape(line) + "\n"));
    match timers(trace, events, true) {
        after if after.is_empty() => text,
        after => format!("{text}\n{}\n", after.trim_end()),
    }
}

/// The callbacks that ran before the packet, or after it. An empty line follows each.
fn timers(trace: &Trace, events: &EventFormat, follow_packet: bool) -> String {
    let mut lines = Vec::new();
    for timer in trace.timers.iter().filter(|it| it.run.follows_packet() == follow_packet) {
        let TimerTrace { run, key, before_packet, .. } = timer;
        let when =
            if follow_packet { "just after".into() } else { format!("{before_packet:?} before") };
        lines.push(format!("timer of {}[{key}], {when} the packet", run.map()));
        lines.extend(steps(&timer.steps, timer.is_cut).into_iter().skip(1));
        lines.extend(run.events().iter().map(|it| event(it, events)));
        lines.extend(run.fault().map(|fault| format!("fault: {fault}")));
        lines.push(String::new());
    }
    let ends_here =
        trace.timers.last().is_some_and(|last| last.run.follows_packet() == follow_packet);
    if trace.untraced_timers > 0 && ends_here {
        lines.push(format!("... and {} more", counted(trace.untraced_timers, "timer")));
        let later = trace.outcome.timers().iter().skip(trace.timers.len());
        lines.extend(later.filter_map(|run| run.fault()).take(1).map(|it| format!("fault: {it}")));
        lines.push(String::new());
    }
    lines.iter().map(|line| escape(line) + "\n").collect()
}

pub(super) fn steps(steps: &[Step], is_cut: bool) -> Vec<String> {
    let width = steps.iter().map(|step| place(step).chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (index, it) in steps.iter().enumerate() {
        lines.extend(step(it, index.checked_sub(1).map(|last| &steps[last]), width));
    }
    lines.extend(is_cut.then(|| "  ... the run went on, but a trace ends here".into()));
    lines
}

/// The event's map or kind, and its most readable form.
fn event(event: &Event, format: &EventFormat) -> String {
    let event = format.json(event);
    let first = |keys: &[&str]| keys.iter().find_map(|key| event.get(key)).unwrap_or(&Value::Null);
    let origin = first(&["map", "kind"]).as_str().unwrap_or_default();
    let record = json_text(&first(&["text", "fields", "value", "data"]).to_string());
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
