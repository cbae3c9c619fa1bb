//! Inline updates and deletions leave a map exactly as its own code does, down to each entry's slot.

use std::sync::Arc;

use fastrand::Rng;
use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::opcode::{alu, jump, pseudo};
use xdplane_abi::{Errno, MapType, helper};
use xdplane_arena::{Arena, Block};
use xdplane_kernel::Loaded;
use xdplane_maps::{Definition, Map, Source};
use xdplane_object::{Function, LinkedProgram, MapSpec};
use xdplane_vm::{Backend, Cpu, Environment, Frame, Options, Prefetch, Program};

/// A packet's first byte. Those below are updates with the same flags.
const DELETE: u8 = 3;
const LOOK_UP: u8 = 4;
const LOOK_UP_PER_CPU: u8 = 5;
const NO_EXIST: u8 = 1;
/// A packet has the operation, the choice of a map and a worker, and then a key and a value.
const KEY: i16 = 8;
const VALUE: i16 = 136;
const LEN: usize = 264;
const TABLES: [MapType; 4] =
    [MapType::HASH, MapType::LRU_HASH, MapType::PERCPU_HASH, MapType::LRU_PERCPU_HASH];

/// How the program comes by its map.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Choice {
    First,
    /// The packet chooses between the first two.
    Either,
    /// The third holds the first.
    Inner,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    kind: MapType,
    sizes: (u32, u32),
    max_entries: u32,
    workers: u32,
    choice: Choice,
}

const CASE: Case = Case {
    kind: MapType::HASH,
    sizes: (16, 8),
    max_entries: 200,
    workers: 1,
    choice: Choice::First,
};

/// Leaves the map in r7.
fn choose_map(asm: &mut Assembler, choice: Choice) {
    asm.load_pseudo(7, pseudo::LOAD_MAP, 0, 0);
    if choice == Choice::Either {
        asm.load(1, 0, 6, 1);
        asm.unless(jump::JEQ, 0, Imm(0), |asm| asm.load_pseudo(7, pseudo::LOAD_MAP, 1, 0));
    } else if choice == Choice::Inner {
        asm.store(4, 10, -4, Imm(0));
        asm.load_pseudo(1, pseudo::LOAD_MAP, 2, 0);
        asm.address(2, 10, -4);
        asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        asm.unless(jump::JNE, 0, Imm(0), Assembler::exit);
        asm.mov(7, Reg(0));
    }
}

/// Does what its packet says, with the key on the stack and the value in the packet. The helper's
/// result, or the first byte of the value that it found, replaces the packet's first four bytes.
fn program(Case { kind, choice, .. }: Case) -> LinkedProgram {
    let insns = assemble(|asm| {
        let (found, done) = (asm.label(), asm.label());
        asm.load(4, 6, 1, 0);
        asm.load(4, 2, 1, 4);
        asm.address(3, 6, LEN as i16);
        asm.mov(0, Imm(0));
        asm.unless(jump::JLE, 3, Reg(2), Assembler::exit);
        choose_map(asm, choice);
        for at in (0..VALUE - KEY).step_by(8) {
            asm.load(8, 0, 6, KEY + at);
            asm.store(8, 10, at - VALUE, Reg(0));
        }
        asm.load(1, 8, 6, 0);
        asm.mov(1, Reg(7));
        asm.address(2, 10, -VALUE);
        let mut on = |operation: u8, helper, then| {
            asm.unless(jump::JNE, 8, Imm(operation.into()), |asm| {
                match operation {
                    LOOK_UP_PER_CPU => asm.load(1, 3, 6, 2),
                    _ => asm.address(3, 6, VALUE),
                }
                asm.mov(4, Imm(operation.into()));
                asm.call_helper(helper);
                asm.jump(then);
            });
        };
        (0..DELETE).for_each(|flags| on(flags, &helper::MAP_UPDATE_ELEM, done));
        on(DELETE, &helper::MAP_DELETE_ELEM, done);
        if kind.is_per_cpu() {
            on(LOOK_UP_PER_CPU, &helper::MAP_LOOKUP_PERCPU_ELEM, found);
        }
        asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        asm.bind(found);
        asm.branch(jump::JEQ, 0, Imm(0), done);
        asm.load(1, 0, 0, 0);
        asm.alu(alu::OR, 0, Imm(0x100));
        asm.bind(done);
        asm.store(4, 6, 0, Reg(0));
        asm.mov(0, Imm(2));
        asm.exit();
    });
    let main =
        Function { name: "main".into(), start: 0, len: insns.len(), global: false, type_id: None };
    LinkedProgram { insns, functions: vec![main], ..LinkedProgram::default() }
}

fn packet(rng: &mut Rng, operation: u8, key: u32) -> Vec<u8> {
    let mut packet = vec![operation, rng.u8(..2), rng.u8(..4), 0, 0, 0, 0, 0];
    packet.extend(key.to_le_bytes().into_iter().cycle().take((VALUE - KEY) as usize));
    packet.resize(LEN, rng.u8(..));
    packet
}

/// Updates and deletions take turns to prevail, so that the map fills and drains.
fn random_batch(rng: &mut Rng, case: Case, round: u32) -> Vec<Vec<u8>> {
    let operations: &[u8] =
        if round % 16 < 11 { &[0, 0, 0, 1, 1, 2, 3, 4, 5] } else { &[0, 3, 3, 3, 4] };
    let one = |_| {
        let (operation, key) = (*rng.choice(operations).unwrap(), rng.u32(..3 * case.max_entries));
        packet(rng, operation, key)
    };
    (0..case.max_entries.max(100) / 2).map(one).collect()
}

fn result(packet: &[u8]) -> i32 {
    i32::from_le_bytes(*packet.first_chunk().unwrap())
}

struct Rig(Program);

impl Rig {
    fn new(case: Case, backend: Backend) -> Self {
        let Case { kind, sizes: (key_size, value_size), max_entries, workers, .. } = case;
        let environment = Environment::new(Arena::new().unwrap(), workers);
        let table = Definition { kind, key_size, value_size, max_entries, ..Default::default() };
        let (kind, inner) = (MapType::ARRAY_OF_MAPS, Some(table.clone().into()));
        let outer = Definition { kind, key_size: 4, value_size: 4, inner, ..table.clone() };
        for definition in [table.clone(), table, outer] {
            environment
                .add_map(Ok(Map::new(&environment.arena, definition, workers).unwrap().into()));
        }
        environment.map(2).unwrap().update(&[0; 4], Source::Host(&[0; 4]), 0).unwrap();
        let options = Options { backend, prefetch: Prefetch::Always, ..Options::default() };
        Self(Program::load(program(case), Arc::new(environment), options).unwrap())
    }

    fn map(&self, index: u32) -> &Map {
        self.0.environment().map(index).unwrap()
    }

    fn run(&self, worker: u32, packets: &[Vec<u8>]) -> Vec<i32> {
        let environment = self.0.environment();
        let buffer = Block::new(&environment.arena, (LEN * packets.len()) as u64).unwrap();
        buffer.arena().write(buffer.start(), &packets.concat());
        let starts = (buffer.start()..).step_by(LEN).take(packets.len());
        let mut frames: Vec<_> = starts.map(|start| Frame::new(start, LEN as u32, 0)).collect();
        self.0.run(&mut Cpu::new(environment, worker).unwrap(), &mut frames);
        assert!(frames.iter().all(|frame| frame.verdict == 2));
        frames.iter().map(|frame| buffer.arena().load(frame.data, 4) as i32).collect()
    }

    /// The entries come in the order of their slots.
    fn state(&self, index: u32) -> (u64, u64, Vec<[Vec<u8>; 2]>) {
        let map = self.map(index);
        let entries = map.keys().map(|key| [map.read(&key).unwrap(), key]);
        (map.len(), map.evictions(), entries.collect())
    }
}

/// Returns whether the map was ever full.
fn compare(case: Case) -> bool {
    let [reference, jit] = [Backend::Interpreter, Backend::Jit].map(|it| Rig::new(case, it));
    let (mut rng, mut was_full) = (Rng::with_seed(case.max_entries.into()), false);
    for round in 0..28 {
        let (worker, batch) = (rng.u32(..case.workers), random_batch(&mut rng, case, round));
        assert_eq!(jit.run(worker, &batch), reference.run(worker, &batch), "{case:?}");
        was_full |= jit.map(0).len() == u64::from(case.max_entries);
    }
    assert_eq!([0, 1].map(|it| jit.state(it)), [0, 1].map(|it| reference.state(it)), "{case:?}");
    was_full
}

#[test]
fn tables_of_every_shape_change_as_in_the_interpreter() {
    for (kind, workers) in TABLES.into_iter().flat_map(|kind| [(kind, 1), (kind, 3)]) {
        let shapes = [((3, 1), 1), ((4, 12), 5), ((16, 8), 200), ((81, 100), 70)];
        for (sizes, max_entries) in shapes {
            let was_full = compare(Case { kind, sizes, max_entries, workers, ..CASE });
            assert!(was_full || max_entries < 70, "{kind} of {max_entries} was never full");
        }
    }
}

#[test]
fn a_table_changes_as_in_the_interpreter_while_it_doubles() {
    for (kind, workers) in [(MapType::LRU_HASH, 1), (MapType::HASH, 2)] {
        assert!(compare(Case { kind, workers, max_entries: 1100, ..CASE }));
    }
}

#[test]
fn maps_that_are_chosen_as_the_program_runs_change_as_in_the_interpreter() {
    for (kind, choice) in
        TABLES.into_iter().flat_map(|it| [(it, Choice::Either), (it, Choice::Inner)])
    {
        compare(Case { kind, choice, workers: 2, max_entries: 30, ..CASE });
    }
}

#[test]
fn changes_give_the_results_that_linux_gives() {
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&error.to_string()).unwrap_or(());
    }
    for (kind, sizes) in TABLES.into_iter().flat_map(|kind| [(kind, (4, 12)), (kind, (81, 8))]) {
        // Linux evicts other entries, and sooner, so an LRU map gets room for every key.
        let has_room = matches!(kind, MapType::LRU_HASH | MapType::LRU_PERCPU_HASH);
        let (case, (key_size, value_size)) = (Case { kind, sizes, max_entries: 20, ..CASE }, sizes);
        let max_entries = if has_room { 1 << 17 } else { case.max_entries };
        let spec = MapSpec { kind, key_size, value_size, max_entries, ..MapSpec::default() };
        let mut linux = Loaded::from_linked(&[program(case)], &[spec], Default::default()).unwrap();
        let (ours, mut linux) =
            (Rig::new(Case { max_entries, ..case }, Backend::Jit), linux.batch().unwrap());
        let mut rng = Rng::with_seed(1);
        for round in 0..32 {
            let mut batch = random_batch(&mut rng, case, round);
            batch.retain(|packet| packet[0] != LOOK_UP_PER_CPU);
            let theirs: Vec<_> =
                batch.iter().map(|it| result(linux.run(it, 0).unwrap().data)).collect();
            assert_eq!(ours.run(0, &batch), theirs, "{case:?}");
        }
    }
}

/// Two workers on their own threads add and delete the same keys. Returns how many of each succeeded.
fn race(rig: &Rig, keys: u32, operations: &[u8]) -> [u64; 2] {
    let work = |worker: u32| {
        let (mut rng, mut done) = (Rng::with_seed(worker.into()), [0; 2]);
        let one = |_| {
            let (operation, key) = (*rng.choice(operations).unwrap(), rng.u32(..keys));
            packet(&mut rng, operation, key)
        };
        let batch: Vec<_> = (0..4000).map(one).collect();
        for (packet, result) in (0..10).flat_map(|_| batch.iter().zip(rig.run(worker, &batch))) {
            done[0] += u64::from(result == 0 && packet[0] == NO_EXIST);
            done[1] += u64::from(result == 0 && packet[0] == DELETE);
        }
        done
    };
    std::thread::scope(|scope| {
        let (other, own) = (scope.spawn(|| work(1)), work(0));
        let other = other.join().unwrap();
        [own[0] + other[0], own[1] + other[1]]
    })
}

#[test]
fn two_workers_at_once_lose_no_entry_and_no_room() {
    const EXIST: u8 = 2;
    for (kind, max_entries) in
        [TABLES[0], TABLES[1]].into_iter().flat_map(|it| [(it, 7), (it, 1500)])
    {
        let rig = Rig::new(Case { kind, max_entries, workers: 2, ..CASE }, Backend::Jit);
        let operations = [NO_EXIST, NO_EXIST, NO_EXIST, EXIST, DELETE, LOOK_UP];
        let [added, deleted] = race(&rig, 2 * max_entries, &operations);
        let (len, evictions, entries) = rig.state(0);
        assert_eq!([len, entries.len() as u64], [added - deleted - evictions; 2], "{kind}");

        let mut rng = Rng::with_seed(0);
        let new = (len as u32..=max_entries).map(|key| packet(&mut rng, NO_EXIST, !key));
        let mut results = rig.run(1, &new.collect::<Vec<_>>());
        let refusal = if kind == MapType::HASH { Errno::E2BIG.negated() as i32 } else { 0 };
        assert_eq!(
            (results.pop(), rig.map(0).len()),
            (Some(refusal), max_entries.into()),
            "{kind}"
        );
        assert!(results.iter().all(|&result| result == 0), "{kind}");
        assert_eq!(rig.map(0).evictions() - evictions, u64::from(kind == MapType::LRU_HASH));
    }
}
