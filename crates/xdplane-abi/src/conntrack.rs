//! The constants of Linux's connection tracking.

/// Where the fields of `struct nf_conn` are in the engine. Linux promises no layout, so programs find
/// them by CO-RE. This one is that of a 64-bit kernel as distributions configure it.
#[expect(missing_docs, reason = "each is named after its field")]
pub mod nf_conn {
    pub const SIZE: u32 = 248;
    pub const TIMEOUT: u32 = 8;
    pub const ZONE: u32 = 12;
    /// One `struct nf_conntrack_tuple_hash` for each direction.
    pub const TUPLEHASH: u32 = 16;
    pub const TUPLEHASH_SIZE: u32 = 56;
    /// Within each of those.
    pub const TUPLE: u32 = 16;
    pub const STATUS: u32 = 128;
    pub const MARK: u32 = 168;
    pub const PROTO: u32 = 184;
    /// Within `proto.tcp`.
    pub const TCP_STATE: u32 = 40;
}

/// The bits of a connection's `status`, without their prefix `IPS_`.
#[expect(missing_docs, reason = "each has its name in Linux")]
pub mod status {
    pub const EXPECTED: u32 = 1;
    pub const SEEN_REPLY: u32 = 1 << 1;
    pub const ASSURED: u32 = 1 << 2;
    pub const CONFIRMED: u32 = 1 << 3;
    pub const SRC_NAT: u32 = 1 << 4;
    pub const DST_NAT: u32 = 1 << 5;
    pub const SRC_NAT_DONE: u32 = 1 << 7;
    pub const DST_NAT_DONE: u32 = 1 << 8;
    pub const DYING: u32 = 1 << 9;
    pub const FIXED_TIMEOUT: u32 = 1 << 10;
    pub const HELPER: u32 = 1 << 13;
    pub const OFFLOAD: u32 = 1 << 14;
    pub const HW_OFFLOAD: u32 = 1 << 15;
}

/// The states of a TCP connection, by number, as `conntrack -L` names them.
pub const TCP_STATES: [&str; 10] = [
    "NONE",
    "SYN_SENT",
    "SYN_RECV",
    "ESTABLISHED",
    "FIN_WAIT",
    "CLOSE_WAIT",
    "LAST_ACK",
    "TIME_WAIT",
    "CLOSE",
    "SYN_SENT2",
];
