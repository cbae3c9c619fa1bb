//! What generated code calls. Each function defers to the code that the interpreter uses.

#![allow(unsafe_code)]

use xdplane_abi::map_type::Operation;

use super::Hints;
use crate::body::Body;
use crate::dispatch::Generation;
use crate::helpers::Args;
use crate::isa::{Op, Pc, Touch};
use crate::limits::STACK_SIZE;
use crate::machine::{FaultKind, Machine, pointer};
use crate::{Cpu, Environment, Frame};

/// One batch's run.
pub(super) struct Session<'a> {
    pub body: &'a Body,
    pub environment: &'a Environment,
    pub generation: Option<&'a Generation>,
    pub cpu: &'a mut Cpu,
    /// The batch loop's arguments, for the targets of tail calls.
    pub arena: *mut u8,
    pub worker: u64,
    pub stack: u64,
    /// The id of `body`.
    pub program: u64,
    /// Where a scout writes. Null for any other code.
    pub hints: *mut Hints,
    /// The address of the batch.
    pub first: usize,
    /// Where an inline check failed, and of what pointer.
    pub failed_site: Site,
    pub failed_pointer: u64,
}

/// An instruction, in one register. From the lowest bits up: its depth of call, the stack frames
/// beneath its program, one more than the program's id if a tail call led there, and its `Pc`.
/// The frames start at the bit that makes them a number of bytes.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct Site(pub u64);

impl Site {
    /// In place of a site: the fault has been recorded.
    pub(super) const RECORDED: Self = Self(u64::MAX);
    /// How many programs of an environment can be targets.
    pub(super) const PROGRAMS: u32 = (1 << (Self::PC - Self::PROGRAM)) - 1;
    const PROGRAM: u32 = 19;
    const PC: u32 = 39;

    pub(super) fn new(pc: Pc, depth: usize) -> Self {
        Self((pc as u64) << Self::PC | depth as u64)
    }

    pub(super) fn in_target(self, program: u32) -> Self {
        Self(self.0 | u64::from(program + 1) << Self::PROGRAM)
    }

    pub(super) fn pc(self) -> Pc {
        (self.0 >> Self::PC) as Pc
    }

    fn target(self) -> Option<u32> {
        ((self.0 >> Self::PROGRAM) as u32 & Self::PROGRAMS).checked_sub(1)
    }

    /// The frames beneath the program, and its depth of call.
    fn frames(self) -> (u32, usize) {
        let low = self.0 as u32 % (1 << Self::PROGRAM);
        (low / STACK_SIZE, (low % STACK_SIZE) as usize)
    }
}

/// Returns zero once it has recorded a fault. The last argument depends on the function.
pub(super) type Service = unsafe extern "C" fn(&mut Session<'_>, &mut Frame, Site, u64) -> u64;

impl<'a> Session<'a> {
    #[inline]
    pub(super) fn new(
        body: &'a Body,
        environment: &'a Environment,
        generation: Option<&'a Generation>,
        cpu: &'a mut Cpu,
        frames: &[Frame],
    ) -> Self {
        Self {
            body,
            environment,
            generation,
            arena: environment.arena.base(),
            worker: cpu.index().into(),
            stack: cpu.stack_frame(0).into(),
            cpu,
            program: body.id().into(),
            hints: std::ptr::null_mut(),
            first: frames.as_ptr().addr(),
            failed_site: Site(0),
            failed_pointer: 0,
        }
    }

    /// Records why an inline check of a pointer, or of the fuel, failed.
    #[cold]
    pub(super) fn fail(&mut self, frame: &mut Frame) {
        frame.verdict = 0;
        if self.failed_site.0 != Site::RECORDED.0 {
            self.record_failure(frame);
        }
        if self.body.survey.settles_itself && !self.cpu.has_cut_packets() {
            settle(self, frame, Site(0), 0);
        }
    }

    fn record_failure(&mut self, frame: &mut Frame) {
        let (fuel, pointer) = (self.body_at(self.failed_site).fuel, self.failed_pointer);
        self.serve(frame, self.failed_site, |machine, op| {
            let (place, touch) = op.memory().ok_or(FaultKind::out_of_fuel(fuel))?;
            Err(machine.invalid(pointer, place.size, touch))
        });
    }

    #[inline]
    fn index_of(&self, frame: &Frame) -> usize {
        (std::ptr::from_ref(frame).addr() - self.first) / size_of::<Frame>()
    }

    #[inline]
    fn body_at(&self, site: Site) -> &'a Body {
        site.target().and_then(|id| self.environment.program(id)).map_or(self.body, |body| body)
    }

    #[inline]
    pub(super) fn serve(
        &mut self,
        frame: &mut Frame,
        site: Site,
        work: impl FnOnce(&mut Machine<'_>, Op) -> Result<u64, FaultKind>,
    ) -> u64 {
        let index = self.index_of(frame);
        let (body, (beneath, depth)) = (self.body_at(site), site.frames());
        let origin = body.origin(site.pc());
        self.cpu.frames_beneath = beneath;
        let mut machine =
            Machine { environment: self.environment, cpu: self.cpu, frame, depth, origin };
        work(&mut machine, body.code.ops[site.pc()]).unwrap_or_else(|kind| {
            self.cpu.record(origin.fault(index, kind));
            0
        })
    }
}

/// The full check of an access through `pointer`. Returns the arena address.
pub(super) extern "C" fn resolve(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    pointer: u64,
) -> u64 {
    session.serve(frame, site, |machine, op| match op.memory() {
        Some((place, touch)) => machine.resolve(pointer, place.size, touch).map(u64::from),
        None => Err(FaultKind::forged(Touch::Read, 0)),
    })
}

/// Notes an access through `pointer` that may touch unsaved bytes. Its own check follows.
pub(super) extern "C" fn touch(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    pointer: u64,
) -> u64 {
    session.serve(frame, site, |machine, op| {
        let _ = op.memory().map(|(place, touch)| machine.resolve(pointer, place.size, touch));
        Ok(1)
    })
}

/// Decides on a pointer that is far from its base, or stale.
///
/// # Safety
/// `args` is the address of four words: the pointer, its base, the epoch, and whether it is a map.
pub(super) unsafe extern "C" fn check_provenance(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    args: u64,
) -> u64 {
    // SAFETY: the caller's promise.
    let [pointer, base, epoch, is_map] =
        unsafe { *std::ptr::with_exposed_provenance::<[u64; 4]>(args as usize) };
    session.serve(frame, site, |machine, op| {
        machine.check_provenance(op, is_map != 0, [pointer, base, epoch]).map(|()| 1)
    })
}

/// Ends a packet that has its verdict, after a helper that lingers.
pub(super) extern "C" fn settle(
    session: &mut Session<'_>,
    frame: &mut Frame,
    _: Site,
    _: u64,
) -> u64 {
    let index = session.index_of(frame);
    session.cpu.settle(index, frame);
    1
}

/// Runs a helper, and leaves its result in place of the first argument.
///
/// # Safety
/// `args` is the address of an initialised [`Args`] that nothing else is using.
pub(super) unsafe extern "C" fn helper(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    args: u64,
) -> u64 {
    // SAFETY: the caller's promise.
    let args = unsafe { &mut *std::ptr::with_exposed_provenance_mut::<Args>(args as usize) };
    session.serve(frame, site, |machine, op| {
        if let Op::Helper(helper) = op {
            // SAFETY: each is a reference. Word by word, since wider loads would wait for the stores.
            let words = args.each_ref().map(|word| unsafe { std::ptr::read_volatile(word) });
            args[0] = (helper.run)(machine, words)?;
        }
        Ok(1)
    })
}

/// What [`find_target`] returns where there is no program.
pub(super) const EMPTY: u64 = 1;

/// Checks the arguments of a tail call, and returns its target's host address.
///
/// # Safety
/// As [`helper`].
pub(super) unsafe extern "C" fn find_target(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    args: u64,
) -> u64 {
    // SAFETY: the caller's promise.
    let args = unsafe { *std::ptr::with_exposed_provenance::<Args>(args as usize) };
    let ([context, array, index, ..], generation) = (args, session.generation);
    session.serve(frame, site, |machine, _| {
        machine.context(context)?;
        machine.map(array, Operation::TailCall)?;
        let target = || generation?.target(pointer::map_index(array)?, index as u32);
        Ok(target().map_or(EMPTY, |address| address as u64))
    })
}
