//! Runs captures and specs while collecting coverage.

use std::path::Path;

use anyhow::{Error, Result};
use xdplane::EngineBuilder;
use xdplane::cover::Coverage;
use xdplane::replay::{Input, Replay};
use xdplane::spec::Spec;

use crate::args::{CoverArgs, Files};
use crate::format::numbers::counted;
use crate::load::program::Program;
use crate::process::{console, signals};

/// What has been run, and what came of it.
#[derive(Default)]
pub struct Runs {
    pub coverage: Coverage,
    /// The packets from captures and from the generator.
    pub packets: u64,
    pub faults: u64,
    /// Packets whose results depended on something that a replay lacks.
    pub unknown: u64,
    pub tests: u64,
    pub failed_tests: u64,
    /// Errors that occurred after counting began, and so do not prevent a report.
    pub errors: Vec<Error>,
}

impl Runs {
    pub fn replay(
        &mut self,
        args: &CoverArgs,
        programs: &[Program],
        files: &Files,
        input: Input,
    ) -> Result<()> {
        let mut engine = args.engine.load_on(args.engine.backend(), programs, files)?;
        if self.packets == 0 {
            console::notes(&engine.notes());
        }
        self.coverage.watch(&mut engine)?;
        let replay = args.count.into_iter().fold(Replay::new(input), Replay::limit);
        let report =
            replay.on_progress(|_| signals::flow()).run(&mut engine).unwrap_or_else(|cut| {
                let (report, error) = cut.into_parts();
                self.errors.push(error.into());
                report
            });
        for site in report.fault_sites() {
            console::say(format_args!("fault: packet {}: {}", site.packet(), site.fault()));
        }
        for cause in report.unknown_causes() {
            let why = console::escape(&cause.unknown.to_string());
            console::say(format_args!("unknown: packet {}: {why}", cause.packet));
        }
        console::notes(engine.egress_note().as_slice());
        self.unknown += report.unknown();
        self.packets += report.packets() - report.skipped();
        self.faults += report.faults();
        self.coverage.collect(&mut engine);
        Ok(())
    }

    /// Runs a spec as `xdplane test` would, on `programs` if there are any.
    pub fn test(&mut self, args: &CoverArgs, programs: &[Program], path: &Path) -> Result<()> {
        let (spec, backend) = (Spec::open(path)?, args.engine.backend());
        let given = programs.iter().map(|it| it.builder()).reduce(EngineBuilder::then);
        let builder = given.map_or_else(|| spec.builder(), Ok)?.backend(backend);
        let builder = args.engine.chain.with_hooks(builder)?;
        for test in
            spec.tests().iter().filter(|test| test.runs_on(backend) && !signals::wants_stop())
        {
            let mut engine = test.engine(builder.clone())?;
            self.coverage.watch(&mut engine)?;
            let failures = test.run(&mut engine)?;
            self.coverage.collect(&mut engine);
            for failure in &failures {
                console::say(format_args!("failed: {}: {failure}", test.name()));
            }
            self.tests += 1;
            self.failed_tests += u64::from(!failures.is_empty());
        }
        Ok(())
    }

    /// `1,000 packets, 3 tests, 1 failed test`
    pub fn summary(&self) -> String {
        let counts = [
            (self.packets, "packet"),
            (self.faults, "fault"),
            (self.unknown, "unknown result"),
            (self.tests, "test"),
            (self.failed_tests, "failed test"),
        ];
        let parts: Vec<_> = counts
            .iter()
            .filter(|part| part.0 > 0)
            .map(|&(count, noun)| counted(count, noun))
            .collect();
        if parts.is_empty() { "Nothing ran".into() } else { parts.join(", ") }
    }
}
