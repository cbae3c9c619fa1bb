//! Keeps the usual packet's path straight, by moving what is likely to be rare to the end.
//!
//! A taken branch ends the processor's fetch for that cycle, which is what limits a short program.
//! A wrong guess here costs a packet two more jumps.

use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::translator::Translator;
use crate::analysis::{self, State};
use crate::isa::{Cond, Test};

/// The EtherTypes of VLAN tags.
const TAGS: [u16; 2] = [0x8100, 0x88a8];

/// The outcome which says that the packet is too short, or has a tag.
pub(super) fn rare_outcome(state: &State, test: Test) -> Option<bool> {
    let is_tag = |number: u64| {
        TAGS.iter().any(|tag| [*tag, tag.swap_bytes()].map(u64::from).contains(&number))
    };
    let left_is_greater = matches!(test.cond, Cond::Gt | Cond::Ge);
    match (test.cond, state.reg(test.left), state.operand(test.right)) {
        (Cond::Eq | Cond::Ne, _, right) => {
            right.constant().is_some_and(is_tag).then_some(test.cond == Cond::Eq)
        }
        (Cond::Gt | Cond::Ge | Cond::Lt | Cond::Le, left, right) => match (left, right) {
            (_, analysis::Value::PacketEnd) => Some(left_is_greater),
            (analysis::Value::PacketEnd, _) => Some(!left_is_greater),
            _ => None,
        },
        _ => None,
    }
}

impl Translator<'_> {
    /// Goes to the first block if `holds`. The `rare` outcome leaves the straight line.
    pub(super) fn fork(&mut self, holds: Value, mut targets: [Block; 2], rare: Option<bool>) {
        let detour = rare.map(|rare| {
            let cold = self.cold_block();
            (cold, std::mem::replace(&mut targets[usize::from(!rare)], cold))
        });
        self.b.ins().brif(holds, targets[0], &[], targets[1], &[]);
        if let Some((cold, target)) = detour {
            self.enter(cold);
            self.b.ins().jump(target, &[]);
        }
    }
}

/// Makes each block cold that only cold blocks lead to. `context` must have its flow graph.
pub(super) fn spread_cold(context: &mut Context) {
    let (layout, mut warm) = (&mut context.func.layout, EntitySet::<Block>::new());
    for (position, &block) in context.domtree.cfg_rpo().enumerate() {
        let mut before = context.cfg.pred_iter(block);
        if !layout.is_cold(block) && (position == 0 || before.any(|it| warm.contains(it.block))) {
            warm.insert(block);
        } else {
            layout.set_cold(block);
        }
    }
}
