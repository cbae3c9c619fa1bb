//! What one port pays for the programs on others.

use anyhow::Result;

use super::PROGRAMS;
use crate::live::{MemoryInterface, Plane};
use crate::tools::bench::tables::datapath::memory::{self, Port};
use crate::tools::bench::tables::datapath::{Action, Path};
use crate::tools::bench::{Report, Section, Target};
use crate::{Engine, Object};

pub fn measure(report: &mut Report) -> Result<()> {
    let mut ports = PROGRAMS.into_iter().map(port_among).collect::<Result<Vec<_>>>()?;
    let times = memory::compare(report.sampling, &mut ports)?;
    let title = "One port in memory, with programs on idle ones";
    let section = Section::new(title, "ns a packet", &["Programs elsewhere", "time"]);
    let mut section = section.with_rows(PROGRAMS, &times);
    let growth = times.iter().map(|time| time.over(&times[0])).fold(0.0, f64::max);
    section.check("Time against that with one, at worst", growth, Target::AtMost(1.05));
    section.note("One worker serves all the ports, and each port has a program compiled for it.");
    report.add(&section)
}

/// A port that drops, in a plane with this many others.
fn port_among(others: u32) -> Result<Port> {
    let names: Vec<_> = (0..others).map(|number| format!("idle{number}")).collect();
    // Small rings, so that all the ports' frames fit in an arena.
    let mut plane = Plane::builder().frame_size(2048).ring_size(128);
    for name in &names {
        plane = plane.memory(&MemoryInterface::new(name, 1)?);
    }
    let port = Port::new(plane, Path::InProgram(Action::Drop))?;
    let program = Engine::builder(&Object::builtin("pass")?);
    for name in &names {
        port.plane.attach(name, &port.plane.load(program.clone())?)?;
    }
    Ok(port)
}
