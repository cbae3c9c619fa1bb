//! What generated code calls. Each function defers to the code that the interpreter uses.

#![allow(unsafe_code)]

use crate::body::Body;
use crate::helpers::Args;
use crate::isa::{Op, Pc, Touch};
use crate::machine::{FaultKind, Machine};
use crate::{Cpu, Environment, Frame};

/// One batch's run.
pub(super) struct Session<'a> {
    pub body: &'a Body,
    pub environment: &'a Environment,
    pub cpu: &'a mut Cpu,
    /// The address of the batch.
    pub first: usize,
    /// Where an inline check failed, and of what pointer.
    pub failed_site: Site,
    pub failed_pointer: u64,
}

/// An instruction and its depth of call, in one register.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct Site(pub u64);

impl Site {
    pub(super) fn new(pc: Pc, depth: usize) -> Self {
        Self((pc as u64) << 8 | depth as u64)
    }

    fn pc(self) -> Pc {
        (self.0 >> 8) as Pc
    }
}

/// Returns zero once it has recorded a fault. The last argument depends on the function.
pub(super) type Service = unsafe extern "C" fn(&mut Session<'_>, &mut Frame, Site, u64) -> u64;

impl Session<'_> {
    /// Records why an inline check of a pointer, or of the fuel, failed.
    #[cold]
    pub(super) fn fail(&mut self, frame: &mut Frame) {
        let (fuel, pointer) = (self.body.fuel, self.failed_pointer);
        frame.verdict = 0;
        self.serve(frame, self.failed_site, |machine, op| {
            let (place, touch) = op.memory().ok_or(FaultKind::out_of_fuel(fuel))?;
            machine.resolve(pointer, place.size, touch)?;
            Err(FaultKind::forged(touch, place.size))
        });
    }

    #[inline]
    fn serve(
        &mut self,
        frame: &mut Frame,
        site: Site,
        work: impl FnOnce(&mut Machine<'_>, Op) -> Result<u64, FaultKind>,
    ) -> u64 {
        let index = (std::ptr::from_mut(frame).addr() - self.first) / size_of::<Frame>();
        let depth = usize::from(site.0 as u8);
        let origin = self.body.origin(site.pc());
        let mut machine =
            Machine { environment: self.environment, cpu: self.cpu, frame, depth, origin };
        work(&mut machine, self.body.code.ops[site.pc()]).unwrap_or_else(|kind| {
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
            args[0] = (helper.run)(machine, *args)?;
        }
        Ok(1)
    })
}
