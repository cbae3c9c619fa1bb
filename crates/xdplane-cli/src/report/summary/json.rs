//! The summary for scripts. Keys may be added; changing one needs a new format number.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Summary, VERDICTS, stages};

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
        "verdicts": counters(VERDICTS.map(|verdict| (verdict, report.verdict(verdict)))),
    });
    if report.events() > 0 {
        object["events"] = report.events().into();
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
    let Some((engine, insight)) = summary.engine else { return Ok(object) };
    if let Some(protocols) = insight.protocols() {
        object["protocols"] = counters(protocols);
    }
    if let Some(reasons) = insight.reasons() {
        object["reasons"] = counters(reasons);
    }
    if let Some(direction) = engine.direction() {
        object["direction"] = direction.to_string().into();
        object["congestion"] = report.congestion().into();
    }
    if let Some(meter) = insight.meter() {
        object["traffic"] = serde_json::to_value(meter.read())?;
    }
    if let chain @ [_, ..] = &engine.stages()?[..] {
        object["programs"] = stages::json(chain);
    }
    Ok(object)
}

pub fn counters(counts: impl IntoIterator<Item = (impl ToString, u64)>) -> Value {
    counts.into_iter().map(|(key, count)| (key.to_string(), count)).collect()
}
