//! Where Linux's verifier knows less than the analysis, or more. On a single path the state follows
//! the verifier, so that what is safe but refused is found too.

use crate::analysis::{Region, State, Value};
use crate::isa::Op;

impl State {
    /// Call this after `op`. `ids` is how many pointer ids there were before it.
    pub(super) fn follow_linux(&mut self, op: Op, ids: u32) {
        // A check counts for the pointers that existed then, not for the packet.
        self.min_len = 0;
        let is_new = self.last_id > ids;
        let dst = if let Op::Alu { dst, .. } = op { dst } else { 0 };
        let Value::Pointer(pointer) = &mut self.regs[usize::from(dst)] else { return };
        match (op, &mut pointer.region) {
            // Nor does it outlast the addition of a variable, however small.
            (Op::Alu { .. }, Region::Packet { room }) if is_new => *room = None,
            // Only recent kernels see that an array has an index, and only a constant one.
            (Op::Helper(helper), _) if is_new => {
                pointer.nullable = !helper.never_null && (pointer.nullable || helper.is_lookup())
            }
            _ => {}
        }
    }
}
