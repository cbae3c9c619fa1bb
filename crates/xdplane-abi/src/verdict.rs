//! The codes that programs return.

/// The values of `enum xdp_action`.
pub mod xdp {
    /// Drop the packet, because of an error.
    pub const ABORTED: u32 = 0;
    /// Drop the packet.
    pub const DROP: u32 = 1;
    /// Give the packet to the network stack.
    pub const PASS: u32 = 2;
    /// Send the packet out of the interface that received it.
    pub const TX: u32 = 3;
    /// Send the packet to the target that a redirect helper chose.
    pub const REDIRECT: u32 = 4;

    /// The name of each verdict, indexed by its code.
    pub const NAMES: [&str; 5] = ["ABORTED", "DROP", "PASS", "TX", "REDIRECT"];
    /// The name of each verdict in C, indexed by its code.
    pub const C_NAMES: [&str; 5] =
        ["XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX", "XDP_REDIRECT"];
}

/// The return codes of a tc program, which C calls `TC_ACT_*`.
pub mod tc {
    use super::xdp;

    /// Leave the decision to the next program.
    pub const UNSPEC: i32 = -1;
    /// Let the packet go on.
    pub const OK: i32 = 0;
    /// Drop the packet.
    pub const SHOT: i32 = 2;
    /// The program has dealt with the packet, which goes no further.
    pub const STOLEN: i32 = 4;
    /// Send the packet to the target that a redirect helper chose.
    pub const REDIRECT: i32 = 7;
    /// In software, the same as [`STOLEN`].
    pub const TRAP: i32 = 8;

    /// The XDP verdict that has the same effect as a code. Any other code lets the packet go on.
    #[inline]
    pub const fn action(code: i32) -> u32 {
        match code {
            SHOT | STOLEN | TRAP => xdp::DROP,
            REDIRECT => xdp::REDIRECT,
            _ => xdp::PASS,
        }
    }
}

/// The return codes of a `cgroup_skb` program.
pub mod cgroup_skb {
    /// Drop the packet.
    pub const DROP: u32 = 0;
    /// Keep the packet.
    pub const PASS: u32 = 1;
    /// On egress only, a bit to add to either code: ask the sender to slow down.
    pub const CONGESTION: u32 = 2;

    /// The name of each verdict, indexed by its code without `CONGESTION`.
    pub const NAMES: [&str; 2] = ["DROP", "PASS"];

    /// The highest code that Linux accepts in a direction.
    pub const fn highest(egress: bool) -> u32 {
        if egress { PASS | CONGESTION } else { PASS }
    }
}
