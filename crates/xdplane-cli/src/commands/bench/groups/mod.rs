//! What a socket pays for filters: in other groups, and in its own.

mod case;
mod instructions;

use anyhow::Result;
use clap::ValueEnum;
use xdplane::Direction;

use super::measure::Samples;
use super::{Effort, Report, Section, Target};
pub use case::Case;
use case::Rig;
pub use instructions::be_counted;

const COLUMNS: [&str; 3] = ["Filters", "send", "receive"];
const DIRECTIONS: [Direction; 2] = [Direction::Egress, Direction::Ingress];

/// Enough for the clock to cost nothing, and few enough for a short turn.
const PACKETS: usize = 1 << 12;

pub fn measure(report: &mut Report, effort: Effort) -> Result<()> {
    let cases = Case::value_variants();
    if !cfg!(feature = "bench-slow-path") {
        report.skip("the fast path off", "that needs a build with `--features bench-slow-path`");
    }
    let mut rigs = cases.iter().map(|&case| Rig::new(case)).collect::<Result<Vec<_>>>()?;
    let mut rates = Vec::new();
    for direction in DIRECTIONS {
        let rate = |rig: &mut Rig| Ok(1e3 / effort.time(|| rig.run(direction, PACKETS))?);
        rates.push(effort.in_turns(&mut rigs, rate)?);
    }
    let mut timed = section("Sockets in groups, 128-byte packets on a memory port", "Mpps", &rates);
    timed.note("Each filter is `meter`, in both directions. Timing cannot resolve 1%.");
    report.add(&timed)?;

    match instructions::count(cases, effort)? {
        Err(why) => report.skip("the instruction counts", why),
        Ok(counts) => {
            let mut counted = section("The same under callgrind", "instructions a packet", &counts);
            let extra = |column: &Vec<Samples>| {
                100.0
                    * (column[Case::Thousand as usize].over(&column[Case::Nowhere as usize]) - 1.0)
            };
            let worst = counts.iter().map(extra).fold(f64::MIN, f64::max);
            let what = "Percent added by filters in 1,000 other groups, at worst";
            counted.check(what, worst, Target::AtMost(1.0));
            report.add(&counted)?;
        }
    }
    Ok(())
}

fn section(title: &str, unit: &'static str, columns: &[Vec<Samples>]) -> Section {
    let mut section = Section::new(title, unit, &COLUMNS);
    for (index, case) in Case::value_variants().iter().enumerate() {
        let figures: Vec<_> = columns.iter().map(|column| column[index].clone()).collect();
        section.row(case.label(), &figures);
    }
    section
}
