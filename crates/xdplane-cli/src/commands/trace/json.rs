//! A trace as JSON.

use serde_json::{Map, Value, json};
use xdplane::diff::Change;
use xdplane::replay::EventFormat;
use xdplane::trace::{Effect, Header, Step, TimerTrace, Trace};

use crate::format::listing::source_json;
use crate::format::results::{RedirectJson, clones_json, tunnel_json};

pub fn object(number: u64, trace: &Trace, events: &EventFormat) -> Value {
    let header = |header: &Header| {
        let fields = header.fields.iter().map(|(name, value)| (name.clone(), json!(value)));
        (header.name.clone(), Value::from_iter(fields))
    };
    let outcome = &trace.outcome;
    let earlier = trace.earlier_unknown.iter().map(|(n, why)| format!("packet {n}: {why}"));
    let unknowns = earlier.chain(outcome.unknowns().iter().map(ToString::to_string));
    let mut object = json!({
        "format": 1,
        "n": number,
        "packet": hex::encode(&trace.packet),
        "length": trace.original_len,
        "headers": Map::from_iter(trace.headers.iter().map(header)),
        "steps": Value::from_iter(trace.steps.iter().map(step)),
        "cut": trace.is_cut,
        "changes": Value::from_iter(trace.changes.iter().map(change)),
        "events": Value::from_iter(outcome.events().iter().map(|it| events.json(it))),
        "data": hex::encode(outcome.data()),
        "verdict": outcome.verdict().name(),
        "redirect": outcome.redirect().map(RedirectJson),
        "unknown": Value::from_iter(unknowns),
        "fault": outcome.fault().map(ToString::to_string),
    });
    if let Some(direction) = trace.direction {
        object["direction"] = direction.to_string().into();
        (object["code"], object["mark"]) = (outcome.code().into(), outcome.mark().into());
        object["tunnel"] = outcome.tunnel().map(tunnel_json).into();
        object["clones"] = clones_json(outcome.clones());
    }
    if !trace.timers.is_empty() {
        object["timers"] = trace.timers.iter().map(|it| timer(it, events)).collect();
        object["untraced_timers"] = trace.untraced_timers.into();
    }
    object
}

fn timer(TimerTrace { run, key, steps, is_cut, .. }: &TimerTrace, events: &EventFormat) -> Value {
    json!({
        "map": run.map(),
        "key": key,
        "function": run.function(),
        "time": format!("{}.{:09}", run.time().as_secs(), run.time().subsec_nanos()),
        "follows_packet": run.follows_packet(),
        "steps": Value::from_iter(steps.iter().map(step)),
        "cut": is_cut,
        "events": Value::from_iter(run.events().iter().map(|it| events.json(it))),
        "fault": run.fault().map(ToString::to_string),
    })
}

fn step(step: &Step) -> Value {
    let mut value = source_json(step.source.as_ref());
    (value["function"], value["depth"]) = (json!(step.function), json!(step.depth));
    if let Some(instruction) = &step.instruction {
        value["index"] = json!(instruction.index);
        value["instruction"] = json!(instruction.text);
        value["registers"] = json!(instruction.registers);
    }
    value["effects"] = step.effects.iter().map(effect).collect();
    value
}

fn effect(effect: &Effect) -> Value {
    match effect {
        Effect::Call { helper, map, key, arguments, result, matched, .. } => json!({
            "kind": "call", "helper": helper, "map": map, "key": key,
            "arguments": arguments, "result": result, "matched": matched,
        }),
        Effect::Write { map, key, change: changed, .. } => {
            json!({"kind": "write", "map": map, "key": key, "change": change(changed)})
        }
        Effect::Packet(changed) => json!({"kind": "packet", "change": change(changed)}),
        Effect::Verdict(verdict) => json!({"kind": "verdict", "verdict": verdict.name()}),
        Effect::Code(code) => json!({"kind": "code", "code": code}),
        other => json!({"kind": "other", "text": other.to_string()}),
    }
}

fn change(change: &Change) -> Value {
    json!({"field": change.field, "before": change.left, "after": change.right})
}
