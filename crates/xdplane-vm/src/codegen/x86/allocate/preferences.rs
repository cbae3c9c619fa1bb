//! The register that a value should have, so that no move is needed to hand it on.

use crate::codegen::x86::code::{Code, Exit, Operand, Source};
use crate::codegen::x86::operands::Reg;

/// The order in which free registers are taken. Those that some instructions insist on come late,
/// and those that survive a call come last.
pub(super) const ORDER: [Reg; 27] = {
    let (mut order, mut index) = ([Reg(0); 27], 0);
    let general = [6, 7, 1, 0, 8, 9, 10, 11, 3, 5, 12, 13, 2];
    while index < order.len() {
        order[index] = Reg(if index < general.len() { general[index] } else { index as u32 + 3 });
        index += 1;
    }
    order
};

/// Values that flow into each other form a group, which has one preference.
pub(super) struct Preferences {
    groups: Vec<Reg>,
    is_settled: Vec<bool>,
    preferred: Vec<Option<Reg>>,
}

impl Preferences {
    pub(super) fn of(code: &Code) -> Self {
        let groups = (0..code.values.len() as u32).map(Reg).collect();
        let mut this = Self {
            groups,
            is_settled: vec![false; code.values.len()],
            preferred: vec![None; code.values.len()],
        };
        let warm = || {
            code.order.iter().map(|&label| (label, &code.blocks[label])).filter(|it| !it.1.is_cold)
        };
        // What goes round a loop comes first, since a move there would be made in every round.
        let mut is_passed = vec![false; code.blocks.len()];
        for (label, block) in warm() {
            is_passed[label] = true;
            if let Exit::Jump(to, args) = &block.exit
                && is_passed[*to]
            {
                code.blocks[*to]
                    .parameters
                    .iter()
                    .for_each(|it| this.is_settled[it.index()] = true);
                this.join_all(args, &code.blocks[*to].parameters);
            }
        }
        // Backwards, so that a value joins the group of its user.
        let mut is_used_later = vec![false; code.values.len()];
        for (_, block) in warm().rev() {
            if let Exit::Jump(to, args) = &block.exit {
                this.join_all(args, &code.blocks[*to].parameters);
            }
            for inst in block.insts.iter().rev() {
                for operand in inst.operands {
                    if let Operand::Update(from, to) = operand
                        && !is_used_later[from.index()]
                    {
                        this.join(from, to);
                    }
                }
                for &(source, reg) in inst.fixed.iter().flat_map(|fixed| &fixed.inputs) {
                    let value = source.virtual_reg().filter(|it| !is_used_later[it.index()]);
                    value.inspect(|&value| this.suggest(value, reg));
                }
                inst.for_each_use(|value| is_used_later[value.index()] = true);
            }
        }
        this
    }

    fn join_all(&mut self, args: &[Source], parameters: &[Reg]) {
        args.iter().zip(parameters).for_each(|(arg, &parameter)| {
            _ = arg.virtual_reg().inspect(|&arg| self.join(arg, parameter))
        });
    }

    fn join(&mut self, value: Reg, user: Reg) {
        if !std::mem::replace(&mut self.is_settled[value.index()], true) {
            self.groups[value.index()] = self.groups[user.index()];
        }
    }

    pub(super) fn get(&self, value: Reg) -> Option<Reg> {
        self.preferred[self.groups[value.index()].index()]
    }

    /// Counts only if the group has no preference yet.
    pub(super) fn suggest(&mut self, value: Reg, reg: Reg) {
        self.preferred[self.groups[value.index()].index()].get_or_insert(reg);
    }

    pub(super) fn insist(&mut self, value: Reg, reg: Reg) {
        self.preferred[self.groups[value.index()].index()] = Some(reg);
    }
}
