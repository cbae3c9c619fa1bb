//! What generated code and the runtime share while a batch runs.

use std::collections::BTreeMap;

use crate::ir::passes::note_keys::KeyBuffer;
use crate::ir::{Form, Site};
use crate::isa::{Code, Op};
use crate::limits::STACK_SIZE;
use crate::runtime::{CpuState, FaultKind, Frame, Machine, Origin, Resources};

/// Runs the frames from `first` up to `end`, of which there is at least one. Returns `end`, or stops
/// at a frame that faults and returns that.
pub(crate) type BatchLoop = unsafe extern "C" fn(
    arena: *mut u8,
    first: *mut Frame,
    end: *mut Frame,
    session: *mut Session<'_>,
    worker: u64,
    stack: u64,
) -> *mut Frame;

/// The host address of the program in each filled slot, by array and index.
pub(crate) type Targets = BTreeMap<(u32, u32), usize>;

/// Finds the programs that tail calls lead to.
pub(crate) trait Programs {
    fn code(&self, id: u32) -> Option<&Code>;
}

/// One batch's run.
pub(crate) struct Session<'a> {
    code: &'a Code,
    programs: &'a dyn Programs,
    resources: &'a Resources,
    /// The address of the batch.
    first: usize,
    pub cpu: &'a mut CpuState,
    /// For a program that makes tail calls.
    pub targets: Option<&'a Targets>,
    /// Whether the code cleans up after each packet, so that a fault must do so too.
    pub cleans_up: bool,
    /// Where the code of the prefetch pass writes. Null for any other code.
    pub keys: *mut KeyBuffer,
    /// The batch loop's arguments, which the targets of tail calls read from here.
    pub arena: *mut u8,
    pub worker: u64,
    pub stack: u64,
    /// The id of the program.
    pub(super) program: u64,
    /// Where a check failed, and its pointer or its limit on fuel.
    pub(super) failed_site: PackedSite,
    pub(super) failed_operand: u64,
}

impl<'a> Session<'a> {
    #[inline]
    pub(crate) fn new(
        (program, code): (u32, &'a Code),
        (resources, programs): (&'a Resources, &'a dyn Programs),
        cpu: &'a mut CpuState,
        frames: &[Frame],
    ) -> Self {
        Self {
            code,
            programs,
            resources,
            first: frames.as_ptr().wrapping_sub(cpu.next_packet()).addr(),
            targets: None,
            cleans_up: false,
            keys: std::ptr::null_mut(),
            arena: resources.arena.base(),
            worker: cpu.index().into(),
            stack: cpu.stack_frame(0).into(),
            cpu,
            program: program.into(),
            failed_site: PackedSite(0),
            failed_operand: 0,
        }
    }

    /// Ends the packet at which the batch loop has stopped, and records why if that is yet to do.
    #[cold]
    pub(crate) fn fail(&mut self, frame: &mut Frame) {
        let (site, operand) = (self.failed_site, self.failed_operand);
        frame.verdict = 0;
        if site.0 != PackedSite::RECORDED.0 {
            self.serve(frame, site, |machine, op| {
                let (at, kind) = op.memory().ok_or(FaultKind::out_of_fuel(operand as u32))?;
                Err(machine.invalid(operand, at.size, kind))
            });
        }
        if self.cleans_up {
            self.clean_up(frame);
        }
    }

    pub(super) fn clean_up(&mut self, frame: &mut Frame) {
        self.cpu.clean_up(self.index_of(frame), frame);
    }

    #[inline]
    fn index_of(&self, frame: &Frame) -> usize {
        (std::ptr::from_ref(frame).addr() - self.first) / size_of::<Frame>()
    }

    /// Does `work` for the instruction at `site`. If that faults, records the fault and returns zero.
    #[inline]
    pub(super) fn serve(
        &mut self,
        frame: &mut Frame,
        site: PackedSite,
        work: impl FnOnce(&mut Machine<'_>, Op) -> Result<u64, FaultKind>,
    ) -> u64 {
        let target = site.target().and_then(|id| Some((id, self.programs.code(id)?)));
        let (program, code) = target.unwrap_or((self.program as u32, self.code));
        let (origin, index) = (Origin { program, pc: site.pc() }, self.index_of(frame));
        let (beneath, depth) = site.frames();
        self.cpu.frames_beneath = beneath;
        let (resources, program_type) = (self.resources, code.program_type());
        let mut machine = Machine { resources, program_type, cpu: self.cpu, frame, depth, origin };
        work(&mut machine, code.ops[origin.pc]).unwrap_or_else(|kind| {
            self.cpu.record(origin.fault(index, kind));
            0
        })
    }
}

/// A [`Site`] in one register. From the lowest bits up it has the depth of call, the stack frames
/// beneath the program, one more than the program's id if a tail call led there, and the instruction.
/// The frames start at the bit that makes them a number of bytes.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct PackedSite(pub u64);

impl PackedSite {
    /// In place of a site: the fault has been recorded.
    pub(super) const RECORDED: Self = Self(u64::MAX);
    /// How many programs of an environment can be targets.
    pub(super) const PROGRAMS: u32 = (1 << (Self::PC - Self::PROGRAM)) - 1;
    const PROGRAM: u32 = 19;
    const PC: u32 = 39;

    /// With no frames beneath the program.
    pub(super) fn new(Site { pc, depth }: Site, form: Form) -> Self {
        let target = if let Form::Target { program } = form { u64::from(program) + 1 } else { 0 };
        Self(u64::from(pc) << Self::PC | target << Self::PROGRAM | u64::from(depth))
    }

    fn pc(self) -> usize {
        (self.0 >> Self::PC) as usize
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
