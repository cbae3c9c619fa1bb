//! `XDP_TX` against `XDP_REDIRECT` out of the same port.

use anyhow::Result;
use xdplane::Object;
use xdplane::bench::{self, Veth};

use super::paths::{Fate, Path};
use super::{Effort, Report, Section, Target, memory, veth};

const TX: Path = Path::InProgram(Fate::Forward);

pub fn measure(report: &mut Report, effort: Effort) -> Result<()> {
    let times = memory::race_paths(effort, &[TX, Path::Redirected])?;
    let title = "Back out of the same port, in memory";
    let mut section = Section::new(title, "ns a packet", &["Verdict", "time"]);
    section.row("XDP_TX", &times[..1]);
    section.row("XDP_REDIRECT", &times[1..]);
    let gain = times[1].over(&times[0]);
    section.check("XDP_TX, times as fast as XDP_REDIRECT", gain, Target::AtLeast(1.2));
    report.add(&section)?;
    on_veth(report, effort)
}

fn on_veth(report: &mut Report, effort: Effort) -> Result<()> {
    let in_kernel = |on: &Veth, object, name| Ok(veth::returned(on.attach(&object, name, true)?));
    let rates = veth::race(
        report,
        effort,
        Veth::circulate,
        &[
            ("XDP_TX, engine", &|on| veth::plane(on, TX)),
            ("XDP_REDIRECT, engine", &|on| veth::plane(on, Path::Redirected)),
            ("XDP_TX, kernel", &|on| in_kernel(on, Object::builtin("bounce")?, "bounce")),
            ("XDP_REDIRECT, kernel", &|on| in_kernel(on, bench::programs()?, "bounce_by_redirect")),
        ],
    )?;
    let title = "Back out of the same port, on veth";
    let mut section = Section::new(title, "Mpps", &["Verdict", "round trips"]);
    rates.into_iter().for_each(|rates| section.row(rates.name, &[rates.handled]));
    section
        .note("128 frames circulate, so no sender is the limit; the far end's XDP_TX is included.");
    report.add(&section)
}
