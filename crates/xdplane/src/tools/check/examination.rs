//! Gathers the answers of xdplane's verifier, the kernel and the engine into a report.

use std::collections::BTreeSet;

use xdplane_abi::program_type::LoadType;
use xdplane_kernel::{Loaded, Options};
use xdplane_object::{Object, ProgramKind};
use xdplane_verifier::Verdict;

use super::oldest::Releases;
use super::release::{self, Judgement, Release};
use super::{Answer, Diagnostic, Linux, Report, contents, libbpf, load_errors, search, unwritten};
use crate::engine::Runtime;
use crate::{Engine, Error, Result};

pub(super) struct Examination<'a> {
    object: &'a Object,
    release: Release,
    releases: Releases<'a>,
    asks_kernel: bool,
    /// The maps that the running kernel has created.
    created: BTreeSet<usize>,
    report: Report,
}

/// What stops Linux from loading a program.
struct Obstacle {
    diagnostic: Diagnostic,
    /// The instruction, if it is an access that some packet may be too short for.
    packet_access: Option<usize>,
}

impl<'a> Examination<'a> {
    pub(super) fn new(
        object: &'a Object,
        chosen: Option<Linux>,
        keeps_version: bool,
        may_ask_kernel: bool,
    ) -> Self {
        let linux = chosen.unwrap_or_else(release::default);
        let mut report = contents::describe(object, linux);
        let may_ask_kernel = may_ask_kernel && chosen.is_none();
        if may_ask_kernel {
            report.kernel_error = xdplane_kernel::probe().err().map(Error::from_kernel);
        }
        if chosen.is_none() && release::running().is_none() {
            report.notes.push(format!(
                "xdplane has no rules for the running kernel, so those of Linux {linux} apply"
            ));
        }
        Self {
            object,
            release: Release::new(object, linux, keeps_version),
            releases: Releases::new(object, keeps_version),
            asks_kernel: may_ask_kernel && report.kernel_error.is_none(),
            created: BTreeSet::new(),
            report,
        }
    }

    pub(super) fn has_run(&self, index: usize) -> bool {
        self.report.programs[index].engine != Answer::NotAsked
    }

    /// Examines each program that the engine has loaded. This spoils its maps.
    pub(super) fn add_engine(&mut self, engine: &mut Engine) -> Result<()> {
        let mut notes = engine.notes();
        notes.retain(|note| !self.report.notes.contains(note));
        self.report.notes.extend(notes);
        let Runtime::Vm(loader) = &engine.runtime else { return Ok(()) };
        let (mut accesses, mut suspects, mut examined) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (index, program) in loader.programs() {
            if self.has_run(index) {
                continue;
            }
            self.report.programs[index].engine = Answer::Yes;
            let (id, obstacle) = (program.id(), self.verify(index).0);
            let access = obstacle.as_ref().and_then(|obstacle| obstacle.packet_access);
            let sites = access.into_iter().flat_map(|insn| program.pcs_of(insn));
            let sites: Vec<_> = sites.map(|pc| (id, pc)).collect();
            // Until Linux accepts a program, other findings may only follow from its mistake.
            let uses = if obstacle.is_none() { program.unwritten_mistakes() } else { Vec::new() };
            accesses.extend(&sites);
            suspects.extend(uses.iter().map(|it| (id, it.pc)));
            examined.push((index, id, obstacle, sites, uses));
        }
        let mut witnesses = search::search(engine, accesses, search::BRIEF)?;
        witnesses.append(&mut search::search(engine, suspects, search::THOROUGH)?);
        for (index, id, obstacle, sites, uses) in examined {
            let packet = sites.iter().find_map(|site| witnesses.get(site)).cloned();
            self.report.add(obstacle.map(|it| Diagnostic { packet, ..it.diagnostic }));
            let name = &self.object.programs[index].name;
            self.report.add(unwritten::confirmed(name, id, uses, &witnesses));
        }
        Ok(())
    }

    /// Examines a program that the engine cannot load, and those that it can tail-call.
    pub(super) fn add_unsupported(&mut self, index: usize, reasons: Vec<Diagnostic>) {
        self.report.programs[index].engine = Answer::No;
        let (obstacle, mut waiting) = self.verify(index);
        let is_refused =
            self.is_refused(index) || !self.release.object_refusals(&self.created).is_empty();
        // The engine's reason is then most likely the same mistake.
        let (same, own) = if is_refused { (reasons, Vec::new()) } else { (Vec::new(), reasons) };
        self.report.add(obstacle.map(|it| load_errors::with_advice(it.diagnostic, same)));
        self.report.add(own);
        while let Some(target) = waiting.pop() {
            if self.report.programs[target].verifier == Answer::NotAsked {
                let (obstacle, targets) = self.verify(target);
                self.report.add(obstacle.map(|it| it.diagnostic));
                waiting.extend(targets);
            }
        }
    }

    /// Examines the types of program that the engine never runs.
    pub(super) fn add_other_types(&mut self) {
        for (index, spec) in self.object.programs.iter().enumerate() {
            if spec.kind == ProgramKind::Other {
                let obstacle = self.verify(index).0;
                self.report.add(obstacle.map(|it| it.diagnostic));
            }
        }
    }

    pub(super) fn finish(mut self) -> Report {
        let refusals = self.release.object_refusals(&self.created);
        if !refusals.is_empty() {
            // The kernel gives a bare error number for a map.
            self.report.diagnostics.retain(|it| it.code != "kernel" || it.verifier_log.is_some());
        }
        let Report { programs, diagnostics, notes, oldest_linux, .. } = &mut self.report;
        diagnostics.splice(..0, refusals);
        diagnostics.sort_by_key(|diagnostic| diagnostic.level);
        notes.extend(libbpf::notes(self.object));
        let checked = programs.iter().filter(|program| program.verifier != Answer::NotAsked);
        let needs: Option<Vec<_>> = checked.map(|program| program.oldest_linux).collect();
        *oldest_linux = needs
            .and_then(|needs| needs.into_iter().max())
            .filter(|_| libbpf::missing_options(self.object).next().is_none())
            .and_then(|least| self.releases.oldest_for_maps(least));
        self.report
    }

    fn is_refused(&self, index: usize) -> bool {
        let program = &self.report.programs[index];
        matches!(
            (program.kernel, program.verifier),
            (Answer::No, _) | (Answer::NotAsked, Answer::No)
        )
    }

    /// Puts a program to our verifier, and to the kernel, whose answer counts. It also returns the
    /// programs that static initialisers let this one tail-call.
    fn verify(&mut self, index: usize) -> (Option<Obstacle>, Vec<usize>) {
        let Judgement { answer, outcome, diagnostic, targets } = self.release.judge(index);
        let program = &mut self.report.programs[index];
        program.verifier = answer;
        program.verified_instructions = outcome.as_ref().map(|it| it.verified_insns);
        program.stack_bytes =
            outcome.as_ref().filter(|_| answer == Answer::Yes).map(|it| it.stack_depth);
        let linux = self.release.linux;
        // Each other release would take as long to reach the limit.
        let is_too_complex =
            linux.insn_limit().is_some_and(|it| program.verified_instructions >= Some(it));
        if !is_too_complex {
            program.oldest_linux = self.releases.oldest_for_program(index, linux, answer);
        }
        let ours = diagnostic.map(|mut diagnostic| {
            let later = program.oldest_linux.map(|it| format!("Linux {it} and later accept it"));
            diagnostic.notes.extend(later);
            diagnostic
        });
        let diagnostic = match self.ask_kernel(index) {
            None => ours,
            Some(Ok(())) => None,
            Some(Err(error)) => {
                Some(load_errors::of_kernel(error, &self.object.programs[index].name, ours))
            }
        };
        let packet_access = match outcome.map(|outcome| outcome.verdict) {
            Some(Verdict::Refused(finding)) => finding.packet_bytes.and(Some(finding.at.insn)),
            _ => None,
        };
        let obstacle = |diagnostic: Diagnostic| {
            let packet_access = packet_access.filter(|_| diagnostic.code != "kernel");
            Obstacle { diagnostic, packet_access }
        };
        (diagnostic.map(obstacle), targets)
    }

    /// A program that needs an attach target, or whose type this kernel lacks, is not put to it.
    fn ask_kernel(&mut self, index: usize) -> Option<xdplane_kernel::Result<()>> {
        let spec = self.asks_kernel.then(|| &self.object.programs[index])?;
        let other_type = match spec.kind {
            ProgramKind::Other => Some(
                LoadType::of_unsupported(&spec.section)
                    .filter(|&it| xdplane_kernel::probe_type(it))?,
            ),
            _ => None,
        };
        let loaded = Loaded::new(self.object, index, Options { other_type, ..Options::default() });
        self.report.programs[index].kernel = if loaded.is_ok() { Answer::Yes } else { Answer::No };
        Some(loaded.map(|loaded| {
            self.created.extend((0..self.object.maps.len()).filter(|&map| loaded.map(map).is_ok()));
        }))
    }
}
