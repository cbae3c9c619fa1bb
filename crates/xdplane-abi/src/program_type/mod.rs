//! The types of program that the engine runs.
//!
//! A [`ProgramType`] owns its context's fields, its rights to the packet, its helpers and its
//! verdicts. Other crates ask it for those, so a new type is a file here and an entry in [`ALL`].

mod cgroup_skb;
mod context;
pub mod layout;
mod load_type;
mod socket;
mod tc;
mod xdp;

use std::fmt;

pub use cgroup_skb::CGROUP_SKB;
pub use context::{Field, Holds, Struct, Width};
pub use load_type::{LoadType, is_unsupported_section};
pub use tc::TC;
pub use xdp::XDP;

pub use crate::address::{COMMON_SOCKET, FULL_SOCKET};
use crate::helper::{Group, Helper};

/// The table of program types.
pub static ALL: &[&ProgramType] = &[&XDP, &TC, &CGROUP_SKB];

/// A type of program. Types are equal if their numbers are.
pub struct ProgramType {
    /// Its name in messages.
    pub name: &'static str,
    /// Its value of `enum bpf_prog_type`.
    pub number: u32,
    /// Its values of `enum bpf_attach_type`, for ingress and for egress.
    pub attach_types: [u32; 2],
    /// The leading components of the names of its sections. A final `*` matches anything.
    pub sections: &'static [&'static str],
    /// What the engine builds around a frame before the program runs.
    pub buffer: Buffer,
    /// Its context, followed by any structures that the context points to.
    pub structs: &'static [Struct],
    /// Whether it may store into the packet.
    pub writes_packet: bool,
    /// The helpers that it may call.
    pub helpers: &'static [Group],
    /// Its own versions of some of those, which work differently for it.
    pub own_helpers: &'static [&'static Helper],
    /// What a return code means in a direction, or `None` if Linux forbids the code.
    pub verdict: fn(code: u32, egress: bool) -> Option<Verdict>,
    /// Says which return codes are valid in a direction.
    pub valid_codes: fn(egress: bool) -> &'static str,
}

/// The kernel's representation of a packet at a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The frame as it was received. The return code is an XDP verdict as it stands.
    Xdp,
    /// A socket buffer that starts at the IP header. The program sees no other frames.
    IpSkb,
    /// A socket buffer that starts at the Ethernet header.
    Skb,
}

/// The meaning of a return code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The [XDP verdict](crate::verdict::xdp) with the same effect on the packet.
    pub action: u32,
    /// The program asks the sender to slow down.
    pub congestion: bool,
}

impl ProgramType {
    /// The type of the programs in a section, if it is one that the engine runs.
    pub fn of_section(section: &str) -> Option<&'static Self> {
        let matches = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(prefix) => section.starts_with(prefix),
            None => (section.strip_prefix(pattern))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
        };
        ALL.iter().copied().find(|it| it.sections.iter().any(matches))
    }

    /// What Linux is told when such a program is loaded.
    pub fn load_type(&self, egress: bool) -> LoadType {
        LoadType {
            number: self.number,
            attach_type: self.attach_types[usize::from(egress)],
            flags: 0,
        }
    }

    /// Whether its programs may call a helper.
    pub fn may_call(&self, helper: &Helper) -> bool {
        self.helpers.contains(&helper.group)
    }

    /// What its programs get when they call a helper.
    pub fn version_of(&self, helper: &'static Helper) -> &'static Helper {
        self.own_helpers.iter().copied().find(|own| own.name == helper.name).unwrap_or(helper)
    }
}

impl PartialEq for ProgramType {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for ProgramType {}

impl fmt::Display for ProgramType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for ProgramType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
