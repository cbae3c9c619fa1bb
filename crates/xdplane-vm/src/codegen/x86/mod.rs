//! The code generator for x86-64 processors that have AVX2.
//!
//! | Step | Module |
//! |---|---|
//! | Chooses instructions, on virtual registers | `select` |
//! | Finds each value's next use | `liveness` |
//! | Allocates registers and encodes each block | `allocate` |
//! | Orders the blocks and joins them | `layout` |
//!
//! Each step takes time in proportion to the size of the function and the values that are live in it.

mod allocate;
mod code;
mod encode;
mod layout;
mod listing;
mod liveness;
mod opcodes;
mod operands;
mod select;

use super::Relocation;
use crate::ir::Function;
use encode::Encoder;

/// The code is for the arena at this host address.
pub(super) fn compile(function: &Function, arena: usize) -> (Vec<u8>, Vec<Relocation>) {
    let (output, _) = generate(function, arena);
    (output.bytes, output.relocations)
}

pub(super) fn assembly(function: &Function, arena: usize) -> String {
    let (output, end) = generate(function, arena);
    listing::text(&output.bytes[..end], &output.relocations)
}

/// Also returns where the instructions end.
fn generate(function: &Function, arena: usize) -> (Encoder, usize) {
    let mut code = select::select(function, arena);
    code.remove_dead_instructions();
    let (bodies, stack_bytes) = allocate::allocate(&code);
    layout::lay_out(&code, bodies, stack_bytes)
}
