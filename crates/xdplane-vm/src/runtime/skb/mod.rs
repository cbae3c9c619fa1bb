//! A worker's state for programs that see a socket buffer, such as tc and `cgroup_skb` programs.

mod buffer;
mod fields;
pub(crate) mod headers;
pub(crate) mod tunnel;

pub(crate) use buffer::Skb;
pub use fields::{Cloned, Neighbour, SkbFields, Vlan};
pub(crate) use fields::{Hash, VALID_QUEUE, settle};
pub use tunnel::{Tunnel, TunnelKey};
use xdplane_abi::ProgramType;
use xdplane_abi::verdict::xdp;

use super::Frame;

/// The id of the root of Linux's cgroups, and of the cgroup that a replayed packet is in.
pub const ROOT_CGROUP: u64 = 1;

/// What the programs that have seen a packet made of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SkbVerdict {
    /// One of them dropped it, or faulted.
    pub refused: bool,
    /// One of them asked its sender to slow down.
    pub congestion: bool,
    /// What the last of them returned, if that was a tc program.
    pub code: i32,
    /// `skb->mark`
    pub mark: u32,
    /// `skb->priority`
    pub priority: u32,
    /// `skb->tstamp`
    pub departure: u64,
}

impl SkbVerdict {
    /// Takes in a program's return code, and gives the XDP verdict that has the same effect. `None`
    /// if Linux forbids the code.
    #[inline]
    pub fn add(&mut self, program_type: &ProgramType, code: u32, egress: bool) -> Option<u32> {
        let verdict = (program_type.verdict)(code, egress);
        self.refused |= verdict.is_none_or(|it| it.action == xdp::DROP);
        self.congestion |= verdict.is_some_and(|it| it.congestion);
        verdict.map(|it| it.action)
    }
}

/// Whose packets a program is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// The connected socket that the packet's headers imply. Each flow is a socket of its own.
    #[default]
    Flow,
    /// The socket with this cookie. Its addresses are still the packet's.
    Socket(u64),
    /// The blank socket that Linux makes for each test run.
    TestRun,
}

/// A worker's state for these programs. Whoever runs one sets where it runs, unless the defaults suit.
#[derive(Debug)]
pub struct SkbState {
    /// The direction, if not that of the program's section.
    pub egress: Option<bool>,
    /// The ids of the cgroups from the root down to the socket's.
    pub ancestry: Vec<u64>,
    /// The cgroup that the program is attached to, whose storage it uses.
    pub attached_to: u64,
    /// The socket.
    pub owner: Owner,
    /// The offsets and values of the words that a test run puts into the context of a batch's only
    /// packet. With any, a `cgroup_skb` program gets all that follows the Ethernet header, IP or not.
    pub given: Vec<(u32, u32)>,
    /// What other programs made of the next batch, if any have seen it. The run takes these.
    pub earlier: Vec<SkbVerdict>,
    /// One for each frame of the latest [`Program::run`](crate::Program::run) of such a program.
    pub verdicts: Vec<SkbVerdict>,
    /// As `earlier`, for the fields that only tc programs have.
    pub earlier_fields: Vec<SkbFields>,
    /// Those fields, for each frame of the latest run of a tc program.
    pub fields: Vec<SkbFields>,
    /// Their address and their number, for generated code. The number is zero between runs.
    pub(crate) fields_address: usize,
    pub(crate) fields_len: usize,
    /// The copies that it sent, in order.
    pub clones: Vec<Cloned>,
    /// `None` unless such a program is running.
    pub(crate) current: Option<Current>,
    /// How many packets they have seen.
    pub(crate) serial: u64,
    /// The last of `ancestry`, for generated code.
    pub(crate) cgroup: u64,
    /// Room for the frames as the program sees them.
    pub(crate) narrowed: Vec<Frame>,
}

impl Default for SkbState {
    fn default() -> Self {
        Self {
            egress: None,
            ancestry: vec![ROOT_CGROUP],
            attached_to: ROOT_CGROUP,
            owner: Owner::Flow,
            given: Vec::new(),
            earlier: Vec::new(),
            verdicts: Vec::new(),
            earlier_fields: Vec::new(),
            fields: Vec::new(),
            fields_address: 0,
            fields_len: 0,
            clones: Vec::new(),
            current: None,
            serial: 0,
            cgroup: ROOT_CGROUP,
            narrowed: Vec::new(),
        }
    }
}

/// What helpers need of the packets that the program is running on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Current {
    pub egress: bool,
    /// Whether they have MAC addresses, which are then at the frame's `head`.
    pub has_link: bool,
    /// Added to a packet's index, it gives the packet's number among all that have been seen.
    pub serial: u64,
}
