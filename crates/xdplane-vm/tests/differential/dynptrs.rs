//! Random calls on dynptrs give the same results with both code generators, in the interpreter and
//! in Linux.

use std::sync::Arc;

use xdplane_arena::{Arena, Block};
use xdplane_maps::{Definition, Map};
use xdplane_object::{MapSpec, Object};
use xdplane_testkit::random_dynptrs::{self, Manner};
use xdplane_vm::{Backend, Cpu, Environment, Frame, Options, Program};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Audit,
    Jit,
    Cranelift,
}

/// A packet's bytes, its fault and its records.
type Outcome = (Vec<u8>, Option<String>, Vec<Vec<u8>>);

fn run(object: &[u8], packets: &[Vec<u8>], way: Way) -> Vec<Outcome> {
    let (object, arena) = (Object::parse(object).unwrap(), Arena::new().unwrap());
    let mut environment = Environment::new(Arc::clone(&arena), 1);
    if way == Way::Cranelift {
        environment.use_cranelift();
    }
    for &MapSpec { kind, key_size, value_size, max_entries, .. } in &object.maps {
        let definition =
            Definition { kind, key_size, value_size, max_entries, ..Default::default() };
        environment.add_map(Ok(Arc::new(Map::new(&arena, definition, 1).unwrap())));
    }
    let backend = if way == Way::Audit { Backend::Interpreter } else { Backend::Jit };
    let options = Options { backend, ..Options::default() };
    let program = Program::load(object.link(0).unwrap(), Arc::new(environment), options).unwrap();
    let (mut cpu, buffer) =
        (Cpu::new(program.environment(), 0).unwrap(), Block::new(&arena, 1 << 16).unwrap());
    let run = |packet: &Vec<u8>| {
        let (head, data) = (buffer.start(), buffer.start() + Frame::HEADROOM);
        arena.zero(head, Frame::HEADROOM);
        arena.write(data, packet);
        let mut frames =
            [Frame { head, ..Frame::new(data, packet.len() as u32, 0) }.split_at(Frame::LINEAR)];
        match way {
            Way::Audit => program.audit(&mut cpu, &mut frames),
            _ => program.run(&mut cpu, &mut frames),
        }
        let mut bytes = vec![0; frames[0].size() as usize];
        arena.read(frames[0].data, &mut bytes);
        let fault = cpu.faults.first().map(|fault| program.describe(fault));
        (bytes, fault, cpu.events.iter().map(|event| event.bytes.to_vec()).collect())
    };
    packets.iter().map(run).collect()
}

/// Names the first byte that differs. Each eight at the start are the result of one step.
#[track_caller]
fn assert_same_bytes(ours: &[u8], other: &[u8], context: &str) {
    let first = ours.iter().zip(other).position(|(one, other)| one != other);
    let word =
        |bytes: &[u8]| first.map(|at| bytes[at & !7..].iter().take(8).copied().collect::<Vec<_>>());
    assert_eq!((ours.len(), word(ours)), (other.len(), word(other)), "byte {first:?}, {context}");
}

/// Returns how many packets faulted, and how many there were.
fn compare(manner: Manner) -> Option<(usize, usize)> {
    let (mut faults, mut runs) = (0, 0);
    // Linux's test run gives fragments, and so copies, even to a program that does not accept them.
    let whole = if manner == Manner::Verifiable { 3000 } else { usize::MAX };
    for seed in xdplane_testkit::seeds(0..10) {
        let (section, longest) =
            if seed % 3 == 0 { ("xdp", whole) } else { ("xdp.frags", usize::MAX) };
        let source = random_dynptrs::source(seed, section, manner);
        let (object, packets) = (
            xdplane_testkit::compile(&source, &["-mcpu=v3"])?,
            random_dynptrs::packets(seed, longest),
        );
        let reference = run(&object, &packets, Way::Audit);
        let context = |index, other: &str| {
            format!("packet {index} of seed {seed}, against {other}:\n{source}")
        };
        for way in [Way::Jit, Way::Cranelift] {
            for (index, (ours, other)) in
                reference.iter().zip(run(&object, &packets, way)).enumerate()
            {
                let context = context(index, &format!("{way:?}"));
                assert_eq!(ours.1, other.1, "{context}");
                assert_same_bytes(&ours.0, &other.0, &context);
                assert_eq!(ours.2, other.2, "{context}");
            }
        }
        // Older kernels lack some of the calls, or copy overlapping bytes in another order.
        if manner == Manner::Verifiable && xdplane_testkit::linux_is_at_least(7, 3) {
            let linux = xdplane_testkit::oracle(&object, &packets).unwrap_or_default();
            for (index, (ours, linux)) in reference.iter().zip(linux).enumerate() {
                assert_same_bytes(&ours.0, &linux.data, &context(index, "Linux"));
            }
        }
        faults += reference.iter().filter(|outcome| outcome.1.is_some()).count();
        runs += reference.len();
    }
    Some((faults, runs))
}

#[test]
fn careful_calls_agree_with_linux_and_never_fault() {
    assert!(compare(Manner::Verifiable).is_none_or(|(faults, _)| faults == 0));
}

#[test]
fn reckless_calls_agree_on_results_and_faults() {
    let Some((faults, runs)) = compare(Manner::Reckless) else { return };
    assert!(
        faults > 0 && faults < runs * 3 / 4,
        "{faults} of {runs} runs faulted: the test has lost its reach"
    );
}
