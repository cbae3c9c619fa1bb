//! Compiling a test's C, and running it everywhere that it can run.

pub mod kernel;
pub mod linux;
pub mod traffic;

use xdplane::{Backend, Engine, EngineBuilder, Error, Object, Outcome};

pub const BACKENDS: [Backend; 2] = [Backend::Jit, Backend::Interpreter];

/// Compiles `source` as `test.c`, after `prelude.h`.
pub fn compile(source: &str) -> Option<Vec<u8>> {
    compile_with(source, &[])
}

pub fn compile_with(source: &str, flags: &[&str]) -> Option<Vec<u8>> {
    let prelude = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/common/prelude.h");
    xdplane_testkit::compile(source, &[&["-mcpu=v3", "-include", prelude], flags].concat())
}

pub fn builder(object: &[u8]) -> EngineBuilder {
    Engine::builder(&Object::from_bytes(object).unwrap())
}

pub fn builtin(name: &str) -> EngineBuilder {
    Engine::builder(&Object::builtin(name).unwrap())
}

/// An engine for each backend.
pub fn engines(builder: &EngineBuilder) -> [Engine; 2] {
    BACKENDS.map(|backend| builder.clone().backend(backend).build().unwrap())
}

/// The error with which both backends refuse to load.
pub fn refusal(builder: &EngineBuilder) -> Error {
    let [jit, interpreted] = BACKENDS.map(|backend| builder.clone().backend(backend).build().err());
    assert_eq!(jit, interpreted);
    jit.expect("the program is refused")
}

/// The outcomes on which both backends agree, faults included.
pub fn run_on_both(builder: &EngineBuilder, packets: &[impl AsRef<[u8]>]) -> Vec<Outcome> {
    let [jit, interpreted] = engines(builder).map(|mut engine| engine.run_batch(packets).unwrap());
    assert_eq!([jit.len(), interpreted.len()], [packets.len(); 2]);
    for (index, (jit, interpreted)) in jit.iter().zip(&interpreted).enumerate() {
        assert_eq!(jit, interpreted, "packet {index}: the JIT, then the interpreter");
    }
    jit
}

/// The outcomes on which both backends and, where it can be asked, Linux agree.
pub fn run_everywhere(object: &[u8], packets: &[impl AsRef<[u8]>]) -> Vec<Outcome> {
    let outcomes = run_on_both(&builder(object), packets);
    assert_linux_agrees(object, packets, &outcomes);
    outcomes
}

pub fn assert_linux_agrees(object: &[u8], packets: &[impl AsRef<[u8]>], outcomes: &[Outcome]) {
    assert_eq!(outcomes.iter().find_map(Outcome::fault), None);
    let Some(kernel) = xdplane_testkit::oracle(object, packets) else { return };
    for (index, (ours, linux)) in outcomes.iter().zip(kernel).enumerate() {
        let (ours, linux) = ((ours.verdict().name(), ours.data()), (&*linux.verdict, &*linux.data));
        assert_eq!(ours, linux, "packet {index}: the engine, then Linux");
    }
}

/// A packet of at least 64 bytes that starts with these numbers.
pub fn packet(numbers: &[u64]) -> Vec<u8> {
    let mut bytes: Vec<_> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    bytes.resize(bytes.len().max(64), 0);
    bytes
}

/// Bytes as an array of `__u64`.
pub fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// The same `__u64` of each packet.
pub fn column(outcomes: &[Outcome], index: usize) -> Vec<u64> {
    outcomes.iter().map(|outcome| words(outcome.data())[index]).collect()
}

/// The number of the line that is marked `// here`.
pub fn marked_line(source: &str) -> u32 {
    source.lines().position(|line| line.ends_with("// here")).expect("a marked line") as u32 + 1
}

#[track_caller]
pub fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
