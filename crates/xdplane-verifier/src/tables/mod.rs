//! What Linux offers each type of program: helpers, kfuncs, and the fields of its context.

pub mod fields;
pub mod helpers;
pub mod kfuncs;
mod prototype;

pub use prototype::{Arg, Callback, Dynptr, Effect, MapUse, Prototype, Returns, Section, Socket};

/// The program types whose rules are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Xdp = 1,
    Tc = 2,
    CgroupSkb = 4,
    SocketFilter = 8,
}

impl Hook {
    /// The type with a value of `enum bpf_prog_type`.
    pub fn of(number: u32) -> Option<Hook> {
        match number {
            1 => Some(Hook::SocketFilter),
            3 | 4 => Some(Hook::Tc),
            6 => Some(Hook::Xdp),
            8 => Some(Hook::CgroupSkb),
            _ => None,
        }
    }

    /// A program of this type, for messages.
    pub fn program(self) -> &'static str {
        match self {
            Hook::Xdp => "an XDP program",
            Hook::Tc => "a tc program",
            Hook::CgroupSkb => "a cgroup_skb program",
            Hook::SocketFilter => "a socket filter",
        }
    }

    /// The name of its context's structure.
    pub fn context(self) -> &'static str {
        if self == Hook::Xdp { "xdp_md" } else { "__sk_buff" }
    }

    /// The name of the structure that the kernel itself has for that.
    pub fn kernel_context(self) -> &'static str {
        if self == Hook::Xdp { "xdp_buff" } else { "sk_buff" }
    }
}

/// Sets of program types.
const XDP: u8 = Hook::Xdp as u8;
const TC: u8 = Hook::Tc as u8;
const CGROUP: u8 = Hook::CgroupSkb as u8;
const FILTER: u8 = Hook::SocketFilter as u8;
const SKB: u8 = TC | CGROUP | FILTER;
const ALL: u8 = XDP | SKB;
