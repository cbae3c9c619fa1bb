//! A socket by direct receive, a socket through a program, and the program alone.

use anyhow::Result;

use super::datapath::{Action, Path, memory};
use crate::tools::bench::veth::{self, Receiver, Traffic};
use crate::tools::bench::{Report, Section, Target};

const NAMES: [&str; 3] =
    ["socket, direct receive", "socket, through a program", "in the engine's program"];

fn paths(action: Action) -> [Path; 3] {
    [Path::Direct(action), Path::ThroughProgram(action), Path::InProgram(action)]
}

pub fn measure(report: &mut Report) -> Result<()> {
    let all = [Action::Drop, Action::Forward].map(paths).concat();
    let times = memory::compare_paths(report.sampling, &all)?;
    let (dropping, forwarding) = times.split_at(NAMES.len());
    let columns = ["Path", "receive and drop", "forward"];
    let mut section = Section::new("Receive on a port in memory", "ns a packet", &columns);
    for (at, name) in NAMES.into_iter().enumerate() {
        section.row(name, [&dropping[at], &forwarding[at]]);
    }
    for (work, times) in [("dropping", dropping), ("forwarding", forwarding)] {
        let what = format!("Direct receive, times as fast as through a program, {work}");
        section.check(what, times[1].over(&times[0]), Target::AtLeast(1.25));
    }
    report.add(&section)?;
    on_veth(report, Action::Drop, "Receive and drop on veth, 64-byte UDP")?;
    on_veth(report, Action::Forward, "Forward on veth, 64-byte UDP")
}

fn on_veth(report: &mut Report, action: Action, title: &str) -> Result<()> {
    let [direct, through_program, in_program] = paths(action);
    let receivers: [Receiver<'_>; _] = [
        (NAMES[0], &|veth| direct.in_engine(veth)),
        (NAMES[1], &|veth| through_program.in_engine(veth)),
        (NAMES[2], &|veth| in_program.in_engine(veth)),
        ("in the kernel's program", &|veth| in_program.in_kernel(veth)),
    ];
    let rates = veth::compare(report, report.sampling.for_network(), Traffic::Stream, &receivers)?;
    let mut section = veth::stream_section(title, &rates);
    section.note("Linux feeds AF_XDP only through a program, so direct receive has a minimal one.");
    report.add(&section)
}
