//! Random programs give the same results on the JIT as in the interpreter, which also asserts all
//! that the analysis claims. Careful ones give those results in Linux too.
//!
//! `XDPLANE_SEEDS=0..1000000 cargo test --release -p xdplane-vm --test differential` runs more.

#[path = "differential/changes.rs"]
mod changes;
#[path = "differential/dynptrs.rs"]
mod dynptrs;
#[path = "differential/lookups.rs"]
mod lookups;
#[path = "differential/skb_helpers.rs"]
mod skb_helpers;
#[path = "differential/tail_calls.rs"]
mod tail_calls;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use xdplane_abi::map_type::{flags, update};
use xdplane_arena::{Arena, Block};
use xdplane_kernel::Loaded;
use xdplane_maps::{Definition, Map, Source};
use xdplane_object::{Function, Insn, LinkedProgram, MapSpec, Slot};
use xdplane_testkit::random_program::{MAPS, Manner, MapShape, PROGRAM_ARRAYS, RandomProgram};
use xdplane_vm::{Backend, Cpu, Environment, Frame, LoadError, Options, Prefetch, Program};

/// One of each family, to be called with whatever the registers hold.
const HELPERS: [u8; 22] =
    [1, 2, 6, 7, 12, 25, 28, 44, 51, 54, 65, 69, 88, 93, 131, 132, 163, 164, 177, 181, 189, 204];

#[derive(Debug, PartialEq)]
struct Results {
    packets: Vec<(u32, Vec<u8>)>,
    faults: Vec<(usize, String)>,
    /// For each map, its keys with the running worker's values.
    maps: Vec<BTreeMap<Vec<u8>, Vec<u8>>>,
}

fn create(arena: &Arc<Arena>, shape: MapShape, workers: u32) -> Arc<Map> {
    let definition = Definition {
        kind: shape.kind,
        key_size: shape.key_size,
        value_size: shape.value_size,
        max_entries: shape.max_entries,
        flags: if shape.read_only { flags::READ_ONLY_PROGRAM } else { 0 },
        frozen: shape.read_only,
        ..Definition::default()
    };
    let map = Map::new(arena, definition, workers).unwrap();
    if let Some(data) = shape.data {
        map.update(&[0; 4], Source::Host(data), update::ANY).unwrap();
    }
    Arc::new(map)
}

fn linked(random: &RandomProgram) -> LinkedProgram {
    let function = |range: &Range<usize>| Function {
        name: format!("f{}", range.start),
        start: range.start,
        len: range.len(),
        global: false,
        type_id: None,
    };
    LinkedProgram {
        insns: random.insns.iter().copied().map(Insn::from_bytes).collect(),
        functions: random.functions.iter().map(function).collect(),
        ..LinkedProgram::default()
    }
}

fn run(
    arena: &Arc<Arena>,
    random: &RandomProgram,
    seed: u64,
    backend: Backend,
    audit: bool,
) -> Result<Results, LoadError> {
    let (environment, options) = set_up(arena, seed, backend);
    let options = Options { fuel: random.fuel, ..options };
    let program = Program::load(linked(random), Arc::clone(&environment), options)?;
    let mut cpu = Cpu::new(&environment, environment.workers - 1).unwrap();
    Ok(run_packets(&program, &mut cpu, random, audit))
}

/// The seed also chooses among the ways to compile a program.
fn set_up(arena: &Arc<Arena>, seed: u64, backend: Backend) -> (Arc<Environment>, Options) {
    let workers = if seed.is_multiple_of(3) { 2 } else { 1 };
    let mut environment = Environment::new(Arc::clone(arena), workers);
    if seed.is_multiple_of(23) {
        environment.use_cranelift();
    }
    for shape in MAPS.into_iter().chain(PROGRAM_ARRAYS) {
        environment.add_map(Ok(create(arena, shape, workers)));
    }
    let mut options = Options { backend, ..Options::default() };
    options.inline_budget *= usize::from(!seed.is_multiple_of(5));
    if seed.is_multiple_of(2) {
        options.prefetch = Prefetch::Always;
    }
    (Arc::new(environment), options)
}

fn run_packets(program: &Program, cpu: &mut Cpu, random: &RandomProgram, audit: bool) -> Results {
    let environment = program.environment();
    let buffer = Block::new(&environment.arena, 4096 * random.packets.len() as u64).unwrap();
    let start = buffer.start();
    let frames = (0..).step_by(4096).zip(&random.packets).map(|(at, packet)| {
        let data = at + Frame::HEADROOM;
        environment.arena.write(start + data, packet);
        Frame { head: start + at, ..Frame::new(start + data, packet.len() as u32, 0) }
    });
    let mut frames: Vec<_> = frames.collect();
    if audit {
        program.audit(cpu, &mut frames)
    } else {
        program.run(cpu, &mut frames)
    }

    let bytes = |frame: &Frame| {
        (frame.data..frame.data + frame.size())
            .map(|at| environment.arena.load(at, 1) as u8)
            .collect()
    };
    let results = Results {
        packets: frames.iter().map(|frame| (frame.verdict, bytes(frame))).collect(),
        faults: cpu.faults.iter().map(|fault| (fault.frame, program.describe(fault))).collect(),
        maps: (0..MAPS.len() as u32).map(|map| entries(environment.map(map).unwrap())).collect(),
    };
    let is_untouched = results.packets.iter().map(|(_, bytes)| bytes).eq(&random.packets);
    assert!(is_untouched || program.writes_packets() || !audit);
    results
}

/// The last worker runs the program.
fn entries(map: &Map) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let entry = |key: Vec<u8>| {
        let mut copies = map.read(&key).unwrap();
        let own = copies.split_off(copies.len() - map.definition().value_size as usize);
        (key, own)
    };
    map.keys().map(entry).collect()
}

/// The first program runs. `slots` are those of each program array.
fn run_in_linux(
    programs: &[RandomProgram],
    slots: [Vec<(u32, Slot)>; 2],
) -> xdplane_kernel::Result<Results> {
    let spec = |shape: MapShape| MapSpec {
        kind: shape.kind,
        key_size: shape.key_size,
        value_size: shape.value_size,
        max_entries: shape.max_entries,
        flags: if shape.read_only { flags::READ_ONLY_PROGRAM } else { 0 },
        data: shape.data.map(Vec::from),
        read_only: shape.read_only,
        ..MapSpec::default()
    };
    let arrays = PROGRAM_ARRAYS.into_iter().zip(slots);
    let arrays = arrays.map(|(shape, slots)| MapSpec { slots, ..spec(shape) });
    let maps: Vec<_> = MAPS.map(spec).into_iter().chain(arrays).collect();
    let all: Vec<_> = programs.iter().map(linked).collect();
    let mut loaded = Loaded::from_linked(&all, &maps, Default::default())?;
    let mut batch = loaded.batch()?;
    let run = |packet: &Vec<u8>| batch.run(packet, 0).map(|run| (run.code, run.data.to_vec()));
    let packets = programs[0].packets.iter().map(run).collect::<Result<_, _>>()?;
    drop(batch);
    let entries = |index| {
        let map = loaded.map(index).unwrap();
        let slot = if map.is_per_cpu() { loaded.cpu_slot() } else { 0 };
        let own = |(key, all): (_, Vec<u8>)| (key, map.copies(&all).nth(slot).unwrap().to_vec());
        map.entries().unwrap().into_iter().map(own).collect()
    };
    Ok(Results { packets, faults: Vec::new(), maps: (0..MAPS.len()).map(entries).collect() })
}

/// The interpreter's results, then the JIT's. A panic names the seed.
fn run_both(
    arena: &Arc<Arena>,
    random: &RandomProgram,
    seed: u64,
    audit: bool,
) -> [Result<Results, LoadError>; 2] {
    let both = || {
        [
            run(arena, random, seed, Backend::Interpreter, audit),
            run(arena, random, seed, Backend::Jit, false),
        ]
    };
    std::panic::catch_unwind(AssertUnwindSafe(both)).unwrap_or_else(|_| panic!("seed {seed}"))
}

/// Returns the share of runs that faulted.
fn compare(manner: Manner) -> f64 {
    let arena = Arena::new().unwrap();
    let (mut runs, mut faults) = (0, 0);
    for seed in xdplane_testkit::seeds(0..400) {
        let random = RandomProgram::new(seed, manner);
        let [reference, jit] = run_both(&arena, &random, seed, true).map(Result::unwrap);
        assert_eq!(jit, reference, "seed {seed}");
        runs += reference.packets.len();
        faults += reference.faults.len();
    }
    println!("{manner:?}: {faults} of {runs} runs faulted");
    faults as f64 / runs as f64
}

#[test]
fn careful_programs_agree_and_never_fault() {
    assert_eq!(compare(Manner::Verifiable), 0.0);
}

#[test]
fn reckless_programs_agree_on_results_and_faults() {
    let faulted = compare(Manner::Reckless);
    assert!(
        (0.03..0.6).contains(&faulted),
        "{faulted} of runs faulted: the test has lost its reach"
    );
}

/// Damage can turn addresses into results, so the results may differ. But nothing may crash.
#[test]
fn damaged_programs_are_refused_or_contained() {
    const CALL: u8 = 0x85;
    let (arena, mut loaded) = (Arena::new().unwrap(), 0);
    for seed in xdplane_testkit::seeds(0..400) {
        let (mut random, mut rng) =
            (RandomProgram::new(seed, Manner::Reckless), fastrand::Rng::with_seed(!seed));
        for _ in 0..rng.u8(1..6) {
            let at = rng.usize(..random.insns.len());
            let insn = &mut random.insns[at];
            match rng.u8(..8) {
                0 => insn[rng.usize(..8)] = rng.u8(..),
                1 => insn[rng.usize(..8)] ^= 1 << rng.u8(..8),
                2 | 3 => *insn = [CALL, 0, 0, 0, rng.choice(HELPERS).unwrap(), 0, 0, 0],
                4 | 5 => insn[1] = insn[1] & 0xf0 | rng.u8(..10),
                _ => insn[1] = insn[1] & 0x0f | rng.u8(..11) << 4,
            }
        }
        let [reference, jit] = run_both(&arena, &random, seed, false)
            .map(|run| run.map(drop).map_err(|error| error.to_string()));
        assert_eq!(jit, reference, "seed {seed}");
        loaded += usize::from(jit.is_ok());
    }
    assert!(
        3 * loaded > xdplane_testkit::seeds(0..400).count(),
        "only {loaded} programs got as far as running"
    );
}

#[test]
fn careful_programs_agree_with_linux() {
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&error.to_string()).unwrap_or(());
    }
    let (arena, seeds) = (Arena::new().unwrap(), xdplane_testkit::seeds(0..200));
    let mut refusals = Vec::new();
    for seed in seeds.clone() {
        let random = RandomProgram::new(seed, Manner::Verifiable);
        match run_in_linux(std::slice::from_ref(&random), Default::default()) {
            Err(error) => refusals.push(format!("seed {seed}: {error}")),
            Ok(linux) => {
                for ours in run_both(&arena, &random, seed, false) {
                    assert_eq!(ours.unwrap(), linux, "seed {seed}");
                }
            }
        }
    }
    let all = seeds.count();
    println!("{}\nLinux accepted {} of {all}", refusals.join("\n"), all - refusals.len());
    assert!(refusals.len() * 10 <= all, "the test has lost its reach");
}
