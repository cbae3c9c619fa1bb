//! The functions behind the helpers of [`xdplane_abi::helper`].
//!
//! To add a helper, give it an entry in that table, and write its function in the file of its
//! relatives here. The build fails until it has one. A function validates every address and handle
//! that it is given, and accesses no memory that the entry's `args` do not declare.

mod checksum;
mod conntrack;
mod control;
mod dynptrs;
pub(crate) mod events;
mod locks;
mod maps;
mod numbers;
pub(crate) mod packet;
mod print;
pub(crate) mod redirect;
pub(crate) mod routing;
mod rx_metadata;
mod skb;
mod sockets;
mod strings;
mod syn_cookies;
mod system;
pub(crate) mod tc;
mod timers;
mod user_rings;

use xdplane_abi::helper::{self, Helper, Returns};

use super::{FaultKind, Machine};

/// Registers r1 to r5. Those past the helper's `args` hold anything.
pub(crate) type Args = [u64; 5];
pub(crate) type Outcome = Result<u64, FaultKind>;
type Function = fn(&mut Machine<'_>, Args) -> Outcome;
type Functions = &'static [(&'static Helper, Function)];

static FAMILIES: &[Functions] = &[
    checksum::FUNCTIONS,
    conntrack::FUNCTIONS,
    control::FUNCTIONS,
    dynptrs::FUNCTIONS,
    events::FUNCTIONS,
    locks::FUNCTIONS,
    maps::FUNCTIONS,
    numbers::FUNCTIONS,
    packet::FUNCTIONS,
    print::FUNCTIONS,
    redirect::FUNCTIONS,
    routing::FUNCTIONS,
    rx_metadata::FUNCTIONS,
    skb::FUNCTIONS,
    sockets::FUNCTIONS,
    strings::FUNCTIONS,
    syn_cookies::FUNCTIONS,
    system::FUNCTIONS,
    tc::bytes::FUNCTIONS,
    tc::fields::FUNCTIONS,
    tc::redirect::FUNCTIONS,
    tc::resize::FUNCTIONS,
    tc::tunnel::FUNCTIONS,
    timers::FUNCTIONS,
    user_rings::FUNCTIONS,
];

/// By the helper's index.
static BY_INDEX: [Option<Function>; helper::ALL.len()] = {
    let (mut table, mut index) = ([None; _], 0);
    while index < table.len() {
        table[index] = function_of(helper::ALL[index]);
        index += 1;
    }
    table
};

const fn function_of(helper: &Helper) -> Option<Function> {
    let mut families = FAMILIES;
    while let &[mut functions, ref others @ ..] = families {
        while let [(found, function), rest @ ..] = functions {
            if found.index == helper.index {
                return Some(*function);
            }
            functions = rest;
        }
        families = others;
    }
    match helper.returns {
        Returns::Constant(_) if helper.logs => Some(sockets::find_nothing),
        Returns::Constant(_) => None,
        _ if helper.expansion.is_some() => None,
        _ => panic!("{}", helper.name),
    }
}

/// Runs any helper but a tail call, which each backend makes in its own way.
#[inline]
pub(crate) fn call(helper: &Helper, machine: &mut Machine<'_>, args: Args) -> Outcome {
    match (BY_INDEX[helper.index], helper.returns) {
        (Some(function), _) => function(machine, args),
        (None, Returns::Constant(number)) => Ok(number),
        (None, _) => Ok(0),
    }
}
