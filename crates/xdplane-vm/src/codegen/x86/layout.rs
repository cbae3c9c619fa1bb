//! Puts the blocks in order, so that the most frequent ways between them need no jump, and joins them.

use super::code::{Code, Exit, Label};
use super::encode::{Encoder, Immediate, Place};
use super::opcodes::{self, Basic, Condition, Opcode};
use super::operands::{CALLEE_SAVED, R9, RSP, VECTOR};

/// A loop starts on a multiple of this, so that the processor fetches it in few steps.
const LOOP_ALIGNMENT: usize = 32;
const PAGE: u32 = 4096;

/// A jump at the end of a block.
struct Jump {
    condition: Option<Condition>,
    to: Label,
    is_long: bool,
}

impl Jump {
    /// With the size of its displacement.
    fn opcode(&self) -> (Opcode, u8) {
        match (self.condition, self.is_long) {
            (None, false) => (opcodes::JMP_SHORT, 1),
            (None, true) => (opcodes::JMP, 4),
            (Some(condition), false) => (opcodes::JCC_SHORT.on(condition), 1),
            (Some(condition), true) => (opcodes::JCC.on(condition), 4),
        }
    }

    fn size(&self) -> usize {
        let (opcode, displacement) = self.opcode();
        usize::from(1 + opcode.map + displacement)
    }
}

/// Returns the function with its pool of constants, and where the pool starts.
pub(super) fn lay_out(code: &Code, mut bodies: Vec<Encoder>, stack_bytes: u32) -> (Encoder, usize) {
    add_stack_frame(code, &mut bodies, stack_bytes);
    // A jump to a block that has come out empty goes straight on.
    let mut targets: Vec<_> = (0..code.blocks.len()).collect();
    for &label in code.order[1..].iter().rev() {
        if let (&Exit::Jump(to, _), []) = (&code.blocks[label].exit, &bodies[label].bytes[..]) {
            targets[label] = targets[to];
        }
    }
    let target = |mut label: Label| {
        while targets[label] != label {
            label = targets[label];
        }
        label
    };
    let order = chains(code, target);
    let mut jumps: Vec<_> = (1..)
        .zip(&order)
        .map(|(next, &label)| jumps(&code.blocks[label].exit, order.get(next), target))
        .collect();
    let (mut is_aligned, mut is_passed) = (vec![false; bodies.len()], vec![false; bodies.len()]);
    for (&label, jumps) in order.iter().zip(&jumps) {
        is_passed[label] = true;
        let block = &code.blocks[label];
        for jump in jumps.iter().filter(|it| is_passed[it.to] && !block.is_cold) {
            let head = &code.blocks[jump.to];
            is_aligned[jump.to] |= head.frequency > 2.0
                || code.is_called_from_rust && jump.to == target(code.order[1]);
        }
    }

    // A jump starts short, and is made long if it does not reach.
    let mut starts = vec![0; bodies.len()];
    for round in 0.. {
        let (mut end, mut ends) = (0usize, Vec::new());
        for (&label, jumps) in order.iter().zip(&jumps) {
            starts[label] =
                end.next_multiple_of(if is_aligned[label] { LOOP_ALIGNMENT } else { 1 });
            end = starts[label] + bodies[label].bytes.len();
            ends.extend(jumps.iter().map(|jump| {
                end += jump.size();
                end
            }));
        }
        let mut has_grown = false;
        for (jump, end) in jumps.iter_mut().flatten().zip(ends).filter(|it| !it.0.is_long) {
            jump.is_long =
                round > 16 || i8::try_from(starts[jump.to].wrapping_sub(end) as isize).is_err();
            has_grown |= jump.is_long;
        }
        if !has_grown {
            break;
        }
    }

    let mut output = Encoder::default();
    for (&label, jumps) in order.iter().zip(&jumps) {
        output.pad(starts[label] - output.bytes.len());
        output.append(&bodies[label]);
        for jump in jumps {
            let ((opcode, size), end) = (jump.opcode(), output.bytes.len() + jump.size());
            output.bare(opcode, Immediate::Number(starts[jump.to].wrapping_sub(end) as u64, size));
        }
    }
    let end = output.bytes.len();
    add_pool(&mut output, &code.pool);
    (output, end)
}

/// Joins blocks into chains along the most frequent edges first. An edge that would close a loop is
/// left as a jump, so a loop's test comes out at its bottom.
fn chains(code: &Code, target: impl Fn(Label) -> Label) -> Vec<Label> {
    let labels: Vec<_> = code.order.iter().copied().filter(|&it| target(it) == it).collect();
    let (blocks, mut edges) = (&code.blocks, Vec::new());
    let mut ranks = vec![0; blocks.len()];
    labels.iter().enumerate().for_each(|(rank, &label)| ranks[label] = rank);
    for &from in &labels {
        for &via in blocks[from].exit.targets() {
            let (to, is_jump) = (target(via), matches!(blocks[from].exit, Exit::Jump(..)));
            // A jump that stays costs an instruction more than a branch that is taken.
            let weight = if is_jump { 1.9 * blocks[from].frequency } else { blocks[via].frequency };
            let is_to_next_packet = ranks[to] <= ranks[from] && blocks[to].in_loop.is_none();
            if blocks[from].is_cold == blocks[to].is_cold && !is_to_next_packet {
                edges.push((weight, from, to));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut next, mut has_previous) = (vec![None; blocks.len()], vec![false; blocks.len()]);
    // For each end of a chain, its other end.
    let mut other_ends: Vec<_> = (0..blocks.len()).collect();
    for (_, from, to) in edges {
        let (first, last) = (other_ends[from], other_ends[to]);
        if next[from].is_none() && !has_previous[to] && first != to {
            (next[from], has_previous[to]) = (Some(to), true);
            (other_ends[first], other_ends[last]) = (last, first);
        }
    }
    let mut firsts: Vec<_> = labels.into_iter().filter(|&it| !has_previous[it]).collect();
    firsts.sort_by_key(|&it| blocks[it].is_cold);
    firsts
        .into_iter()
        .flat_map(|first| std::iter::successors(Some(first), |&it| next[it]))
        .collect()
}

fn jumps(exit: &Exit, next: Option<&Label>, target: impl Fn(Label) -> Label) -> Vec<Jump> {
    let jump = |condition, to| Jump { condition, to: target(to), is_long: false };
    let mut jumps = match *exit {
        Exit::Jump(to, _) => vec![jump(None, to)],
        Exit::Branch(condition, [then, otherwise]) if next == Some(&target(then)) => {
            vec![jump(Some(condition.negated()), otherwise)]
        }
        Exit::Branch(condition, [then, otherwise]) => {
            vec![jump(Some(condition), then), jump(None, otherwise)]
        }
        _ => Vec::new(),
    };
    jumps.retain(|it| it.condition.is_some() || next != Some(&it.to));
    jumps
}

fn add_stack_frame(code: &Code, bodies: &mut [Encoder], stack_bytes: u32) {
    let saved = if code.is_called_from_rust { &CALLEE_SAVED[..] } else { &[] };
    let calls = code.blocks.iter().flat_map(|it| &it.insts).any(|it| it.opcode.is(Opcode::CALL));
    // With the return address and the saved registers, this aligns the stack for a call.
    let size = if calls || stack_bytes > 0 { stack_bytes.next_multiple_of(16) + 8 } else { 0 };
    let (mut prologue, stack) = (Encoder::default(), Place::Reg(RSP));
    saved.iter().for_each(|&reg| prologue.single(opcodes::PUSH, reg));
    for taken in (0..size).step_by(PAGE as usize) {
        prologue.basic(Basic::Sub, stack, (size - taken).min(PAGE) as i32);
        // A large frame must not step over the guard page of the thread's stack.
        if size - taken >= PAGE {
            prologue.basic(Basic::Or, Place::Memory(RSP.plus(0)), 0);
        }
    }
    prologue.append(&bodies[code.order[0]]);
    bodies[code.order[0]] = prologue;

    for &label in code.order.iter().filter(|&&it| code.blocks[it].exit.targets().is_empty()) {
        let body = &mut bodies[label];
        if code.has_vectors {
            body.bare(opcodes::VZEROUPPER, Immediate::None);
        }
        if size > 0 {
            body.basic(Basic::Add, stack, size as i32);
        }
        saved.iter().rev().for_each(|&reg| body.single(opcodes::POP, reg));
        match code.blocks[label].exit {
            Exit::TailJump(Some(symbol)) => body.bare(opcodes::JMP, Immediate::Symbol(symbol)),
            Exit::TailJump(None) => {
                let (opcode, digit) = opcodes::JMP_INDIRECT;
                body.encode(opcode, [digit, 0], Place::Reg(R9), Immediate::None);
            }
            _ => body.bare(opcodes::RET, Immediate::None),
        }
    }
}

fn add_pool(output: &mut Encoder, pool: &[u8]) {
    const TRAP: u8 = 0xcc;
    let start = output.bytes.len().next_multiple_of(VECTOR as usize);
    output.bytes.resize(start, TRAP);
    output.bytes.extend(pool);
    for &(at, end) in &output.pool_references {
        let field = output.bytes[at..].first_chunk_mut().expect("it has been encoded");
        *field = (i32::from_le_bytes(*field) + (start - end) as i32).to_le_bytes();
    }
}
