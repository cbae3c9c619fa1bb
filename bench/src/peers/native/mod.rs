//! The yardstick for speed: a workload's own C, compiled for this processor with no checks.
//!
//! `batch.c` includes the program, and the headers beside it have the maps and the helpers.

#![allow(unsafe_code)]

mod our_table;

use std::mem::offset_of;
use std::ops::Range;
use std::slice;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;
use xdplane::unstable::bench::{PacketLoop, PacketSet};
use xdplane::{Backend, Engine};
use xdplane_abi::MapType;
use xdplane_abi::map_type::Operation;
use xdplane_maps::Definition;
use xdplane_vm::Frame;

use super::peer::LoadedPeer;
use super::workloads::Workload;
use super::{clang, library};

/// Even a small hash table has this many slots, so that few misses meet a used one.
const FEWEST_SLOTS: usize = 256;
/// `MAX_PREFIXES` of `prefixes.h`.
const MAX_PREFIXES: u32 = 16;

type Run = unsafe extern "C" fn(base: *mut u8, frames: *mut Frame, count: usize);
type Insert = unsafe extern "C" fn(key: *const u8, value: *const u8) -> i64;
type Find = unsafe extern "C" fn(key: *const u8) -> *const u8;

struct Native {
    library: &'static Library,
    run: Run,
    base: *mut u8,
    packet_set: PacketSet,
    events: Vec<Vec<u8>>,
    /// It runs nothing. It provides the arena for the packets, and describes or holds the maps.
    engine: Engine,
}

pub fn load(workload: &Workload, on_our_table: bool) -> Result<Box<dyn LoadedPeer>> {
    let source = workload.source.as_ref().map_err(|why| anyhow!("{why}"))?;
    let is_flows = workload.builtin == Some("flows");
    ensure!(!on_our_table || is_flows, "only `flows` has a version on xdplane's table");
    let engine = workload.engine(Backend::Interpreter)?;
    let (_, arena, maps) = xdplane::unstable::bench::parts(&engine).context("a map is missing")?;
    let has_variable = |map: &Definition| !map.name.starts_with('.');
    let declared = Vec::from_iter(maps.iter().filter(|map| {
        has_variable(map.definition()) && !map.definition().kind.allows(Operation::Ring)
    }));
    let list = declared.iter().map(|map| describe(map.definition(), workload));
    let mut flags = program_flags(workload);
    flags.extend([
        format!("-DPROGRAM=\"{}\"", source.display()),
        format!("-DENTRY={}", engine.program()),
        format!("-DMAPS={}", list.collect::<Result<String>>()?),
    ]);
    if on_our_table {
        workload.fill(&engine)?;
        flags.extend(our_table::flags(declared[0], arena.base().addr())?);
    }
    let name = format!("{}.{}", workload.name, if on_our_table { "native-ours" } else { "native" });
    let library = library::compile(&name, &library::source("native/batch.c"), flags)?;
    if !on_our_table {
        fill(library, workload)?;
    }
    // SAFETY: that is its type.
    let run = unsafe { *library.get("native_run")? };
    let packet_set = PacketSet::new(&engine, &workload.packets, workload.layout)?;
    let (base, events) = (arena.base(), Vec::new());
    Ok(Box::new(Native { library, run, base, packet_set, events, engine }))
}

fn program_flags(workload: &Workload) -> Vec<String> {
    let headers: &[_] = match workload.builtin {
        Some(_) => &[concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/xdplane/programs/xdp.h")],
        None => &["stddef.h", "linux/bpf.h", "bpf/bpf_helpers.h"],
    };
    let mut flags = Vec::from(["-march=native", "-fvisibility=hidden", "-w"].map(String::from));
    flags.extend(headers.iter().flat_map(|&header| ["-include".into(), header.into()]));
    flags.extend(clang::include_flags());
    flags.extend([
        format!("-DFRAME_SIZE={}", size_of::<Frame>()),
        format!("-DFRAME_DATA={}", offset_of!(Frame, data)),
        format!("-DFRAME_END={}", offset_of!(Frame, end)),
        format!("-DFRAME_VERDICT={}", offset_of!(Frame, verdict)),
    ]);
    // Valgrind cannot run AVX-512, and hides it from this process but not from clang.
    #[cfg(target_arch = "x86_64")]
    flags.extend((!is_x86_feature_detected!("avx512f")).then(|| "-mno-avx512f".into()));
    flags
}

/// One entry of `MAPS`.
fn describe(map: &Definition, workload: &Workload) -> Result<String> {
    let Definition { name, kind, key_size, value_size, max_entries, .. } = map;
    // A table is sized for the keys that it will get, since empty space would only cost it time.
    let given = workload.contents.iter().filter(|(map, _)| map == name).map(|(_, all)| all.len());
    let keys = (given.sum::<usize>() + workload.packets.len()).min(*max_entries as usize);
    let hash_slots = (4 * keys).next_power_of_two().max(FEWEST_SLOTS);
    let (kind, slots) = match *kind {
        MapType::ARRAY | MapType::PERCPU_ARRAY => ("ARRAY", *max_entries as usize),
        MapType::HASH | MapType::PERCPU_HASH => ("HASH", hash_slots),
        MapType::LRU_HASH => ("LRU", hash_slots),
        MapType::LPM_TRIE if *key_size == 8 && *max_entries <= MAX_PREFIXES => ("PREFIXES", 0),
        _ => bail!("map `{name}` has no native version"),
    };
    Ok(format!("MAP({name}, NATIVE_{kind}, {key_size}, {value_size}, {max_entries}, {slots}ul) "))
}

fn fill(library: &Library, workload: &Workload) -> Result<()> {
    for (map, entries) in &workload.contents {
        // SAFETY: that is its type.
        let insert = unsafe { library.get::<Insert>(format!("native_insert_{map}"))? };
        for (key, value) in entries {
            // SAFETY: they have the map's sizes, or the engine would have refused them before.
            ensure!(unsafe { insert(key.as_ptr(), value.as_ptr()) } == 0, "map `{map}` is full");
        }
    }
    Ok(())
}

/// The ring-buffer records of the last batch.
fn records(library: &Library) -> Vec<Vec<u8>> {
    // SAFETY: `helpers.h` defines both, and the size counts the words that are in use.
    let mut words = unsafe {
        let address = |name| *library.get::<*const u64>(name).expect("every build defines it");
        slice::from_raw_parts(address("native_records"), *address("native_records_size") as usize)
    };
    let mut records = Vec::new();
    while let Some((&size, rest)) = words.split_first() {
        let record;
        (record, words) = rest.split_at(size.div_ceil(8) as usize);
        records.push(record.iter().flat_map(|it| it.to_ne_bytes()).take(size as usize).collect());
    }
    records
}

impl Native {
    fn batch(&self) -> impl Fn(usize, &mut [Frame]) + use<> {
        let (run, base) = (self.run, self.base);
        // SAFETY: the frames lie in the arena, which the engine keeps, and the program stays in them.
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
        let batch = self.batch();
        self.events.clear();
        Ok(self.packet_set.results(packets, |first, frames| {
            batch(first, frames);
            self.events.extend(records(self.library));
        }))
    }
}

impl LoadedPeer for Native {
    fn values(&self, map: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        let size = self.engine.map(map)?.value_size();
        // SAFETY: that is its type.
        let find = unsafe { self.library.get::<Find>(format!("native_find_{map}"))? };
        // SAFETY: the key is one of the map's, and what is found is a whole value.
        let value = |key: &Vec<u8>| unsafe {
            let found = find(key.as_ptr());
            (!found.is_null()).then(|| slice::from_raw_parts(found, size).to_vec())
        };
        Ok(keys.iter().map(value).collect())
    }

    fn events(&self) -> &[Vec<u8>] {
        &self.events
    }
}
