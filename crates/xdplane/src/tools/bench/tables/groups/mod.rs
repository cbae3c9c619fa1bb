//! What cgroup_skb programs cost a socket, in other groups and in its own.

pub mod callgrind;
mod case;

use anyhow::Result;

use self::case::{CASES, DIRECTIONS, Fixture};
use crate::tools::bench::{Report, Samples, Section, Target};

pub fn measure(report: &mut Report) -> Result<()> {
    if !cfg!(feature = "bench-slow-path") {
        report.skip("the fast path off", "that needs a build with the feature `bench-slow-path`");
    }
    let mut fixtures = CASES.iter().map(Fixture::new).collect::<Result<Vec<_>>>()?;
    let (sampling, mut rates) = (report.sampling, Vec::new());
    for direction in DIRECTIONS {
        let rate = |fixture: &mut Fixture| Ok(1e3 / sampling.time(|| fixture.run(direction))?);
        rates.push(sampling.interleave(&mut fixtures, rate)?);
    }
    let mut timed = section("Sockets in groups, 128-byte packets on a memory port", "Mpps", &rates);
    timed.note("Each program is `meter`, in both directions. Timing cannot resolve 1%.");
    report.add(&timed)?;

    if sampling.is_quick() || !callgrind::is_installed() {
        let why = if sampling.is_quick() {
            "they are too slow for a quick run"
        } else {
            "they need valgrind"
        };
        report.skip("the instruction counts", why);
        return Ok(());
    }
    let counts = callgrind::count_all()?;
    let mut counted = section("The same under callgrind", "instructions a packet", &counts);
    let added = counts.iter().map(|column| 100.0 * (column[2].over(&column[0]) - 1.0));
    let what = format!("Percent added by programs {}, at worst", CASES[2].label);
    counted.check(what, added.fold(f64::MIN, f64::max), Target::AtMost(1.0));
    let own = counts.iter().filter_map(|column| column.last()).map(Samples::median);
    let what = "Instructions with programs in the socket's own group, at worst";
    counted.check(what, own.fold(0.0, f64::max), Target::AtMost(400.0));
    report.add(&counted)
}

fn section(title: &str, unit: &'static str, columns: &[Vec<Samples>]) -> Section {
    let mut section = Section::new(title, unit, &["cgroup_skb programs", "send", "receive"]);
    for (index, case) in CASES.iter().enumerate() {
        section.row(case.label, columns.iter().map(|column| &column[index]));
    }
    section
}
