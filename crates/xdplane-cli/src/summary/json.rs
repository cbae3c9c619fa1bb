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
        "faults": report.faults(),
        "verdicts": counters(VERDICTS.map(|verdict| (verdict, report.verdict(verdict)))),
    });
    if let Some(protocols) = summary.insight.protocols() {
        object["protocols"] = counters(protocols);
    }
    if let Some(reasons) = summary.insight.reasons() {
        object["reasons"] = counters(reasons);
    }
    if let Some(direction) = summary.engine.direction() {
        object["direction"] = direction.to_string().into();
        object["congestion"] = report.congestion().into();
    }
    if let Some(meter) = summary.insight.meter() {
        object["traffic"] = meter.json();
    }
    if report.events() > 0 {
        object["events"] = report.events().into();
    }
    if report.skipped() > 0 {
        object["skip_reasons"] = counters(report.skips());
    }
    if let chain @ [_, ..] = &summary.engine.stages()?[..] {
        object["programs"] = stages::json(chain);
    }
    Ok(object)
}

pub fn counters(counts: impl IntoIterator<Item = (impl ToString, u64)>) -> Value {
    counts.into_iter().map(|(key, count)| (key.to_string(), count)).collect()
}
