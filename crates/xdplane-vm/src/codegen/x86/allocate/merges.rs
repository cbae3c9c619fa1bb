//! Decides where values are at the start of a block, and moves them there on each way in.

use super::moves::{self, Location, Move};
use super::{Allocator, Registers};
use crate::codegen::x86::code::{Exit, Label, Source};
use crate::codegen::x86::liveness::{BEYOND_LOOP, COLD, NEVER};
use crate::codegen::x86::operands::{Reg, RegSet};

/// A way into a block has no say in the block's registers if it is this much rarer than another.
const NEGLIGIBLE: f32 = 0.2;

impl Allocator<'_> {
    /// Sets the registers for the start of a block. The next uses are those from there.
    pub(super) fn enter(&mut self, label: Label) {
        let blocks = &self.code.blocks;
        let earlier: Vec<_> = self.predecessors[label]
            .iter()
            .copied()
            .filter(|&it| self.exits[it].is_some())
            .collect();
        let by_frequency = |&a: &Label, &b: &Label| {
            blocks[b]
                .is_cold
                .cmp(&blocks[a].is_cold)
                .then(blocks[a].frequency.total_cmp(&blocks[b].frequency))
        };
        let Some(usual) = earlier.iter().rev().copied().max_by(by_frequency) else { return };
        self.registers = self.at_end_of(usual);
        for (reg, value) in self.registers.iter() {
            if self.next_uses.get(value) == NEVER {
                self.registers.release(reg);
            }
        }
        if matches!(blocks[usual].exit, Exit::Branch(..)) {
            return;
        }
        let matters = |it: &&Label| {
            **it != usual && blocks[**it].frequency > NEGLIGIBLE * blocks[usual].frequency
        };
        earlier.iter().filter(matters).for_each(|&other| self.agree_with(other));
        self.place_parameters(label, usual);
        let is_header = self.predecessors[label]
            .iter()
            .any(|&it| self.exits[it].is_none() && !blocks[it].is_cold);
        if let Some(index) = blocks[label].in_loop.filter(|_| is_header) {
            self.prepare_for_loop(label, self.liveness.pressures[index]);
        }
        for parameter in &blocks[label].parameters {
            self.registers
                .find(*parameter)
                .inspect(|&reg| self.preferences.insist(*parameter, reg));
        }
        self.entries[label] = Some(Box::new(self.registers));
        earlier.into_iter().for_each(|from| self.connect(from, label));
    }

    fn at_end_of(&self, label: Label) -> Registers {
        self.exits[label].as_deref().copied().unwrap_or(Registers::EMPTY)
    }

    /// Spares another way in from loads and stores that may be for nothing.
    fn agree_with(&mut self, other: Label) {
        let other = self.at_end_of(other);
        for (reg, value) in self.registers.iter() {
            match other.find(value) {
                None if self.registers.clean.contains(reg) => self.registers.release(reg),
                Some(theirs) if !other.clean.contains(theirs) => {
                    self.registers.put(reg, value, false)
                }
                _ => {}
            }
        }
    }

    fn place_parameters(&mut self, label: Label, usual: Label) {
        let (before, mut homeless) = (self.at_end_of(usual), Vec::new());
        let Exit::Jump(_, args) = &self.code.blocks[usual].exit else { return };
        for (&parameter, arg) in self.code.blocks[label].parameters.iter().zip(args) {
            match arg.virtual_reg().and_then(|arg| before.find(arg)) {
                _ if self.next_uses.get(parameter) == NEVER => {}
                Some(reg) if self.registers.is_free(reg) => {
                    self.registers.put(reg, parameter, false)
                }
                _ => homeless.push(parameter),
            }
        }
        homeless.sort_by_key(|&it| self.next_uses.get(it));
        homeless.into_iter().for_each(|parameter| self.admit(parameter, false));
    }

    /// Gives a value a register that is free, or else one whose value is needed later.
    fn admit(&mut self, value: Reg, is_clean: bool) {
        let class = self.class(value);
        let reg = self.free_register(&self.registers, value, class).or_else(|| {
            let (reg, next_use) = self.farthest(class)?;
            (next_use > self.next_uses.get(value)).then_some(reg)
        });
        reg.inspect(|&reg| self.registers.put(reg, value, is_clean));
    }

    /// The register of a class whose value is needed last, and when.
    fn farthest(&self, class: RegSet) -> Option<(Reg, u32)> {
        let held = self.registers.iter().filter(|&(reg, _)| class.contains(reg));
        held.map(|(reg, value)| (reg, self.next_uses.get(value))).max_by_key(|it| it.1)
    }

    /// Loads and stores before a loop what would otherwise be loaded or stored in every round.
    fn prepare_for_loop(&mut self, header: Label, pressure: u32) {
        let (live, values) = (self.liveness.live_in[header].clone(), &self.code.values);
        let is_parameter =
            |value| self.code.blocks[header].parameters.binary_search(&value).is_ok();
        let mut waiting: Vec<_> = live
            .iter()
            .filter(|&&(value, at)| at < BEYOND_LOOP && self.registers.find(value).is_none())
            .collect();
        waiting.sort_by_key(|it| it.1);
        waiting.into_iter().for_each(|&(value, _)| self.admit(value, !is_parameter(value)));
        // The pressure leaves out a value with a home that the loop does not use.
        for (reg, value) in self.registers.iter() {
            if values[value.index()].home.is_some() && self.next_uses.get(value) >= BEYOND_LOOP {
                self.registers.release(reg);
            }
        }
        let Some(excess @ 1..) = pressure.checked_sub(RegSet::GENERAL.len()) else { return };
        let is_counted = |&&(value, _): &&(Reg, u32)| {
            let data = values[value.index()];
            !data.is_vector && data.home.is_none() && self.registers.find(value).is_none()
        };
        for _ in live.iter().filter(is_counted).count() as u32..excess {
            // An invariant can be an operand in memory, and needs no store.
            let cost = |&(_, value): &(Reg, Reg)| {
                let next_use = self.next_uses.get(value).min(COLD);
                (next_use >= BEYOND_LOOP, !is_parameter(value), next_use)
            };
            let held = self.registers.iter().filter(|&(reg, _)| RegSet::GENERAL.contains(reg));
            held.max_by_key(cost).inspect(|&(reg, _)| self.registers.release(reg));
        }
        for (reg, value) in self.registers.iter().filter(|&(_, value)| !is_parameter(value)) {
            self.registers.put(reg, value, true);
        }
    }

    /// Appends to `from`, which ends in a jump, the moves that `to` needs.
    pub(super) fn connect(&mut self, from: Label, to: Label) {
        let (before, blocks, mut moves) = (self.at_end_of(from), &self.code.blocks, Vec::new());
        let (Exit::Jump(_, args), Some(&after)) = (&blocks[from].exit, self.entries[to].as_deref())
        else {
            return;
        };
        let is_live = |this: &Self, value| match to == this.label && this.exits[to].is_none() {
            true => this.next_uses.get(value) != NEVER,
            false => this.liveness.live_in[to].iter().any(|it| it.0 == value),
        };
        let is_parameter = |value| blocks[to].parameters.binary_search(&value).is_ok();
        for (&parameter, &arg) in blocks[to].parameters.iter().zip(args) {
            if after.find(parameter).is_some() || is_live(self, parameter) {
                let from = match arg {
                    Source::Reg(value) => self.locate(&before, value),
                    Source::Constant(number) => Location::Constant(number),
                };
                moves.push(Move { from, to: self.locate(&after, parameter) });
            }
        }
        for (reg, value) in after.iter().filter(|&(_, value)| !is_parameter(value)) {
            moves.push(Move { from: self.locate(&before, value), to: Location::Reg(reg) });
        }
        for (reg, value) in before.iter().filter(|&(reg, _)| !before.clean.contains(reg)) {
            if after.is_in_memory(value) && !is_parameter(value) && is_live(self, value) {
                moves.push(Move { from: Location::Reg(reg), to: self.in_memory(value) });
            }
        }
        moves::emit_together(&mut self.output[from], moves);
    }
}
