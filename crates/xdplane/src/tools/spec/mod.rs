//! Tests of a program, written in TOML. docs/reference/specs.md defines the format.
//!
//! ```
//! use xdplane::spec::Spec;
//!
//! let text = r#"
//!     format = 2
//!     program = "block"
//!     [[test]]
//!     name = "a listed source is dropped"
//!     maps.blocked = ["10.0.0.0/8"]
//!     packet.ipv4.src = "10.1.2.3"
//!     expect.verdict = "DROP"
//! "#;
//! let spec = Spec::from_text(text)?;
//! let builder = spec.builder()?;
//! for test in spec.tests() {
//!     let mut engine = test.engine(builder.clone())?;
//!     assert_eq!(test.run(&mut engine)?, []);
//!     assert_eq!(test.verify(&engine), []);
//! }
//! # Ok::<(), xdplane::Error>(())
//! ```

mod build;
mod comparison;
mod expect;
mod frame;
mod gate;
mod headers;
mod layer;
mod node;
mod packets;
mod program;
mod results;
mod setup;
mod state;
mod step;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use expect::Checker;
use gate::Gate;
use node::Node;
use step::{Runner, Step};

use crate::engine::Captured;
use crate::tools::check::Linux;
use crate::tools::trace::{Trace, Tracer};
use crate::{Backend, Direction, Engine, EngineBuilder, Outcome, Result, text_file};

/// Every later release must run specs of this format and the earlier one.
const FORMAT: u64 = 2;
const BACKENDS: [&str; 3] = ["jit", "interp", "kernel"];

/// A file of tests.
#[derive(Debug)]
pub struct Spec {
    common: Arc<Common>,
    tests: Vec<Test>,
}

#[derive(Debug)]
struct Common {
    root: Node,
    format: u64,
    /// Where the files that it names are.
    folder: PathBuf,
}

/// One test of a [`Spec`]. Each needs an engine of its own.
#[derive(Debug)]
pub struct Test {
    common: Arc<Common>,
    name: String,
    node: Node,
    steps: Vec<Step>,
    gate: Gate,
}

/// An expectation that was not met. It displays as `FILE:LINE: what: expected X, found Y`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    line: usize,
    message: String,
}

/// What [`Test::trace`] has found.
#[derive(Debug)]
#[non_exhaustive]
pub struct TestTrace {
    /// As the test left it.
    pub engine: Engine,
    /// As from [`Test::run`].
    pub failures: Vec<Failure>,
    /// The last packet's number in the test, from 1, and its trace. `None` if no packet ran.
    pub last_packet: Option<(u64, Trace)>,
}

impl Failure {
    /// The expectation's line in the spec.
    pub fn line(&self) -> usize {
        self.line
    }
}

impl Spec {
    /// Reads a spec, and the captures that it names. Its paths start from its own folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let folder = path.parent().unwrap_or(path);
        Self::read(&path.display().to_string(), &text_file::read(path)?, folder)
    }

    /// The same from text. Its paths start from the current folder.
    pub fn from_text(text: &str) -> Result<Self> {
        Self::read("spec", text, Path::new(""))
    }

    fn read(name: &str, text: &str, folder: &Path) -> Result<Self> {
        let text: String = text_file::raw_lines(text).flat_map(|(_, line)| [line, "\n"]).collect();
        let root = node::parse(name, &text)?;
        let format = format(&root)?;
        root.only(&format!("format program test {}", setup::KEYS))?;
        check_scope(&root)?;
        let common = Arc::new(Common { root, format, folder: folder.into() });
        let mut tests: Vec<Test> = Vec::new();
        for node in common.root.get("test").map_or(&[][..], Node::items) {
            let test = Test::read(node, &common)?;
            if let Some(first) = tests.iter().find(|earlier| earlier.name == test.name) {
                return Err(node.error(format!("the test on line {} has that name", first.line())));
            }
            tests.push(test);
        }
        if tests.is_empty() {
            return Err(common.root.error("it has no tests; start each with [[test]]"));
        }
        // Linux refuses a program that can fault.
        if tests.iter().flat_map(|test| &test.steps).any(Step::expects_fault) {
            tests.iter_mut().for_each(|test| _ = test.gate.is_wanted.get_or_insert(false));
        }
        Ok(Self { common, tests })
    }

    /// Holds the program to the rules of this release, whichever the spec names.
    #[must_use]
    pub fn linux(mut self, linux: Linux) -> Self {
        self.tests.iter_mut().for_each(|test| test.gate.linux = Some(linux));
        self
    }

    /// Opens or compiles the program that the spec names, for [`Test::engine`].
    pub fn builder(&self) -> Result<EngineBuilder> {
        program::builder(&self.common.root, &self.common.folder)
    }

    /// Its tests, in order.
    pub fn tests(&self) -> &[Test] {
        &self.tests
    }
}

fn format(root: &Node) -> Result<u64> {
    let Some(node) = root.get("format") else {
        root.only(&format!("format program test {}", setup::KEYS))?;
        return Err(root.error(format!("a spec starts with `format = {FORMAT}`")));
    };
    match node.number()? {
        known @ 1..=FORMAT => Ok(known),
        0 => Err(node.error(format!("there is no format 0; write {FORMAT}"))),
        newer => Err(node.error(format!(
            "format {newer} is newer than this xdplane, which reads up to {FORMAT}; upgrade xdplane"
        ))),
    }
}

fn check_scope(scope: &Node) -> Result<()> {
    if let Some(list) = scope.get("backends").filter(|list| list.items().is_empty()) {
        return Err(list.error("`backends` is empty, so nothing would run"));
    }
    for name in scope.get("backends").map_or(&[][..], Node::items) {
        if !BACKENDS.contains(&name.string()?) {
            return Err(name.unknown("backend", &name.text(), BACKENDS.into_iter()));
        }
    }
    setup::check(scope)
}

impl Test {
    fn read(node: &Node, common: &Arc<Common>) -> Result<Self> {
        node.only(&format!("name step {} {}", setup::KEYS, step::KEYS))?;
        check_scope(node)?;
        let name = node.get("name").ok_or_else(|| node.error("a test needs a `name`"))?;
        let mut steps = vec![Step::read(node, &common.folder, true)?];
        for step in node.get("step").map_or(&[][..], Node::items) {
            step.only(&format!("{} {}", step::KEYS, step::OWN_KEYS))?;
            steps.push(Step::read(step, &common.folder, false)?);
        }
        if !steps.iter().any(Step::expects_something) {
            return Err(node.error("the test expects nothing; add `expect.verdict`, for example"));
        }
        Ok(Self {
            common: Arc::clone(common),
            name: name.string()?.into(),
            node: node.clone(),
            steps,
            gate: Gate::read([node, &common.root])?,
        })
    }

    /// What the spec calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line on which it starts.
    pub fn line(&self) -> usize {
        self.node.line
    }

    /// Whether its `backends` allow this one.
    pub fn runs_on(&self, backend: Backend) -> bool {
        let listed = self.node.get("backends").or(self.common.root.get("backends"));
        listed.is_none_or(|list| list.items().iter().any(|name| name.text() == backend.to_string()))
    }

    /// An engine with the test's globals and maps. The builder chooses program and backend.
    pub fn engine(&self, builder: EngineBuilder) -> Result<Engine> {
        let (scopes, folder) = ([&self.common.root, &self.node], &self.common.folder);
        let configure = |builder, scope: &&Node| setup::configure(scope, folder, builder);
        let built = scopes.iter().try_fold(builder.workers(1), configure)?.build();
        let mut engine = built.map_err(|error| {
            let setting =
                scopes.iter().rev().find_map(|scope| setup::blame(scope, &error.to_string()));
            error.about(setting.unwrap_or(&self.node).place())
        })?;
        scopes.iter().try_for_each(|scope| setup::describe_maps(scope, &mut engine))?;
        scopes.iter().try_for_each(|scope| setup::fill_maps(scope, folder, &mut engine))?;
        Ok(engine)
    }

    /// Runs the steps on a new engine from [`engine`](Self::engine), up to the first that fails.
    /// The test has passed if no failure comes back, from this or from [`verify`](Self::verify).
    ///
    /// # Errors
    /// If the spec does not suit the program, as when it names a map that is not there.
    pub fn run(&self, engine: &mut Engine) -> Result<Vec<Failure>> {
        self.run_with(engine, &mut run_packet)
    }

    /// A failure for each of the engine's programs that Linux would refuse, unless the spec says
    /// otherwise or expects a fault.
    pub fn verify(&self, engine: &Engine) -> Vec<Failure> {
        self.gate.failures(engine, self.common.root.get("program").unwrap_or(&self.node))
    }

    /// Runs the test, and traces its last packet. In a test that fails, that is the one which failed,
    /// or the last before the expectation that did. The builder is as for [`engine`](Self::engine).
    ///
    /// # Errors
    /// As [`run`](Self::run), and if the engine is in the kernel.
    pub fn trace(&self, builder: EngineBuilder, tracer: &Tracer<'_>) -> Result<TestTrace> {
        let mut packets = 0;
        self.run_with(&mut self.engine(builder.clone())?, &mut |engine, packet, direction| {
            packets += 1;
            run_packet(engine, packet, direction)
        })?;
        // A replay is deterministic, so a second run has the same last packet.
        let (mut engine, mut number, mut trace) = (self.engine(builder)?, 0, None);
        let failures = self.run_with(&mut engine, &mut |engine, packet, direction| {
            number += 1;
            match number == packets {
                true => {
                    Ok(trace.insert(tracer.run_saved(engine, packet, direction)?).outcome.clone())
                }
                false => run_packet(engine, packet, direction),
            }
        })?;
        Ok(TestTrace { engine, failures, last_packet: trace.map(|trace| (packets, trace)) })
    }

    fn run_with(&self, engine: &mut Engine, run: Runner<'_>) -> Result<Vec<Failure>> {
        let Common { root, format, folder, .. } = &*self.common;
        let (mut checker, mut clock) = (Checker::new([&self.node, root], *format), Duration::ZERO);
        engine.environment.connections.start_at(0);
        for step in &self.steps {
            step.run(folder, engine, &mut clock, &mut checker, run)?;
            if checker.has_failed() {
                break;
            }
        }
        Ok(checker.failures)
    }
}

fn run_packet(
    engine: &mut Engine,
    packet: Captured<'_>,
    direction: Option<Direction>,
) -> Result<Outcome> {
    engine.workers[0].run_saved(packet.bytes, packet.len, direction)
}
