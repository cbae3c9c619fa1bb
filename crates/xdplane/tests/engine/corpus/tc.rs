//! The tc and XDP programs of Linux 6.12's selftests.

use std::path::PathBuf;

use xdplane::diff::Answer;
use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, Hook, Object, Routes};

use crate::common::{BACKENDS, kernel, traffic};

struct Program {
    path: PathBuf,
    name: String,
    section: String,
    /// The reference kernel lacks a helper that it needs.
    may_be_refused: bool,
}

impl Program {
    fn is_xdp(&self) -> bool {
        self.section == "xdp"
    }

    fn is_in(&self, objects: &[&str]) -> bool {
        objects.iter().any(|object| self.path.ends_with(object))
    }

    fn builder(&self) -> EngineBuilder {
        Engine::builder(&Object::open(&self.path).unwrap()).program(&self.name)
    }

    /// With each `classifier_N` in the slot N, as the object's own loader has it.
    fn engine(&self, builder: EngineBuilder) -> xdplane::Result<Engine> {
        let (mut engine, object) = (builder.build()?, Object::open(&self.path)?);
        for (name, _) in object.tc_programs() {
            if let Some(slot) = name.strip_prefix("classifier_") {
                // One of them is for the loader to put into a slot that is in use.
                _ = engine.insert_program("jmp_table", slot.parse().unwrap(), name);
            }
        }
        Ok(engine)
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.path.file_name().unwrap().display(), self.name)
    }
}

/// It reads the kernel's own `struct sk_buff`.
const READS_THE_KERNEL: &str = "decap_sanity.o";

#[test]
fn a_program_that_reads_the_kernel_is_refused_by_name() {
    let Some(path) = xdplane_testkit::corpus_6_12(READS_THE_KERNEL) else { return };
    let builder = Engine::builder(&Object::open(path).unwrap()).program("decap_sanity");
    crate::common::assert_says(builder.build().unwrap_err(), &["bpf_cast_to_kern_ctx"]);
}

/// Those of the index, and those in the free-form sections of two more objects.
fn programs() -> Option<Vec<Program>> {
    let folder = xdplane_testkit::corpus_6_12("")?;
    let index =
        std::fs::read_to_string(xdplane_testkit::shared("corpus/programs-6.12.tsv")?).unwrap();
    let rows = index.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>());
    let listed = rows.map(|row| Program {
        path: folder.join(row[0]),
        name: row[1].into(),
        section: row[3].into(),
        may_be_refused: row[4] == "refuses",
    });
    let mut programs: Vec<_> = listed.filter(|it| !it.is_in(&[READS_THE_KERNEL])).collect();
    for path in ["test_tc_tunnel.o", "test_tc_edt.o"].map(|name| folder.join(name)) {
        programs.extend(Object::open(&path).unwrap().tc_programs().map(|(name, _)| Program {
            path: path.clone(),
            name: name.into(),
            section: String::new(),
            may_be_refused: false,
        }));
    }
    Some(programs)
}

/// A sample of the public captures that any kernel can test-run, and TCP for the ports that the
/// tunnels and the shaper look for.
pub fn packets() -> Option<Vec<Vec<u8>>> {
    let mut packets: Vec<_> =
        traffic::captured_up_to(traffic::LINEAR)?.into_iter().step_by(13).collect();
    packets.retain(|frame| frame.len() >= xdplane_kernel::shortest_skb(frame));
    for (mut frame, port) in
        traffic::generated(120, 120).into_iter().zip([8000_u16, 9000, 9000].into_iter().cycle())
    {
        if let Some(flow) = super::filled::flow(&frame) {
            let at = if flow.is_v6 { 56 } else { 36 };
            frame[at..at + 2].copy_from_slice(&port.to_be_bytes());
        }
        packets.push(frame);
    }
    Some(packets)
}

#[test]
fn every_program_loads_and_runs_without_a_fault() {
    let (Some(programs), Some(packets)) = (programs(), packets()) else { return };
    assert!(programs.len() >= 123, "{}", programs.len());
    let routes = Routes::from_text("1: eth0:\ndefault dev eth0\n::/0 dev eth0").unwrap();
    let mut failures = Vec::new();
    for (program, hook) in
        programs.iter().zip([Hook::TcIngress, Hook::TcEgress].into_iter().cycle())
    {
        let builder = program.builder().routes(&routes).no_sockets();
        let builder = builder.hook(&program.name, if program.is_xdp() { Hook::Xdp } else { hook });
        match BACKENDS.map(|backend| program.engine(builder.clone().backend(backend))) {
            [Ok(jit), Ok(interpreter)] => {
                let comparison = kernel::compare(&mut [jit, interpreter], &packets);
                if !comparison.differences().is_empty() || comparison.faults() > 0 {
                    failures.push(format!("{program}: {comparison:?}"));
                }
            }
            [Err(error), _] | [_, Err(error)] => failures.push(format!("{program}: {error}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Compares some of the programs with the kernel, and returns how many it accepts.
fn compare_with_linux(is_chosen: fn(&Program) -> bool) -> Option<usize> {
    let (programs, packets, ()) = (programs()?, packets()?, kernel::available()?);
    let (mut accepted, mut failures) = (0, Vec::new());
    for program in programs.into_iter().filter(is_chosen) {
        let sides =
            [Backend::Jit, Backend::Kernel].map(|it| program.engine(program.builder().backend(it)));
        let comparison = match sides {
            [Ok(jit), Ok(linux)] => kernel::compare(&mut [jit, linux], &packets),
            [Ok(_), Err(error)] if program.may_be_refused && error.kind() == ErrorKind::Refused => {
                continue;
            }
            [Err(error), _] | [_, Err(error)] => {
                failures.push(format!("{program}: {error}"));
                continue;
            }
        };
        accepted += 1;
        match comparison.answer() {
            Answer::Same if comparison.faults() == 0 => {}
            Answer::Inconclusive if program.is_in(DEPEND_ON_THE_HOST) => {
                println!("{program}: {:?}", comparison.reasons());
            }
            _ => failures.push(format!("{program}: {comparison:?}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Some(accepted)
}

/// They read its routes, its sockets or the order of its hash maps.
const DEPEND_ON_THE_HOST: &[&str] =
    &["fib_lookup.o", "test_tc_neigh_fib.o", "for_each_hash_map_elem.o"];

#[test]
fn every_program_that_linux_test_runs_does_the_same_there() {
    compare_with_linux(|program| !program.may_be_refused).inspect(|&count| assert!(count >= 119));
}

/// A stock Linux 6.12 accepts these, so a guest runs this test too.
#[test]
fn what_the_reference_kernel_refuses_does_the_same_where_it_loads() {
    let Some(accepted) = compare_with_linux(|program| program.may_be_refused) else { return };
    println!("this kernel accepts {accepted} of them");
    assert!(
        accepted >= 3
            || xdplane_testkit::linux_is_at_least(6, 13)
            || !xdplane_testkit::linux_is_at_least(6, 12)
    );
}

/// `diff` has our loader on both sides; libbpf shares no code with it. The engine is a live host
/// here, which a test run matches only for frames without a VLAN tag.
#[test]
fn codes_and_bytes_are_those_under_libbpf() {
    let (Some(programs), Some(mut packets)) = (programs(), packets()) else { return };
    packets.retain(|frame| !matches!(frame[12..14], [0x81, 0x00] | [0x88, 0xa8]));
    // Debian 12's libbpf knows no other sections.
    let is_known = |program: &&Program| matches!(&*program.section, "xdp" | "tc" | "?tc");
    let (mut compared, mut failures) = (0, Vec::new());
    for program in programs.iter().filter(is_known).filter(|program| !program.may_be_refused) {
        if program.is_in(DEPEND_ON_THE_HOST) {
            continue;
        }
        let object = std::fs::read(&program.path).unwrap();
        let Some(linux) = xdplane_testkit::oracle_for(&object, &program.name, &packets) else {
            return;
        };
        let outcomes = program.builder().build().unwrap().run_batch(&packets).unwrap();
        let differing = outcomes.iter().zip(&linux).position(|(ours, linux)| {
            let result = ours.code().map_or(ours.verdict().name().into(), |code| code.to_string());
            (&result, ours.data()) != (&linux.verdict, &linux.data)
        });
        failures.extend(
            differing.map(|at| format!("{program}: {:?}, but {:?}", outcomes[at], linux[at])),
        );
        compared += 1;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{compared} programs did the same on {} packets", packets.len());
    assert!(compared >= 86);
}
