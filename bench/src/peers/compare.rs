//! Times one workload on xdplane and on each peer that gives the same results.

use anyhow::{Context, Result};
use xdplane::Backend;
use xdplane::unstable::bench::{PacketCursor, Samples, Sampling, timed};

use super::peer::{self, Expected, LoadedPeer, Peer};
use super::row::Row;
use super::workloads::{Workload, WorkloadSpec};
use super::{Arguments, unchecked};

pub fn measure(spec: &WorkloadSpec, arguments: &Arguments) -> Result<Row> {
    let mut row = Row::new(spec.name, spec.group);
    let workload = match spec.make() {
        Ok(workload) => workload,
        Err(why) => return Ok(row.without(Peer::Xdplane, &why)),
    };
    let packets = workload.packets.len();
    let mut ours = peer::engine_loop(&workload, Backend::Jit)?;
    let expected =
        Expected::of(&mut ours, &workload, if arguments.quick { 1 << 14 } else { packets })?;
    let mut contenders: Vec<(Peer, Box<dyn LoadedPeer>, PacketCursor)> =
        vec![(Peer::Xdplane, Box::new(ours), PacketCursor::new(packets))];
    for peer in arguments.others() {
        match peer.load(&workload) {
            Ok(mut loaded) => {
                expected
                    .check(&mut *loaded)
                    .with_context(|| format!("{peer} differs from xdplane"))?;
                contenders.push((peer, loaded, PacketCursor::new(packets)));
            }
            Err(why) => row = row.without(peer, &why),
        }
    }
    let sampling = arguments.sampling();
    // A large workload takes longer to warm the caches again.
    let duration = sampling.duration * if packets > 100_000 { 6 } else { 1 };
    let times = sampling.interleave(&mut contenders, |(_, loaded, cursor)| {
        Ok(cursor.sample(&mut **loaded, duration)?)
    })?;
    if contenders.iter().any(|(peer, ..)| *peer == Peer::Llvm) {
        let times = compile_times(&workload, arguments.slow_sampling())?;
        row = row.with_compile_times([Peer::Xdplane, Peer::Llvm], times);
    }
    Ok(row.with(contenders.iter().map(|(peer, ..)| peer), times))
}

/// In ms: all of xdplane's load of a parsed object, and only LLVM's passes and code generation.
fn compile_times(workload: &Workload, sampling: Sampling) -> Result<Vec<Samples>> {
    let module = unchecked::llvm_module(workload)?;
    sampling.interleave(&mut [Peer::Xdplane, Peer::Llvm], |peer| {
        let time = match peer {
            Peer::Llvm => unchecked::llvm_compile_time(&module)?,
            _ => {
                let (engine, time) = timed(|| workload.engine(Backend::Jit));
                engine.map(|_| time)?
            }
        };
        Ok(time.as_secs_f64() * 1e3)
    })
}
