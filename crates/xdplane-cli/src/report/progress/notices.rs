//! The things that are said once, as soon as they happen.

use std::collections::BTreeSet;
use std::mem;

use xdplane::Loss;
use xdplane::replay::{FaultSite, Report};

use crate::process::console::escape;

/// Remembers what has been said.
#[derive(Default)]
pub struct Notices {
    fault_sites: usize,
    unknown_code: bool,
    unknown_causes: usize,
    skipped: bool,
    losses: BTreeSet<Loss>,
}

impl Notices {
    /// What `report` has that has not been said yet.
    pub fn news(&mut self, report: &Report) -> Vec<String> {
        let is_first = |said: &mut bool| !mem::replace(said, true);
        let mut news = Vec::new();
        let causes = report.unknown_causes();
        news.extend(causes[self.unknown_causes..].iter().map(|cause| {
            format!("unknown: packet {}: {}", cause.packet, escape(&cause.unknown.to_string()))
        }));
        self.unknown_causes = causes.len();
        if let Some((reason, _)) = report.skips().next().filter(|_| is_first(&mut self.skipped)) {
            news.push(format!("warning: some packets are skipped: {reason}"));
        }
        if let Some((packet, code)) = report.first_unknown_code()
            && is_first(&mut self.unknown_code)
        {
            // As the `int` that the program returned: -1 says more than 4294967295.
            let code = code.cast_signed();
            news.push(format!(
                "warning: packet {packet}: return code {code} is not an XDP verdict (0 to 4); such \
                 packets count as ABORTED"
            ));
        }
        // Some are always left when a run ends, and the summary says how many. An attachment
        // explains the kernel's losses itself.
        const UNSAID: [Loss; 3] = [Loss::Unread, Loss::TxFailed, Loss::RedirectFailed];
        let causes = report.losses().map(|(cause, _)| cause).filter(|it| !UNSAID.contains(it));
        for cause in causes.filter(|&cause| self.losses.insert(cause)) {
            news.push(format!("warning: lost as {cause}: {}", cause.advice()));
        }
        let sites = report.fault_sites();
        news.extend(sites[self.fault_sites..].iter().map(describe));
        self.fault_sites = sites.len();
        news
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
