//! Follows the bits of the stack that a program has not written: zeros here, leftovers in Linux.
//!
//! Each register and stack byte has a *shadow*, with a bit set for each bit that is unwritten.
//! `flow` says what an instruction does to the shadow, as [`Step`]s whose [`Mask`]s fold to
//! constants wherever all paths agree. In most programs every check then folds away, and there is
//! no [`Tracking`]. In the others, `prune` keeps only the steps that a check depends on, and both
//! backends run those same steps.
//!
//! Where it cannot follow a bit it takes it for written, so a correct program never faults.

mod alu;
mod calls;
mod decision;
mod flow;
mod mask;
mod prune;
mod uses;

use std::ops::Range as Bytes;
use std::sync::Arc;

pub(crate) use mask::{Cell, Mask, Node};
pub use uses::UnwrittenUse;

use super::Analysis;
use crate::cfg::BlockId;
use crate::isa::Pc;
use crate::runtime::unwritten::Sink;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Set(Cell, Mask),
    /// Sets each of these bytes of the shadow.
    Fill(Bytes<usize>, u8),
    /// Each word must be zero.
    Check(Sink, Vec<Mask>),
}

/// What must be done as a program runs, to know which bits are unwritten where it matters.
#[derive(Debug)]
pub(crate) struct Tracking {
    /// The bytes of shadow.
    pub size: usize,
    /// For each block, its steps in order, each with the instruction that it precedes.
    pub blocks: Vec<Vec<(Pc, Step)>>,
}

impl Analysis<'_> {
    /// What finds the faults. A live engine has none: it must not drop what Linux would pass.
    pub(crate) fn tracking(&self) -> Option<&Arc<Tracking>> {
        let make = || Tracking::new(self, Sink::faults).map(Arc::new);
        (!self.resources.is_live).then(|| self.tracking.get_or_init(make).as_ref())?
    }
}

impl Tracking {
    /// `None` if no unwritten bit can reach a sink that is `wanted`.
    pub(crate) fn new(analysis: &Analysis<'_>, wanted: fn(Sink) -> bool) -> Option<Self> {
        let blocks = flow::steps(analysis, wanted)?;
        let mut tracking = Self { size: analysis.flat_size(), blocks };
        tracking.prune(analysis.graph);
        Some(tracking)
    }

    /// The steps before an instruction of a block, or at its end.
    pub(crate) fn before(&self, block: BlockId, pc: Pc) -> impl Iterator<Item = &Step> {
        let steps = &self.blocks[block];
        let rest = steps[steps.partition_point(|(at, _)| *at < pc)..].iter();
        rest.take_while(move |(at, _)| *at == pc).map(|(_, step)| step)
    }
}
