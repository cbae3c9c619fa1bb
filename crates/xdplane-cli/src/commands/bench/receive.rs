//! A socket by direct receive, a socket through a program, and the program alone.

use anyhow::Result;
use xdplane::Object;
use xdplane::bench::Veth;

use super::paths::{Fate, Path};
use super::{Effort, Report, Section, Target, drop, memory, veth};

const NAMES: [&str; 3] =
    ["socket, direct receive", "socket, through a program", "in the engine's program"];

fn paths(fate: Fate) -> [Path; 3] {
    [Path::Direct(fate), Path::ThroughProgram(fate), Path::InProgram(fate)]
}

pub fn measure(report: &mut Report, effort: Effort) -> Result<()> {
    in_memory(report, effort)?;
    on_veth(report, effort, Fate::Drop, "Receive and drop on veth, 64-byte UDP")?;
    on_veth(report, effort, Fate::Forward, "Forward on veth, 64-byte UDP")
}

fn in_memory(report: &mut Report, effort: Effort) -> Result<()> {
    let times = memory::race_paths(effort, &[Fate::Drop, Fate::Forward].map(paths).concat())?;
    let (dropping, forwarding) = times.split_at(NAMES.len());
    let columns = ["Path", "receive and drop", "forward"];
    let mut section = Section::new("Receive on a port in memory", "ns a packet", &columns);
    for (at, name) in NAMES.into_iter().enumerate() {
        section.row(name, &[dropping[at].clone(), forwarding[at].clone()]);
    }
    for (work, times) in [("dropping", dropping), ("forwarding", forwarding)] {
        let what = format!("Direct receive, times as fast as through a program, {work}");
        section.check(what, times[1].over(&times[0]), Target::AtLeast(1.25));
    }
    report.add(&section)
}

fn on_veth(report: &mut Report, effort: Effort, fate: Fate, title: &str) -> Result<()> {
    let [direct, through, alone] = paths(fate).map(|path| move |on: &Veth| veth::plane(on, path));
    let in_kernel = |on: &Veth| match fate {
        Fate::Drop => drop::xdp(on, true),
        Fate::Forward => {
            Ok(veth::returned(on.attach(&Object::builtin("bounce")?, "bounce", true)?))
        }
    };
    let rates = veth::race(
        report,
        effort,
        Veth::stream,
        &[
            (NAMES[0], &direct),
            (NAMES[1], &through),
            (NAMES[2], &alone),
            ("in the kernel's program", &in_kernel),
        ],
    )?;
    let mut section = veth::streamed(title, &rates);
    section.note(
        "Linux feeds AF_XDP only through a program, so direct receive still has a minimal one.",
    );
    report.add(&section)
}
