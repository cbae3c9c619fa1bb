//! The ways from a tail call to a variable target, as x86-64 code.
//!
//! The caller has found the slot filled. It passes the index in r8 and the program's address in r9.

/// Up to this many filled slots are told apart by comparing, in code that fits one cache line.
/// docs/architecture.md says how the limit and the tree's shape were chosen.
pub(super) const TREE_LIMIT: usize = 6;

const CALL: u8 = 0xe8;
const JUMP: &[u8] = &[0xe9];
const JUMP_IF_EQUAL: &[u8] = &[0x0f, 0x84];
const JUMP_IF_NOT_BELOW: &[u8] = &[0x0f, 0x83];
const COMPARE_R8D: &[u8] = &[0x41, 0x81, 0xf8];
const COMPARE_R8D_WITH_BYTE: &[u8] = &[0x41, 0x83, 0xf8];
const TRAP: u8 = 0xcc;

#[rustfmt::skip]
const RETPOLINE: &[u8] = &[
    0xe8, 7, 0, 0, 0,       // call 2f
    0xf3, 0x90,             // 1: pause
    0x0f, 0xae, 0xe8,       // lfence
    0xeb, 0xf9,             // jmp 1b
    0x4c, 0x89, 0x0c, 0x24, // 2: mov [rsp], r9
    0xc3,                   // ret
];

/// How a variable target is reached. All but the default exist to be measured against it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// For a few targets a one-sided tree, which is `Linear`. For more, or where trials find it
    /// faster, `Indirect`.
    #[default]
    Engine,
    /// A return to the address, which the processor always mispredicts.
    Retpoline,
    /// A call of the address.
    Indirect,
    /// A comparison with each index in turn.
    Linear,
    /// A binary search of the indices.
    Tree,
}

/// What a tail call's branch is to be.
#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    /// Direct, to this offset.
    To(usize),
    ByAddress,
}

impl Strategy {
    /// The engine's own first. On other processors they are all an indirect call.
    pub const ALL: [Self; 5] =
        [Self::Engine, Self::Retpoline, Self::Indirect, Self::Linear, Self::Tree];

    /// Appends any code that it needs. `slots` are indices, in order, with their programs' offsets.
    pub(super) fn emit(self, code: &mut Vec<u8>, slots: &[(u32, usize)]) -> Route {
        let start = code.len();
        match (self, slots) {
            (Self::Indirect, _) | (_, []) => return Route::ByAddress,
            (Self::Engine, _) if slots.len() > TREE_LIMIT => return Route::ByAddress,
            (Self::Retpoline, _) => code.extend(RETPOLINE),
            (_, &[(_, only)]) => return Route::To(only),
            (Self::Tree, _) => tree(code, slots),
            (Self::Engine | Self::Linear, [others @ .., (_, last)]) => {
                for &(index, target) in others {
                    compare(code, index);
                    branch(code, JUMP_IF_EQUAL, target);
                }
                branch(code, JUMP, *last);
            }
        }
        Route::To(start)
    }
}

fn tree(code: &mut Vec<u8>, slots: &[(u32, usize)]) {
    let (low, high) = slots.split_at(slots.len() / 2);
    let (index, target) = high[0];
    if low.is_empty() {
        branch(code, JUMP, target);
        return;
    }
    compare(code, index);
    let to_high = branch(code, JUMP_IF_NOT_BELOW, target);
    tree(code, low);
    if high.len() > 1 {
        // Instructions are fetched in aligned blocks, so a branch should land at the start of one.
        let start = code.len().next_multiple_of(16);
        code.resize(start, TRAP);
        aim(code, to_high, start);
        tree(code, high);
    }
}

fn compare(code: &mut Vec<u8>, index: u32) {
    match i8::try_from(index) {
        Ok(small) => code.extend([COMPARE_R8D_WITH_BYTE, &small.to_le_bytes()].concat()),
        Err(_) => code.extend([COMPARE_R8D, &index.to_le_bytes()].concat()),
    }
}

/// Returns where its operand is.
fn branch(code: &mut Vec<u8>, opcode: &[u8], target: usize) -> usize {
    code.extend(opcode);
    let operand = code.len();
    code.extend([0; 4]);
    aim(code, operand, target);
    operand
}

pub(super) fn aim(code: &mut [u8], operand: usize, target: usize) {
    let distance = target.wrapping_sub(operand + 4) as u32;
    code[operand..][..4].copy_from_slice(&distance.to_le_bytes());
}

/// Turns a direct call or jump into a two-byte `nop` and a call of r9 or a jump to it.
pub(super) fn make_indirect(code: &mut [u8], operand: usize) {
    let instruction = &mut code[operand - 1..][..5];
    let last = if instruction[0] == CALL { 0xd1 } else { 0xe1 };
    instruction.copy_from_slice(&[0x66, 0x90, 0x41, 0xff, last]);
}
