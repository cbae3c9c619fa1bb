//! `XDP_TX` against `XDP_REDIRECT` out of the same port.

use anyhow::Result;

use super::datapath::{Action, Path, memory};
use crate::tools::bench::veth::{self, Receiver, Traffic};
use crate::tools::bench::{Report, Section, Target};

const TX: Path = Path::InProgram(Action::Forward);

pub fn measure(report: &mut Report) -> Result<()> {
    let times = memory::compare_paths(report.sampling, &[TX, Path::Redirected])?;
    let title = "Back out of the same port, in memory";
    let section = Section::new(title, "ns a packet", &["Verdict", "time"]);
    let mut section = section.with_rows(["XDP_TX", "XDP_REDIRECT"], &times);
    let gain = times[1].over(&times[0]);
    section.check("XDP_TX, times as fast as XDP_REDIRECT", gain, Target::AtLeast(1.2));
    report.add(&section)?;

    let receivers: [Receiver<'_>; _] = [
        ("XDP_TX, engine", &|veth| TX.in_engine(veth)),
        ("XDP_REDIRECT, engine", &|veth| Path::Redirected.in_engine(veth)),
        ("XDP_TX, kernel", &|veth| TX.in_kernel(veth)),
        ("XDP_REDIRECT, kernel", &|veth| Path::Redirected.in_kernel(veth)),
    ];
    let title = "Back out of the same port, on veth";
    let mut section = Section::new(title, "Mpps", &["Verdict", "round trips"]);
    let sampling = report.sampling.for_network();
    for rates in veth::compare(report, sampling, Traffic::Circulating, &receivers)? {
        section.row(rates.name, [&rates.handled]);
    }
    section
        .note("128 frames circulate, so no sender is the limit. The far end's XDP_TX is included.");
    report.add(&section)
}
