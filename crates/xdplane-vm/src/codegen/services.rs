//! What generated code calls for a helper or a [`Service`]. Each function defers to the code that
//! the interpreter uses.

#![allow(unsafe_code)]

use xdplane_abi::map_type::Operation;

use super::session::{PackedSite, Session};
use crate::ir::Service;
use crate::isa::{AccessKind, Op};
use crate::pointer;
use crate::runtime::unwritten::{Sink, Unwritten};
use crate::runtime::{FaultKind, Frame, check_atomic, helpers};

/// The words that [`call_helper`] reads.
pub(super) const HELPER_ARGUMENTS: usize = 5;

/// Returns zero once it has recorded a fault.
///
/// # Safety
/// Where the service takes several arguments, the last parameter is the address of those words.
pub(super) type Function =
    unsafe extern "C" fn(&mut Session<'_>, &mut Frame, PackedSite, u64) -> u64;

pub(super) fn function(service: Service) -> Function {
    match service {
        Service::Resolve => resolve,
        Service::AccessTruncated => access_truncated,
        Service::CheckProvenance => check_provenance,
        Service::ReportUnwritten => report_unwritten,
        Service::FindTarget => find_target,
        Service::CleanUp => clean_up,
    }
}

/// Reads word by word, since a wider load would wait for the stores that have just been made.
///
/// # Safety
/// `address` is that of at least `COUNT` initialised words.
#[inline]
unsafe fn words<const COUNT: usize>(address: u64) -> [u64; COUNT] {
    let start = std::ptr::with_exposed_provenance::<u64>(address as usize);
    // SAFETY: the caller's promise.
    std::array::from_fn(|index| unsafe { start.add(index).read_volatile() })
}

/// Runs a helper, and leaves its result in place of the first of its five arguments.
pub(super) unsafe extern "C" fn call_helper(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    args: u64,
) -> u64 {
    session.serve(frame, site, |machine, op| {
        if let Op::Helper(helper) = op {
            // SAFETY: it is a `Function`.
            let result = helpers::call(helper, machine, unsafe { words(args) })?;
            // SAFETY: those words are the caller's scratch space, which nothing else is using.
            unsafe { std::ptr::with_exposed_provenance_mut::<u64>(args as usize).write(result) };
        }
        Ok(1)
    })
}

extern "C" fn resolve(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    pointer: u64,
) -> u64 {
    session.serve(frame, site, |machine, op| match op.memory() {
        Some((at, kind)) => {
            let addr = machine.resolve(pointer, at.size, kind)?.into();
            if op.is_ordered() { check_atomic(pointer, at.size).map(|()| addr) } else { Ok(addr) }
        }
        None => Err(FaultKind::forged(AccessKind::Read, 0)),
    })
}

extern "C" fn access_truncated(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    addr: u64,
) -> u64 {
    session.serve(frame, site, |machine, op| {
        op.memory().inspect(|(at, _)| machine.access_packet(addr as u32, at.size));
        Ok(1)
    })
}

unsafe extern "C" fn check_provenance(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    args: u64,
) -> u64 {
    // SAFETY: it is a `Function`.
    let [pointer, base, epoch, is_map] = unsafe { words(args) };
    session.serve(frame, site, |machine, op| {
        machine.check_provenance(op, is_map != 0, [pointer, base, epoch]).map(|()| 1)
    })
}

unsafe extern "C" fn report_unwritten(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    args: u64,
) -> u64 {
    // SAFETY: it is a `Function`, and its second argument counts those that follow.
    let word = |index: u64| unsafe { words::<1>(args + 8 * index)[0] };
    let sink = Sink::FAULTING.into_iter().find(|&sink| sink as u64 == word(0));
    let unwritten = sink.and_then(|sink| Unwritten::find(sink, (2..2 + word(1)).map(word)));
    session.serve(frame, site, |_, _| unwritten.map_or(Ok(0), |it| Err(FaultKind::unwritten(it))))
}

unsafe extern "C" fn find_target(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: PackedSite,
    args: u64,
) -> u64 {
    // SAFETY: it is a `Function`.
    let ([context, array, index], targets) = (unsafe { words(args) }, session.targets);
    session.serve(frame, site, |machine, _| {
        machine.context(context)?;
        machine.map(array, Operation::TailCall)?;
        let target = || targets?.get(&(pointer::map_index(array)?, index as u32));
        Ok(target().map_or(Service::NO_TARGET, |&address| address as u64))
    })
}

extern "C" fn clean_up(session: &mut Session<'_>, frame: &mut Frame, _: PackedSite, _: u64) -> u64 {
    session.clean_up(frame);
    1
}
