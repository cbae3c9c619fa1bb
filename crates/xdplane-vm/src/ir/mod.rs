//! The intermediate representation (IR) between the analysis and Cranelift.
//!
//! A [`Function`] is one program's run on one packet, in SSA form with block parameters. Every value
//! has 64 bits. The `frontend` makes a function with explicit checks, each of the `passes` improves
//! it, and `codegen` then only lowers it. docs/internals/ir.md describes the text form.

mod bits;
mod builder;
mod call;
mod call_site;
mod checks;
mod field;
pub(crate) mod frontend;
mod function;
mod op;
#[cfg(test)]
mod parse;
pub(crate) mod passes;
mod print;

use builder::{Address, Builder, Rewrite};
use call::{Call, Fact};
use call_site::CallSite;
pub(crate) use field::Field;
pub(crate) use function::{Block, Edge, Exit, Form, Function, Inst, Site, Table, Value};
pub(crate) use op::{
    Input, Memory, Op, Order, Service, Space, StackRange, Symbol, Terminator, Var,
};

type FastMap<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;
