//! Families of random programs that make tail calls to each other, while their arrays change.

use xdplane_vm::{SlotChange, x86};

use super::*;

const FAMILY: u64 = 4;
const FIRST_ARRAY: u32 = MAPS.len() as u32;

/// The first program makes a tail call somewhere.
fn family(seed: u64, manner: Manner) -> Vec<RandomProgram> {
    let calls = |random: &RandomProgram| random.insns.contains(&[0x85, 0, 0, 0, 12, 0, 0, 0]);
    let programs = (seed << 16..).map(|seed| RandomProgram::with_tail_calls(seed, manner));
    programs.skip_while(|random| !calls(random)).take(FAMILY as usize).collect()
}

/// Programs have the ids 0 to `FAMILY - 1`, in the order that they are loaded.
fn changes(rng: &mut fastrand::Rng) -> Vec<SlotChange> {
    let change = |_| SlotChange {
        array: FIRST_ARRAY + rng.u32(..2),
        index: rng.u32(..6),
        program: (rng.u8(..4) > 0).then(|| rng.u32(..FAMILY as u32)),
    };
    (0..8).map(change).collect()
}

fn load(
    arena: &Arc<Arena>,
    family: &[RandomProgram],
    seed: u64,
    backend: Backend,
) -> (Program, Cpu) {
    let (environment, options) = set_up(arena, seed, backend);
    let options = Options { fuel: family[0].fuel, ..options };
    let routers: [x86::Router; 2] = [x86::compare_in_turn, |_, _| None];
    #[expect(unsafe_code)]
    if let Some(&router) = routers.get(seed as usize % 11 % 4) {
        // SAFETY: these are the two routers between which the engine itself chooses.
        unsafe { environment.route_by(router) }
    }
    let program = Program::load(linked(&family[0]), Arc::clone(&environment), options).unwrap();
    for target in &family[1..] {
        Program::load_target(linked(target), Arc::clone(&environment), options).unwrap();
    }
    (program, Cpu::new(&environment, environment.workers - 1).unwrap())
}

#[test]
fn the_back_ends_agree_after_every_change() {
    let (arena, mut faults_in_targets) = (Arena::new().unwrap(), 0);
    for seed in xdplane_testkit::seeds(0..50) {
        let (family, mut rng) = (family(seed, Manner::Reckless), fastrand::Rng::with_seed(seed));
        let mut sides = [Backend::Interpreter, Backend::Jit]
            .map(|backend| load(&arena, &family, seed, backend));
        for (round, member) in family.iter().enumerate().take(4) {
            let changes = changes(&mut rng);
            let [reference, jit] = [0, 1].map(|side| {
                let (program, cpu) = &mut sides[side];
                program.environment().change_slots(&changes).unwrap();
                run_packets(program, cpu, member, side == 0)
            });
            assert_eq!(jit, reference, "seed {seed}, round {round}");
            assert_eq!(sides[0].1.faults, sides[1].1.faults, "seed {seed}, round {round}");
            faults_in_targets += sides[1].1.faults.iter().filter(|fault| fault.program > 0).count();
        }
    }
    assert!(faults_in_targets > 5, "the test has lost its reach");
}

#[test]
fn careful_families_agree_with_linux() {
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&error.to_string()).unwrap_or(());
    }
    let (arena, seeds, mut accepted) = (Arena::new().unwrap(), xdplane_testkit::seeds(0..20), 0);
    for seed in seeds.clone() {
        let family = family(seed, Manner::Verifiable);
        let changes = changes(&mut fastrand::Rng::with_seed(seed));
        let slots = [FIRST_ARRAY, FIRST_ARRAY + 1].map(|array| {
            let own = changes.iter().filter(|change| change.array == array);
            let last: BTreeMap<_, _> = own.map(|change| (change.index, change.program)).collect();
            let filled = |(index, id): (_, Option<u32>)| Some((index, Slot::Program(id? as usize)));
            last.into_iter().filter_map(filled).collect()
        });
        let Ok(linux) = run_in_linux(&family, slots) else { continue };
        let (program, mut cpu) = load(&arena, &family, seed, Backend::Jit);
        program.environment().change_slots(&changes).unwrap();
        assert_eq!(run_packets(&program, &mut cpu, &family[0], false), linux, "seed {seed}");
        accepted += 1;
    }
    assert!(2 * accepted > seeds.count(), "Linux accepted only {accepted}");
}
