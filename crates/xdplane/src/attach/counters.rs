//! An attachment's verdict counters, and the driver's loss counters.

use std::collections::BTreeMap;

use xdplane_object::chain::Counts;

use super::Interface;
use crate::engine::Installed;
use crate::types::{Report, VERDICTS};
use crate::{Loss, Result, Stage, Verdict};

/// The suffixes of the ethtool statistics for each cause.
const ENDINGS: [(Loss, &[&str]); 2] = [
    (Loss::TxFailed, &["xdp_tx_errors", "xdp_tx_err", "xdp_tx_full", "xdp_tx_drops"]),
    (Loss::RedirectFailed, &["xdp_redirect_fail", "xdp_redirect_failures"]),
];

/// An attachment's totals, which go on across replacements. A packet that meets both XDP and tc
/// ingress counts once, with its final verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters {
    totals: Counts,
    stages: Vec<Stage>,
    lost: Losses,
}

impl Counters {
    pub(super) fn read(installed: &Installed, lost: Losses) -> Result<Self> {
        Ok(Self { totals: installed.counts(Counts::TOTALS)?, stages: installed.stages()?, lost })
    }

    /// The packets that got a verdict.
    pub fn packets(&self) -> u64 {
        self.totals.packets()
    }

    /// Their bytes, as they arrived.
    pub fn bytes(&self) -> u64 {
        self.totals.bytes
    }

    /// The packets with a final verdict. ABORTED includes unknown codes, and any
    /// [`Verdict::Unknown`] gives the count of all of those.
    pub fn verdict(&self, verdict: Verdict) -> u64 {
        verdict.count_in(self.totals)
    }

    /// The counters of each program, in the order that they run, even if there is only one.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The packets that the driver lost after a verdict: [`Loss::TxFailed`] and
    /// [`Loss::RedirectFailed`]. A cause that the driver does not count is left out.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        self.lost.iter().map(|(&cause, &count)| (cause, count))
    }
}

/// The same totals in the form that a live engine gives them.
impl From<Counters> for Report {
    fn from(counters: Counters) -> Self {
        let mut report = Self::default();
        let counts = &mut report.counts;
        counts.bytes = counters.bytes();
        counts.verdicts = std::array::from_fn::<_, VERDICTS, _>(|code| {
            counters.verdict(Verdict::from_code(code as u32))
        });
        counts.lost = Loss::ALL.map(|cause| counters.lost.get(&cause).copied().unwrap_or(0));
        report
    }
}

/// Packets, by cause.
pub(super) type Losses = BTreeMap<Loss, u64>;

/// What the driver has lost since it counted `before`.
pub(super) fn losses(interface: &Interface, before: &Losses) -> Losses {
    let statistics = interface.link.driver_statistics().unwrap_or_default();
    let mut losses = Losses::new();
    for (cause, endings) in ENDINGS {
        let is_meant = |name: &str| {
            // A veth has no separate counter for failed redirects.
            let is_veth_drop = || name.ends_with("_drops") && !name.contains("xdp");
            endings.iter().any(|ending| name.ends_with(ending))
                || (cause == Loss::RedirectFailed && interface.is_veth() && is_veth_drop())
        };
        let meant = statistics.iter().filter(|(name, _)| is_meant(name));
        // Some drivers give totals as well as each queue's count.
        let (queues, totals): (Vec<_>, Vec<_>) =
            meant.partition(|(name, _)| name.contains(|it: char| it.is_ascii_digit()));
        let counts = if totals.is_empty() { queues } else { totals };
        if let Some(now) = counts.iter().map(|(_, count)| *count).reduce(u64::wrapping_add) {
            losses.insert(cause, now.saturating_sub(before.get(&cause).copied().unwrap_or(0)));
        }
    }
    losses
}
