//! One program on warm, packed 64-byte frames: the cost of the runtime alone.
//!
//! To add a peer, implement [`Runtime`] and name it in [`sides`].

mod rbpf_jit;
mod setup;
mod xdplane;

use anyhow::{Result, ensure};
use xdplane_io::{Mix, Size, Traffic};
use xdplane_vm::Backend;

use self::setup::{MapContents, Setup};
use crate::Effort;
use crate::measure::{in_turns, timed};
use crate::report::{self, Target};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/xdplane/programs");
const FLOWS: u64 = 4096;

struct Workload {
    program: &'static str,
    lead_over_rbpf: Target,
}

const WORKLOADS: [Workload; 2] = [
    Workload { program: "count", lead_over_rbpf: Target::AtLeast(2.0) },
    Workload { program: "flows", lead_over_rbpf: Target::AtLeast(2.5) },
];

/// Something that runs a program, with maps and a copy of the packets to itself.
trait Runtime {
    /// Runs every packet once, and keeps the verdicts.
    fn lap(&mut self);
    fn verdicts(&self) -> Vec<u32>;
    fn setup(&self) -> &Setup;
}

struct Side {
    name: &'static str,
    runtime: Box<dyn Runtime>,
    /// It runs this many times fewer packets in a turn, so as not to take most of the time.
    slowness: u64,
}

const OUR_JIT: &str = "xdplane JIT";
const RBPF_JIT: &str = "rbpf JIT";

fn sides(workload: &Workload, traffic: &Traffic) -> Result<Vec<Side>> {
    let object = std::fs::read(format!("{PROGRAMS}/{}.o", workload.program))?;
    let setup = || Setup::new(&object, traffic);
    let ours = |backend| xdplane::load(setup()?, backend);
    let mut sides = vec![
        Side { name: OUR_JIT, runtime: ours(Backend::Jit)?, slowness: 1 },
        Side { name: "xdplane interpreter", runtime: ours(Backend::Interpreter)?, slowness: 20 },
    ];
    if rbpf_jit::IS_AVAILABLE {
        sides.insert(1, Side { name: RBPF_JIT, runtime: rbpf_jit::load(setup()?)?, slowness: 1 });
    }
    Ok(sides)
}

pub fn measure(effort: Effort) -> Result<()> {
    // Uniform packets show the runtime; a mix adds the branch misses that every side pays.
    let traffic = Traffic::builder().size(Size::Fixed(64)).flows(FLOWS);
    let udp = traffic.clone().mix("udp".parse::<Mix>()?).build()?;
    let traffics = [("UDP", udp), ("mixed traffic", traffic.build()?)];
    for workload in &WORKLOADS {
        for (name, traffic) in &traffics {
            let program = workload.program;
            report::heading(&format!("`{program}` in memory, {name}, {FLOWS} flows: ns a packet"));
            compare(workload, traffic, effort)?;
        }
    }
    println!();
    rbpf_jit::explain();
    Ok(())
}

fn compare(workload: &Workload, traffic: &Traffic, effort: Effort) -> Result<()> {
    let mut sides = sides(workload, traffic)?;
    check_agreement(&mut sides)?;
    let times = in_turns(&mut sides, effort.rounds, |side| {
        let laps = (effort.packets / side.slowness).div_ceil(traffic.period());
        // The side before has had the caches.
        side.runtime.lap();
        let ((), nanoseconds) = timed(|| (0..laps).for_each(|_| side.runtime.lap()));
        Ok(nanoseconds / (laps * traffic.period()) as f64)
    })?;

    sides.iter().zip(&times).for_each(|(side, time)| report::row(side.name, *time));
    let median = |name| Some(times[sides.iter().position(|side| side.name == name)?].median);
    if let Some((ours, theirs)) = median(OUR_JIT).zip(median(RBPF_JIT)) {
        report::judge("times as fast as rbpf", theirs / ours, workload.lead_over_rbpf);
    }
    Ok(())
}

/// Two laps: one that creates the map entries, and one like those that are timed.
fn check_agreement(sides: &mut [Side]) -> Result<()> {
    let results = |runtime: &mut dyn Runtime| -> (Vec<u32>, MapContents) {
        runtime.lap();
        runtime.lap();
        (runtime.verdicts(), runtime.setup().map_contents())
    };
    let [first, others @ ..] = sides else { return Ok(()) };
    let expected = results(&mut *first.runtime);
    ensure!(!expected.0.contains(&0), "{} aborts packets", first.name);
    for Side { name, runtime, .. } in others {
        ensure!(results(&mut **runtime) == expected, "{name} and {} disagree", first.name);
    }
    Ok(())
}
