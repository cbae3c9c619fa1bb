//! The addresses of the structures that a program reaches through its context or a helper.
//!
//! They are in an address space of their own: the context is at zero, and each further structure is
//! one `SPACING` above the last. An address therefore names both a structure and a field.

pub(crate) const SPACING: u32 = 1 << 20;

/// The address of the socket that `skb->sk` points to.
pub const COMMON_SOCKET: u32 = SPACING;
/// The address of the socket that `bpf_sk_fullsock` returns.
pub const FULL_SOCKET: u32 = 2 * SPACING;
