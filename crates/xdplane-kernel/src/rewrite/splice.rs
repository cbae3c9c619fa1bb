//! Replaces single instructions by several, and updates everything that refers to a position.

use xdplane_abi::opcode::class;
use xdplane_object::{Insn, LinkedProgram, pseudo};

use crate::{Error, Result};

/// Where each old instruction went, and lastly the new length.
struct Moves(Vec<usize>);

/// Puts what `replacement` gives in the place of each instruction for which it gives something.
/// What is replaced may not be a jump, and what replaces it may jump only within itself.
pub fn replace(
    program: &mut LinkedProgram,
    mut replacement: impl FnMut(usize, Insn) -> Option<Vec<Insn>>,
) -> Result<()> {
    let (mut insns, mut starts) = (Vec::new(), Vec::new());
    for (at, &insn) in program.insns.iter().enumerate() {
        starts.push(insns.len());
        match replacement(at, insn) {
            Some(several) => insns.extend(several),
            None => insns.push(insn),
        }
    }
    starts.push(insns.len());
    let moves = Moves(starts);
    for (at, &old) in program.insns.iter().enumerate() {
        moves.retarget(at, old, &mut insns[moves.0[at]]).ok_or_else(|| too_far(program, at))?;
    }
    program.insns = insns;
    moves.apply_to_debug_info(program);
    Ok(())
}

/// Puts code before the first instruction, where no jump of the program's leads.
pub fn prepend(program: &mut LinkedProgram, code: &[Insn]) {
    let after = (1..=program.insns.len()).map(|old| old + code.len());
    Moves(std::iter::once(0).chain(after).collect()).apply_to_debug_info(program);
    program.insns.splice(..0, code.iter().copied());
}

impl Moves {
    /// A position outside the program stays outside, for the verifier to refuse.
    fn of(&self, old: usize) -> usize {
        let end = self.0.len() - 1;
        self.0[old.min(end)] + old.saturating_sub(end)
    }

    /// Gives `None` if the distance no longer fits.
    fn retarget(&self, at: usize, old: Insn, new: &mut Insn) -> Option<()> {
        match (old.code, old.src) {
            (Insn::CALL, pseudo::CALL_LOCAL)
            | (Insn::LDDW, pseudo::LOAD_FUNCTION)
            | (Insn::LONG_JUMP, _) => {
                new.imm = self.distance(at, old.imm.into()).try_into().ok()?;
            }
            (Insn::CALL | Insn::EXIT, _) => {}
            _ if matches!(old.class(), class::JMP | class::JMP32) => {
                new.off = self.distance(at, old.off.into()).try_into().ok()?;
            }
            _ => {}
        }
        Some(())
    }

    fn distance(&self, at: usize, old: i64) -> i64 {
        let target = at as i64 + 1 + old;
        let target = usize::try_from(target).map_or(target, |target| self.of(target) as i64);
        target - (self.of(at) as i64 + 1)
    }

    fn apply_to_debug_info(&self, program: &mut LinkedProgram) {
        for function in &mut program.functions {
            let end = self.of(function.start + function.len);
            function.start = self.of(function.start);
            function.len = end - function.start;
        }
        program.lines.iter_mut().for_each(|line| line.insn = self.of(line.insn));
        program.poisoned.iter_mut().for_each(|poisoned| poisoned.insn = self.of(poisoned.insn));
    }
}

fn too_far(program: &LinkedProgram, at: usize) -> Error {
    Error::Unsupported(format!(
        "`{}` cannot be rewritten for test runs: the jump at instruction {at} would span more \
         than 32,767 instructions; move some of its code into a function",
        program.name
    ))
}

#[cfg(test)]
mod tests {
    use xdplane_abi::opcode::alu;
    use xdplane_abi::opcode::jump::{JCOND, JEQ};

    use super::*;

    const MARK: Insn = Insn { code: class::ALU64 | alu::MOV, dst: 0, src: 0, off: 0, imm: 1 };

    fn jump(code: u8, off: i16, imm: i32) -> Insn {
        Insn { code, off, imm, ..Insn::default() }
    }

    fn with_marks_tripled(insns: Vec<Insn>) -> Result<Vec<Insn>> {
        let mut program = LinkedProgram { insns, ..LinkedProgram::default() };
        replace(&mut program, |_, insn| (insn == MARK).then(|| vec![MARK; 3]))?;
        Ok(program.insns)
    }

    #[test]
    fn jumps_of_each_kind_keep_their_targets() {
        let (equal, equal_32, may_goto) =
            (class::JMP | JEQ, class::JMP32 | JEQ, class::JMP | JCOND);
        let code = |first, long, back, beyond| {
            let before =
                [jump(equal, first, 9), jump(may_goto, 1, 0), jump(Insn::LONG_JUMP, 0, long)];
            (before, [jump(equal_32, back, 9), jump(Insn::JUMP, beyond, 0)])
        };
        let ((before, after), (new_before, new_after)) = (code(3, 1, -2, -7), code(5, 3, -4, -9));
        assert_eq!(
            with_marks_tripled([&before[..], &[MARK], &after].concat()).unwrap(),
            [&new_before[..], &[MARK; 3], &new_after].concat()
        );
    }

    #[test]
    fn a_jump_that_no_longer_fits_is_refused() {
        let insns = [vec![jump(Insn::JUMP, 11_000, 0)], vec![MARK; 11_001]].concat();
        let message = with_marks_tripled(insns).unwrap_err().to_string();
        assert!(message.contains("jump at instruction 0"), "{message}");
    }
}
