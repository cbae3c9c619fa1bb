//! The summary as text.

use std::cmp::Reverse;

use anyhow::Result;
use indicatif::DecimalBytes;
use xdplane::Engine;
use xdplane::replay::Report;
use xdplane::unstable::supervisor::counters::{LiveTotals, ProgramCounters, VERDICTS};

use super::Summary;
use crate::format::Table;
use crate::format::numbers::{counted, grouped, rate};
use crate::process::console::escape;
use crate::report::{builtins, programs};

/// The most faults, or reasons for skipping, that are listed.
const MAX_LISTED: usize = 10;

pub fn render(summary: &Summary<'_>) -> Result<String> {
    let report = summary.report;
    let skips = report.skips().map(|(reason, packets)| (reason.to_string(), packets));
    let faults = report.fault_sites().iter().map(|site| (site.fault().to_string(), site.count()));
    let unknowns = report.unknown_causes().iter().map(|it| (it.unknown.to_string(), it.count));
    let unknown = counted(report.unknown(), "packet");
    let snapped = counted(report.snapped(), "packet");
    let stages = summary.engine.map(Engine::stages).transpose()?;
    let counted_by_builtins =
        summary.engine.map(|it| builtins::describe(it, report)).transpose()?;
    let paragraphs = [
        Some(heading(summary)),
        verdicts(report).render(),
        programs::table(&ProgramCounters::all(&stages.unwrap_or_default())).render(),
        (report.congestion() > 0).then(|| {
            format!("{} came with a congestion notice.", counted(report.congestion(), "packet"))
        }),
        (report.clones() > 0)
            .then(|| format!("{} sent by bpf_clone_redirect.", counted(report.clones(), "clone"))),
        counted_by_builtins.filter(|it| !it.is_empty()).map(|it| it.join("\n\n")),
        summary.live.as_ref().map(interfaces),
        summary.live.as_ref().and_then(losses),
        (report.timers() > 0).then(|| format!("{} fired.", counted(report.timers(), "timer"))),
        list(&faults_title(report), faults),
        list(
            &format!("The result is unknown for {unknown}, which a live host may treat otherwise:"),
            unknowns,
        ),
        list(&format!("{} skipped:", counted(report.skipped(), "packet")), skips),
        (report.snapped() > 0)
            .then(|| format!("{snapped} had been cut by the snap length, and ran at full length.")),
        events(summary),
        cfg!(debug_assertions)
            .then(|| "This is a debug build. Build with --release before judging speed.".into()),
    ];
    Ok(paragraphs.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
}

fn heading(summary: &Summary<'_>) -> String {
    let Summary { engine, workers, report, .. } = *summary;
    let (packets, elapsed) = (report.packets(), report.elapsed());
    let label = escape(&summary.label);
    let title = match (engine.map(Engine::backend), workers) {
        (None, _) => "No program".into(),
        (Some(backend), None) => format!("{label}: {backend} backend"),
        (Some(backend), Some(count)) => {
            format!("{label}: {backend} backend, {}", counted(count as u64, "worker"))
        }
    };
    let mut heading = format!(
        "{title}\n{}, {}, in {elapsed:.1?}",
        counted(packets, "packet"),
        DecimalBytes(report.bytes()),
    );
    if packets > 0 && summary.live.is_some() {
        // The time is mostly spent waiting, so it says nothing of a packet's cost.
        heading += &format!(": {}", rate(packets, elapsed));
    } else if packets > 0 {
        let nanos = elapsed.as_secs_f64() * 1e9 / packets as f64;
        heading += &format!(": {}, {nanos:.1} ns a packet", rate(packets, elapsed));
    }
    heading
}

fn faults_title(report: &Report) -> String {
    let all = counted(report.faults(), "fault");
    match report.timer_faults() {
        0 => format!("{all}, counted as ABORTED:"),
        count if count == report.faults() => format!("{all} in the callbacks of timers:"),
        count => format!("{all}, counted as ABORTED except for {} in timers:", grouped(count)),
    }
}

fn interfaces(live: &LiveTotals) -> String {
    let totals = [("sent", live.sent.filter(|&sent| sent > 0)), ("captured", live.captured)];
    let totals = totals
        .map(|(what, count)| count.map(|count| format!("{} {what}.", counted(count, "packet"))));
    let modes = live.modes.iter().map(|mode| escape(mode));
    modes.chain(totals.into_iter().flatten()).collect::<Vec<_>>().join("\n")
}

fn losses(live: &LiveTotals) -> Option<String> {
    let all = counted(live.lost.iter().map(|(_, packets)| packets).sum(), "packet");
    let causes =
        live.lost.iter().map(|&(cause, packets)| (format!("{cause}: {}", cause.advice()), packets));
    list(&format!("{all} lost:"), causes)
}

fn events(summary: &Summary<'_>) -> Option<String> {
    let emitted = counted(Some(summary.report.events()).filter(|&events| events > 0)?, "event");
    let advice = if summary.writes_events { "" } else { " and not written; add --events FILE" };
    Some(format!("{emitted} emitted{advice}."))
}

fn verdicts(report: &Report) -> Table {
    let verdicts = VERDICTS.map(|verdict| (verdict.to_string(), report.verdict(verdict)));
    let rows = verdicts.into_iter().chain([("skipped".into(), report.skipped())]);
    Table::of_shares("Verdict", rows, report.packets())
}

/// The most frequent texts with their counts, or `None` if there are none.
fn list(title: &str, items: impl Iterator<Item = (String, u64)>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    items.sort_by_key(|&(_, count)| Reverse(count));
    let width = grouped(items.first()?.1).len();
    let mut lines = vec![title.to_owned()];
    for (text, count) in items.iter().take(MAX_LISTED) {
        lines.push(format!("  {:>width$}  {}", grouped(*count), escape(text)));
    }
    if items.len() > MAX_LISTED {
        lines.push(format!("  and {} more", items.len() - MAX_LISTED));
    }
    Some(lines.join("\n"))
}
