//! The upper bound on speed: a built-in's C, compiled for this processor. `native.c` has the maps.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use xdplane::unstable::bench::{PacketLoop, PacketSet};
use xdplane::{Backend, Engine};
use xdplane_maps::Inline;
use xdplane_vm::Frame;

use super::library;
use super::peer::LoadedPeer;
use super::workloads::Workload;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/xdplane/programs");
const LONGEST_VALUE: usize = 64;

type Run = unsafe extern "C" fn(base: *mut u8, frames: *mut Frame, count: usize);
type Insert = unsafe extern "C" fn(key: *const u8, value: *const u8) -> i64;
type Read = unsafe extern "C" fn(key: *const u8, value: *mut u8) -> usize;

struct Native {
    library: &'static libloading::Library,
    run: Run,
    base: *mut u8,
    packet_set: PacketSet,
    /// The library may hold the addresses of its map.
    _engine: Engine,
}

pub fn load(workload: &Workload, on_our_table: bool) -> Result<Box<dyn LoadedPeer>> {
    let program = workload.builtin.context("the object comes without its source")?;
    // The engine runs nothing. It provides the arena for the packets, and describes or holds the
    // map.
    let engine = workload.engine(Backend::Interpreter)?;
    let (_, arena, maps) = xdplane::unstable::bench::parts(&engine).context("a map is missing")?;
    let declared: Vec<_> =
        maps.iter().filter(|map| !map.definition().name.starts_with('.')).collect();
    ensure!(declared.len() <= 1, "only one array or hash map has a native version");
    let mut flags = vec![
        "-march=native".into(),
        format!("-I{PROGRAMS}"),
        format!("-DPROGRAM=\"{program}.c\""),
        format!("-DENTRY={}", engine.program()),
        format!("-DFRAME_SIZE={}", size_of::<Frame>()),
        format!("-DFRAME_DATA={}", offset_of!(Frame, data)),
        format!("-DFRAME_END={}", offset_of!(Frame, end)),
        format!("-DFRAME_VERDICT={}", offset_of!(Frame, verdict)),
    ];
    if on_our_table {
        let map = declared.first().and_then(|map| map.inline());
        let Some(Inline::Hash(table, slab)) = map else { bail!("it has no hash map") };
        ensure!(table.keys_are_beside_values, "its keys are not beside its values");
        workload.fill(&engine)?;
        let seeds = table.seeds.0.as_flattened().iter().map(|seed| format!("{seed}ul,"));
        let by_link = arena.base().addr() + slab.start as usize - slab.stride as usize;
        flags.extend([
            format!("-DSEEDS={}", seeds.collect::<String>()),
            format!("-DMASKS={}", table.masks),
            format!("-DBUCKETS={}", table.buckets),
            format!("-DNODES={}", table.nodes),
            format!("-DVALUES={by_link}"),
            format!("-DSTRIDE={}ul", slab.stride),
        ]);
    }
    for map in declared.iter().map(|map| map.definition()) {
        flags.extend([format!("-DMAP={}", map.name), format!("-DENTRIES={}", map.max_entries)]);
    }
    let library = library::compile("native.c", flags)?;
    for (_, entries) in workload.contents.iter().filter(|_| !on_our_table) {
        // SAFETY: that is its type.
        let insert = unsafe { library.get::<Insert>("native_insert")? };
        for (key, value) in entries {
            // SAFETY: they have the map's sizes, or the engine would have refused them before.
            ensure!(unsafe { insert(key.as_ptr(), value.as_ptr()) } == 0, "its table is full");
        }
    }
    // SAFETY: that is its type.
    let run = unsafe { *library.get("native_run")? };
    let packet_set = PacketSet::new(&engine, &workload.packets, workload.layout)?;
    Ok(Box::new(Native { library, run, base: arena.base(), packet_set, _engine: engine }))
}

impl Native {
    fn batch(&self) -> impl Fn(usize, &mut [Frame]) + use<> {
        let (run, base) = (self.run, self.base);
        // SAFETY: the frames lie in the arena, which the packet_set keeps, and the program stays in them.
        move |_, frames| unsafe { run(base, frames.as_mut_ptr(), frames.len()) }
    }
}

impl PacketLoop for Native {
    fn run(&mut self, packets: Range<usize>) -> xdplane::Result<Duration> {
        Ok(self.packet_set.run(packets, self.batch()))
    }

    fn run_harness(&mut self, packets: Range<usize>) -> xdplane::Result<Option<Duration>> {
        Ok(self.packet_set.run_harness(packets))
    }

    fn results(&mut self, packets: Range<usize>) -> xdplane::Result<Vec<(u32, Vec<u8>)>> {
        Ok(self.packet_set.results(packets, self.batch()))
    }
}

impl LoadedPeer for Native {
    fn values(&self, _: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        // SAFETY: that is its type.
        let read = unsafe { self.library.get::<Read>("native_read")? };
        let value = |key: &Vec<u8>| {
            let mut value = [0; LONGEST_VALUE];
            // SAFETY: the key is one of the map's, and a value shares a cache line with its key.
            let len = unsafe { read(key.as_ptr(), value.as_mut_ptr()) };
            (len > 0).then(|| value[..len].to_vec())
        };
        Ok(keys.iter().map(value).collect())
    }
}
