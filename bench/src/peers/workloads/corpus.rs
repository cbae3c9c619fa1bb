//! Programs that others wrote, with their maps filled so that packets take their long paths.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fastrand::Rng;
use xdplane::unstable::bench::Layout;
use xdplane::{Object, Verdict};

use super::flow::{Flow, TCP, UDP, padded};
use super::{WARM, Workload, linux, pick, several};
use crate::peers::clang::Cpu;

const LEN: usize = 128;
const SERVICES: usize = 200;

fn corpus(name: &str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    object("", name, packets)
}

/// An object in the folder whose name is the corpus's, followed by `suffix`.
pub fn object(suffix: &str, name: &str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/corpus");
    let corpus = PathBuf::from(std::env::var_os("XDPLANE_CORPUS").unwrap_or(default.into()));
    let mut folder = corpus.components().as_path().as_os_str().to_owned();
    folder.push(suffix);
    let path = PathBuf::from(folder).join(name);
    ensure!(path.exists(), "{} is absent; XDPLANE_CORPUS names the corpus", path.display());
    Ok(Workload::new(&Object::open(path)?, packets))
}

/// The C from which the corpus builds one of Linux's selftests.
fn selftest_source(name: &str) -> Result<PathBuf> {
    const FILES: [&str; 4] = [
        "progs/test_xdp.c",
        "progs/test_xdp_noinline.c",
        "progs/xdpwall.c",
        "test_iptunnel_common.h",
    ];
    Ok(linux::unpack("6.1", &FILES)?.join(format!("{name}.c")))
}

fn selftest(name: &str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    let workload = corpus(&format!("selftests/{name}.o"), packets)?;
    Ok(Workload { source: selftest_source(name).map_err(|why| format!("{why:#}")), ..workload })
}

/// xdpwall ignores what its lookups find, so a compiler that knows them to have no effect removes
/// them. In this version the verdict depends on the parity of all the results.
fn firewall_source() -> Result<PathBuf> {
    const CONDITION: &str = "match_info.is_tcp && ";
    const RESULTS: &str = "v4_src_ip v6_src_ip v4_src_prefix v4_dst_prefix tcp_dp udp_sp udp_dp";
    let original = selftest_source("xdpwall")?;
    let text = fs::read_to_string(&original)?;
    ensure!(text.matches(CONDITION).count() == 1, "{} has changed", original.display());
    let parity = RESULTS.split(' ').map(|it| format!(" ^ match_info.{it}_match"));
    let condition = format!("(match_info.is_tcp{}) && ", parity.collect::<String>());
    let changed = original.with_file_name("firewall.c");
    fs::write(&changed, text.replace(CONDITION, &condition))?;
    Ok(changed)
}

fn packets(flows: &[Flow]) -> Vec<Vec<u8>> {
    flows.iter().map(|flow| flow.packet(LEN)).collect()
}

fn has_grown(_: u32, packet: &[u8]) -> bool {
    packet.len() > LEN
}

/// Nine packets in ten are for a service that has a tunnel.
pub fn tunnel(rng: &mut Rng) -> Result<Workload> {
    let services = several(SERVICES, || Flow::mixed(rng));
    let flows = several(WARM, || match rng.u8(..10) {
        0 => Flow::mixed(rng),
        _ => pick(rng, &services).client(rng),
    });
    let tunnels = services.iter().map(|service| {
        let family = if service.is_v6 { 10_u16 } else { 2 }.to_ne_bytes();
        let port = service.destination_port.to_be_bytes();
        let key = padded::<24>(&[&service.destination, &port, &family, &[service.protocol]]);
        (key, padded::<40>(&[&[0xf1; 16], &[0xe2; 16], &family, &[2; 6]]))
    });
    let workload = selftest("test_xdp", packets(&flows))?.with_entries("vip2tnl", tunnels);
    Ok(Workload {
        layout: Layout::Copied,
        written: &["rxcnt"],
        takes_long_path: has_grown,
        ..workload
    })
}

/// Established TCP connections, to 32 servers of which a quarter are IPv6.
pub fn balancer(rng: &mut Rng) -> Result<Workload> {
    let services = several(SERVICES, || Flow::random(rng, false, TCP));
    let mut flows = several(WARM, || pick(rng, &services).client(rng));
    let addresses = services.iter().zip(0_u32..).map(|(service, number)| {
        let port = service.destination_port.to_be_bytes();
        let key = padded::<24>(&[&service.destination, &port, &[0, 0, TCP]]);
        (key, padded::<8>(&[&[0; 4], &number.to_ne_bytes()]))
    });
    let servers = (0..32).map(|n| {
        (padded::<4>(&[&[n]]), padded::<20>(&[&[10, 1, 2, n], &[0; 12], &[u8::from(n < 8)]]))
    });
    let connection = |flow: &Flow| {
        let key = padded::<40>(&[&flow.source, &flow.destination, &flow.ports(), &[TCP]]);
        (key, padded::<16>(&[&[rng.u8(..32)]]))
    };
    let connections: Vec<_> = flows.iter().map(connection).collect();
    rng.shuffle(&mut flows);
    let workload = selftest("test_xdp_noinline", packets(&flows))?
        // Linux shares the entries out among the CPUs, and one CPU's must hold them all.
        .configured(|it| it.program("balancer_ingress_v4").map_size("lru_cache", 1 << 20))
        .with_entries("ctl_array", [([0; 4], [2; 8])])
        .with_entries("reals", servers)
        .with_entries("vip_map", addresses)
        .with_entries("lru_cache", connections);
    let written = &["stats", "lru_cache"];
    Ok(Workload { layout: Layout::Copied, written, takes_long_path: has_grown, ..workload })
}

/// Every packet is tunnelled, and half come from a listed source. Its maps hold 16 entries each.
pub fn firewall(rng: &mut Rng) -> Result<Workload> {
    let [v4, v6] = [false, true].map(|is_v6| several(16, || Flow::random(rng, is_v6, TCP)));
    let packets = several(WARM, || {
        let mut flow = Flow::mixed(rng);
        if rng.bool() {
            flow.source = pick(rng, if flow.is_v6 { &v6 } else { &v4 }).source;
            flow.destination_port = rng.u16(..16);
        }
        in_gue(&flow.packet(LEN - 48))
    });
    let prefixes = v4.iter().zip(9..).map(|(flow, length)| {
        let prefix = padded::<8>(&[&[length, 0, 0, 0], &flow.source]);
        (prefix, padded::<12>(&[&prefix, &[1]]))
    });
    let ports = (0..16_u32).map(u32::to_ne_bytes);
    let takes_long_path = |code, _: &[u8]| code == Verdict::Pass.code();
    Ok(Workload { takes_long_path, ..Workload::compiled(firewall_source()?, Cpu::V3, packets)? }
        .with_entries("v4_addr_map", v4.iter().map(|flow| (&flow.source[..4], [1])))
        .with_entries("v6_addr_map", v6.iter().map(|flow| (flow.source, [1])))
        .with_entries("v4_lpm_val_map", prefixes)
        .with_entries("tcp_port_map", ports.clone().map(|port| (port, [1])))
        .with_entries("udp_port_map", ports.map(|port| (port, [1, 0]))))
}

/// Puts a frame's IP packet in IPv6 and UDP to port 6666.
fn in_gue(frame: &[u8]) -> Vec<u8> {
    let outer = Flow { destination_port: 6666, ..Flow::random(&mut Rng::with_seed(0), true, UDP) };
    let mut wrapped = outer.packet(LEN);
    wrapped[62..].copy_from_slice(&frame[14..]);
    wrapped
}

/// With every feature. A tenth of the packets match an address; the rest meet every list.
pub fn xdp_filter(rng: &mut Rng) -> Result<Workload> {
    /// As source or destination, in TCP or UDP.
    const ANY: [u8; 8] = 0b1111_u64.to_le_bytes();
    let listed = several(5000, || Flow::mixed(rng));
    let flows =
        several(WARM, || if rng.u8(..10) == 0 { pick(rng, &listed) } else { Flow::mixed(rng) });
    let (v6, v4): (Vec<&Flow>, Vec<_>) = listed.iter().partition(|flow| flow.is_v6);
    let written = &["xdp_stats_map", "filter_ipv4", "filter_ipv6", "filter_ports"];
    let takes_long_path = |code, _: &[u8]| code == Verdict::Drop.code();
    Ok(Workload {
        written,
        takes_long_path,
        ..corpus("xdp-tools/xdpfilt_alw_all.o", packets(&flows))?
    }
    .with_entries("filter_ipv4", v4.iter().map(|flow| (&flow.source[..4], ANY)))
    .with_entries("filter_ipv6", v6.iter().map(|flow| (flow.source, ANY)))
    .with_entries("filter_ethernet", (0..100).map(|n| ([6, 0, 0, 0, 0, n], ANY)))
    .with_entries("filter_ports", (1..100).map(|n| ([0, n, 0, 0], ANY))))
}
