//! Third-party programs on public captures. docs/reference/corpus.md lists the exceptions.

mod filled;
mod tc;
mod tc_filled;
mod watched;

use std::path::PathBuf;

use xdplane::diff::Answer;
use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, Object, Routes};
use xdplane_abi::MapType;

use crate::common::{BACKENDS, kernel, traffic};

struct Program {
    path: PathBuf,
    name: String,
    helpers: String,
    /// Linux runs it only from a devmap or a cpumap.
    follows_redirect: bool,
}

impl Program {
    fn builder(&self) -> EngineBuilder {
        let builder = Engine::builder(&Object::open(&self.path).unwrap()).program(&self.name);
        // Without the count of CPUs that its loader sets, it indexes past any size.
        match self.path.ends_with("xdp_redirect_cpu.bpf.o") {
            true => builder.map_size("cpus_available", 64),
            false => builder,
        }
    }
}

fn programs() -> Option<Vec<Program>> {
    let (folder, index) =
        (xdplane_testkit::corpus("")?, xdplane_testkit::shared("corpus/programs.tsv")?);
    let index = std::fs::read_to_string(index).unwrap();
    let rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let programs = rows.filter(|row| row[2] == "xdp").map(|row| Program {
        path: folder.join(row[0]),
        name: row[1].into(),
        helpers: row[5].into(),
        follows_redirect: row[7].contains("devmap_cpumap_prog"),
    });
    Some(programs.collect())
}

#[test]
fn every_program_loads_and_runs_without_a_fault() {
    let (Some(programs), Some(packets)) = (programs(), traffic::captured()) else { return };
    assert_eq!(programs.len(), 88);
    let routes = Routes::from_text("1: eth0:\ndefault dev eth0\n::/0 dev eth0").unwrap();
    for program in programs {
        let builder = program.builder().routes(&routes).no_sockets();
        let mut engines = BACKENDS.map(|backend| builder.clone().backend(backend).build().unwrap());
        let comparison = kernel::compare(&mut engines, &packets);
        let found = (comparison.answer(), comparison.first_fault());
        assert_eq!(found, (Answer::Same, None), "{} in {:?}", program.name, program.path);
    }
}

#[test]
fn every_program_that_linux_test_runs_does_the_same_there() {
    let (Some(programs), Some(packets)) = (programs(), traffic::captured_up_to(traffic::TEST_RUN))
    else {
        return;
    };
    let Some(()) = kernel::available() else { return };
    let (mut same, mut failures) = (0, Vec::new());
    for program in programs {
        if program.follows_redirect {
            let refusal = program.builder().backend(Backend::Kernel).build().unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Unsupported, "{refusal}");
            continue;
        }
        let comparison = kernel::compare(&mut kernel::pair(&program.builder()), &packets);
        assert_eq!(comparison.packets(), packets.len() as u64);
        match comparison.answer() {
            Answer::Same => same += 1,
            // A host that forwards, or listens on a captured port, gives its own answers.
            Answer::Inconclusive
                if ["fib_lookup", "skc_lookup"]
                    .iter()
                    .any(|name| program.helpers.contains(name)) =>
            {
                println!("{}: {:?}", program.name, comparison.reasons());
            }
            _ => failures.push(format!("{} in {:?}: {comparison:?}", program.name, program.path)),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{same} programs did the same on {} packets", packets.len());
    assert!(same >= 70);
}

/// `diff` has our loader on both sides; libbpf shares no code with it.
#[test]
fn verdicts_and_bytes_are_those_under_libbpf() {
    const VARIABLE: [&str; 4] = ["ktime", "prandom", "fib_lookup", "skc_lookup"];
    let (Some(programs), Some(packets)) = (programs(), traffic::captured_up_to(traffic::LINEAR))
    else {
        return;
    };
    let packets: Vec<_> = packets.into_iter().step_by(11).collect();
    let mut compared = 0;
    for program in programs.iter().filter(|program| !program.follows_redirect) {
        // The last would write to the machine's trace buffer, as no perf event is open there.
        if VARIABLE.iter().chain(&["trace_printk"]).any(|name| program.helpers.contains(name)) {
            continue;
        }
        let object = std::fs::read(&program.path).unwrap();
        // libbpf leaves a size that the source omits to the program's own loader.
        let maps = xdplane_object::Object::parse(&object).unwrap().maps;
        if maps.iter().any(|map| map.max_entries == 0 && map.kind != MapType::PERF_EVENT_ARRAY) {
            continue;
        }
        let mut engine = program.builder().build().unwrap();
        let Some(linux) = xdplane_testkit::oracle_for(&object, &program.name, &packets) else {
            return;
        };
        for (ours, linux) in engine.run_batch(&packets).unwrap().iter().zip(linux) {
            let (ours, linux) =
                ((ours.verdict().name(), ours.data()), (&*linux.verdict, &*linux.data));
            assert_eq!(ours, linux, "{} in {:?}", program.name, program.path);
        }
        compared += 1;
    }
    println!("{compared} programs did the same on {} packets", packets.len());
    assert!(compared >= 50);
}
