//! The intermediate representation (IR) between the analysis and the code generators.
//!
//! A [`Function`] is one program's run on one packet, in SSA form with block parameters. Every value
//! but a vector has 64 bits. The `frontend` makes a function with explicit checks, each of the `passes` improves
//! it, and `codegen` then only lowers it. docs/internals/ir.md describes the text form.

mod algebra;
mod bits;
mod builder;
mod bytes;
mod call;
mod call_site;
mod checks;
mod copies;
mod effects;
mod field;
mod flow;
mod frequencies;
pub(crate) mod frontend;
mod function;
mod induction;
mod loops;
mod op;
#[cfg(test)]
mod parse;
pub(crate) mod passes;
mod print;

use builder::{Address, Builder, Operand, Rewrite};
use call::{Call, Fact};
use call_site::CallSite;
use copies::Copies;
pub(crate) use effects::Effects;
pub(crate) use field::Field;
pub(crate) use flow::{EdgeId, Flow};
pub(crate) use frequencies::Frequencies;
pub(crate) use function::{Block, Edge, Exit, Form, Function, Inst, Site, Table, Value};
pub(crate) use loops::Loops;
pub(crate) use op::{
    Input, Memory, Op, Order, Service, Space, StackRange, Symbol, Terminator, VECTOR_BYTES, Var,
    VectorOp,
};

pub(crate) type FastMap<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;
