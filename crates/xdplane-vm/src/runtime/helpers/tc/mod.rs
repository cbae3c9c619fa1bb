//! The helpers that only tc programs have.
//!
//! Packets have no checksum offload here, so a checksum in the bytes is always the whole one.

pub(crate) mod bytes;
pub(crate) mod fields;
pub(super) mod redirect;
pub(crate) mod resize;
pub(super) mod tunnel;

use xdplane_abi::Errno;

use super::Outcome;
use crate::runtime::skb::Skb;
use crate::runtime::{FaultKind, Machine};

impl Machine<'_> {
    /// The running packet, if the program is a tc program that has one.
    pub(super) fn skb(&mut self, context: u64) -> Result<Skb<'_>, FaultKind> {
        self.context(context)?;
        let (arena, cpu) = (self.arena(), &mut *self.cpu);
        let fields =
            cpu.skb.fields.get_mut(cpu.packet as usize).ok_or(FaultKind::NOT_THE_CONTEXT)?;
        Ok(Skb { arena, frame: self.frame, fields, truncated: &mut cpu.truncated.now })
    }

    /// Lets `change` at the packet, and brings the context up to date. Its error is the helper's result.
    #[inline]
    fn change_skb(
        &mut self,
        context: u64,
        change: impl FnOnce(&mut Skb<'_>) -> Result<(), Errno>,
    ) -> Outcome {
        let image = self.cpu.image();
        let mut skb = self.skb(context)?;
        let result = change(&mut skb);
        let set = |offset, value: u32| skb.arena.store(image + offset, 4, value.into());
        skb.fields.for_each_word(skb.frame.size(), set);
        Ok(Errno::status(result))
    }
}

/// Fails with `error` unless the condition holds.
fn ensure(holds: bool, error: Errno) -> Result<(), Errno> {
    if holds { Ok(()) } else { Err(error) }
}
