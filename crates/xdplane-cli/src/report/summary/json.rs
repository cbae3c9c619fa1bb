//! The summary as JSON. Keys may be added, but changing one needs a new format number.

use anyhow::Result;
use serde_json::{Value, json};
use xdplane::unstable::supervisor::counters::{Counts, MeterRow, ProgramCounters};

use super::Summary;
use crate::report::builtins::{self, counters_of};

const FORMAT: u32 = 1;

pub fn render(summary: &Summary<'_>) -> Result<Value> {
    let report = summary.report;
    let mut object = json!({
        "format": FORMAT,
        "packets": report.packets(),
        "bytes": report.bytes(),
        "seconds": report.elapsed().as_secs_f64(),
        "skipped": report.skipped(),
        "truncated": report.snapped(),
        "faults": report.faults(),
        "unknown": report.unknown(),
        "verdicts": Counts::by_verdict(|verdict| report.verdict(verdict)),
    });
    if report.events() > 0 {
        object["events"] = report.events().into();
    }
    if report.timers() > 0 {
        object["timers"] = report.timers().into();
    }
    if report.clones() > 0 {
        object["clones"] = report.clones().into();
    }
    if report.skipped() > 0 {
        object["skip_reasons"] = counters(report.skips());
    }
    if let Some(live) = &summary.live {
        object["lost"] = counters(live.lost.iter().copied());
        object["interfaces"] = live.modes.clone().into();
        let unwritten = Some(live.unwritten).filter(|&records| records > 0);
        for (key, count) in
            [("sent", live.sent), ("captured", live.captured), ("unwritten", unwritten)]
        {
            count.inspect(|&count| object[key] = count.into());
        }
    }
    let Some(engine) = summary.engine else { return Ok(object) };
    if let Some(map) = counters_of("count", engine) {
        object["protocols"] = counters(builtins::protocols(&map));
    }
    if let Some(map) = counters_of("block", engine) {
        object["reasons"] = counters(builtins::reasons(&map));
    }
    if let Some(direction) = engine.direction() {
        object["direction"] = direction.to_string().into();
        object["congestion"] = report.congestion().into();
    }
    if let Some(map) = counters_of("meter", engine) {
        object["traffic"] = json!(MeterRow::all(&map));
    }
    if let chain @ [_, ..] = &engine.stages()?[..] {
        object["programs"] = json!(ProgramCounters::all(chain));
    }
    Ok(object)
}

fn counters(counts: impl IntoIterator<Item = (impl ToString, u64)>) -> Value {
    counts.into_iter().map(|(key, count)| (key.to_string(), count)).collect()
}
