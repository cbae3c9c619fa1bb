//! `bpf_fib_lookup` and `bpf_check_mtu`, answered from a routes file.

mod file;
#[cfg(target_os = "linux")]
mod linux;
mod unknowns;

use std::net::IpAddr;

use xdplane::Routes;

use crate::common::{builder, compile, run_on_both};

/// The packet is a `struct bpf_fib_lookup`, then the flags, then room for the result.
const FIB_LOOKUP: &str = r#"
    struct request { struct bpf_fib_lookup query; __u32 flags; int result; };
    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(struct request, request, 1);
        struct bpf_fib_lookup query = request->query;
        request->result = bpf_fib_lookup(ctx, &query, sizeof(query), request->flags);
        request->query = query;
        return XDP_PASS;
    }"#;

const DIRECT: u32 = 1;
const OUTPUT: u32 = 2;
const SKIP_NEIGHBOUR: u32 = 4;
const TABLE: u32 = 8;
const SOURCE: u32 = 16;
const MARK: u32 = 32;

#[derive(Clone, Copy, Debug)]
struct Query {
    to: IpAddr,
    from: u8,
    mark: u32,
    interface: u32,
    len: u16,
    flags: u32,
    table: u32,
}

impl Query {
    fn to(address: &str) -> Self {
        Self {
            to: address.parse().unwrap(),
            from: 0x20,
            mark: 0,
            interface: 1,
            len: 0,
            flags: 0,
            table: 0,
        }
    }

    fn packet(&self) -> Vec<u8> {
        let (family, address) = match self.to {
            IpAddr::V4(address) => (2, address.octets().to_vec()),
            IpAddr::V6(address) => (10, address.octets().to_vec()),
        };
        let mut packet = vec![0; 72];
        let mut set = |at: usize, bytes: &[u8]| packet[at..at + bytes.len()].copy_from_slice(bytes);
        set(0, &[family]);
        set(6, &self.len.to_le_bytes());
        set(8, &self.interface.to_le_bytes());
        set(16, &[self.from, 1, 2, 3]);
        set(32, &address);
        set(48, &self.table.to_le_bytes());
        set(52, &self.mark.to_le_bytes());
        set(64, &self.flags.to_le_bytes());
        packet
    }
}

/// The helper's result by name, and after a success `INTERFACE NEXT-HOP SOURCE-MAC>MAC MTU`,
/// with the last byte of each MAC address.
fn summary(packet: &[u8]) -> String {
    const NAMES: &str = "success blackhole unreachable prohibit not-forwarded disabled tunnel \
        no-neighbour too-big no-source";
    let word = |at: usize| i32::from_le_bytes(packet[at..at + 4].try_into().unwrap());
    let next: IpAddr = match packet[0] {
        2 => <[u8; 4]>::try_from(&packet[32..36]).unwrap().into(),
        _ => <[u8; 16]>::try_from(&packet[32..48]).unwrap().into(),
    };
    let mtu = u16::from_le_bytes([packet[6], packet[7]]);
    match word(68) {
        0 => format!("{} {next} {:x}>{:x} {mtu}", word(8), packet[57], packet[63]),
        code => NAMES.split(' ').nth(code as usize).map_or(code.to_string(), String::from),
    }
}

fn answers(routes: &Routes, queries: &[Query]) -> Option<Vec<String>> {
    let packets: Vec<_> = queries.iter().map(Query::packet).collect();
    let outcomes = run_on_both(&builder(&compile(FIB_LOOKUP)?).routes(routes), &packets);
    Some(outcomes.iter().map(|outcome| summary(outcome.data())).collect())
}
