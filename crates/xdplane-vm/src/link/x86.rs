//! The ways from a tail call to a variable target, as x86-64 code.
//!
//! The caller has found the slot filled. It passes the index in r8 and the program's address in r9.

/// Up to this many filled slots are told apart by comparing, in code that fits one cache line.
/// docs/architecture.md says how the limit and the tree's shape were chosen.
pub(super) const TREE_LIMIT: usize = 6;

const CALL: u8 = 0xe8;
/// The opcode of a jump, for [`branch`].
pub const JUMP: &[u8] = &[0xe9];
const JUMP_IF_EQUAL: &[u8] = &[0x0f, 0x84];
const COMPARE_R8D: &[u8] = &[0x41, 0x81, 0xf8];
const COMPARE_R8D_WITH_BYTE: &[u8] = &[0x41, 0x83, 0xf8];

/// Appends any code that leads to one of an array's filled slots. It is given their indices, in
/// order, each with the offset of its program. It returns the offset that tail calls are to go to,
/// or `None` for an indirect call.
pub type Router = fn(code: &mut Vec<u8>, slots: &[(u32, usize)]) -> Option<usize>;

/// The engine's own router.
pub(super) fn tree_if_few(code: &mut Vec<u8>, slots: &[(u32, usize)]) -> Option<usize> {
    (slots.len() <= TREE_LIMIT).then(|| compare_in_turn(code, slots))?
}

/// A router that makes a one-sided tree: it compares with each index in turn.
pub fn compare_in_turn(code: &mut Vec<u8>, slots: &[(u32, usize)]) -> Option<usize> {
    let (start, (&(_, last), others)) = (code.len(), slots.split_last()?);
    if others.is_empty() {
        return Some(last);
    }
    for &(index, target) in others {
        compare(code, index);
        branch(code, JUMP_IF_EQUAL, target);
    }
    branch(code, JUMP, last);
    Some(start)
}

/// Appends a comparison of the slot's index with `index`.
pub fn compare(code: &mut Vec<u8>, index: u32) {
    match i8::try_from(index) {
        Ok(small) => code.extend([COMPARE_R8D_WITH_BYTE, &small.to_le_bytes()].concat()),
        Err(_) => code.extend([COMPARE_R8D, &index.to_le_bytes()].concat()),
    }
}

/// Appends a branch to the offset `target`, and returns where its operand is.
pub fn branch(code: &mut Vec<u8>, opcode: &[u8], target: usize) -> usize {
    code.extend(opcode);
    let operand = code.len();
    code.extend([0; 4]);
    aim(code, operand, target);
    operand
}

/// Makes the branch whose operand is at `operand` go to `target`.
pub fn aim(code: &mut [u8], operand: usize, target: usize) {
    let distance = target.wrapping_sub(operand + 4) as u32;
    code[operand..][..4].copy_from_slice(&distance.to_le_bytes());
}

/// Turns a direct call or jump into a two-byte `nop` and a call of r9 or a jump to it.
pub(super) fn make_indirect(code: &mut [u8], operand: usize) {
    let instruction = &mut code[operand - 1..][..5];
    let last = if instruction[0] == CALL { 0xd1 } else { 0xe1 };
    instruction.copy_from_slice(&[0x66, 0x90, 0x41, 0xff, last]);
}
