//! The ways from a tail call to a variable target that are measured against the engine's own.
//!
//! They are x86-64 code. On other processors each is an indirect call.

use xdplane_vm::Environment;
use xdplane_vm::x86::{self, Router};

const JUMP_IF_NOT_BELOW: &[u8] = &[0x0f, 0x83];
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

#[derive(Clone, Copy, Debug)]
pub enum Strategy {
    /// `Linear` for a few targets. For more, or where the auto-tuner finds it faster, `Indirect`.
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

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::Engine, Self::Retpoline, Self::Indirect, Self::Linear, Self::Tree];

    #[expect(unsafe_code, reason = "it gives the engine machine code")]
    pub fn apply(self, environment: &Environment) {
        let router: Router = match self {
            Self::Engine => return,
            Self::Retpoline => |code, _| {
                code.extend(RETPOLINE);
                Some(code.len() - RETPOLINE.len())
            },
            Self::Indirect => |_, _| None,
            Self::Linear => x86::compare_in_turn,
            Self::Tree => |code, slots| match (slots, code.len()) {
                ([] | [_], _) => x86::compare_in_turn(code, slots),
                (_, start) => {
                    tree(code, slots);
                    Some(start)
                }
            },
        };
        // SAFETY: each only compares and branches, and ends at the program in the packet's slot.
        unsafe { environment.route_by(router) }
    }
}

fn tree(code: &mut Vec<u8>, slots: &[(u32, usize)]) {
    let (low, high) = slots.split_at(slots.len() / 2);
    let (index, target) = high[0];
    if low.is_empty() {
        x86::branch(code, x86::JUMP, target);
        return;
    }
    x86::compare(code, index);
    let to_high = x86::branch(code, JUMP_IF_NOT_BELOW, target);
    tree(code, low);
    if high.len() > 1 {
        // Instructions are fetched in aligned blocks, so a branch should land at the start of one.
        let start = code.len().next_multiple_of(16);
        code.resize(start, TRAP);
        x86::aim(code, to_high, start);
        tree(code, high);
    }
}
