//! Messages that are shown once, as soon as their cause first occurs.

use std::collections::BTreeSet;
use std::mem;

use xdplane::Loss;
use xdplane::replay::{FaultSite, Report};

use crate::process::console::escape;

/// Remembers which messages have been shown.
#[derive(Default)]
pub struct Notices {
    fault_sites: usize,
    unknown_code: bool,
    unknown_causes: usize,
    skipped: bool,
    losses: BTreeSet<Loss>,
}

impl Notices {
    /// The messages for whatever is new in `report`.
    pub fn new_messages(&mut self, report: &Report) -> Vec<String> {
        let is_first = |said: &mut bool| !mem::replace(said, true);
        let mut new_messages = Vec::new();
        let causes = report.unknown_causes();
        new_messages.extend(causes[self.unknown_causes..].iter().map(|cause| {
            format!("unknown: packet {}: {}", cause.packet, escape(&cause.unknown.to_string()))
        }));
        self.unknown_causes = causes.len();
        if let Some((reason, _)) = report.skips().next().filter(|_| is_first(&mut self.skipped)) {
            new_messages.push(format!("warning: some packets are skipped: {reason}"));
        }
        if let Some((packet, code)) = report.first_unknown_code()
            && is_first(&mut self.unknown_code)
        {
            // As the `int` that the program returned: -1 says more than 4294967295.
            let code = code.cast_signed();
            new_messages.push(format!(
                "warning: packet {packet}: return code {code} is not an XDP verdict (0 to 4); such \
                 packets count as ABORTED"
            ));
        }
        // Some packets are always unread when a run ends, and the summary counts them. An
        // attachment explains the kernel's losses itself.
        const NOT_ANNOUNCED: [Loss; 3] = [Loss::Unread, Loss::TxFailed, Loss::RedirectFailed];
        let causes =
            report.losses().map(|(cause, _)| cause).filter(|it| !NOT_ANNOUNCED.contains(it));
        for cause in causes.filter(|&cause| self.losses.insert(cause)) {
            new_messages.push(format!("warning: lost as {cause}: {}", cause.advice()));
        }
        let sites = report.fault_sites();
        new_messages.extend(sites[self.fault_sites..].iter().map(describe));
        self.fault_sites = sites.len();
        new_messages
    }
}

fn describe(site: &FaultSite) -> String {
    let fault = site.fault();
    let heading = format!("fault: packet {}: {}", site.packet(), escape(&fault.to_string()));
    match fault.line().zip(fault.line_text()) {
        Some((number, text)) => format!("{heading}\n{number:>6} | {}", escape(text)),
        None => heading,
    }
}
