//! Linux's two load balancers for tc, with their maps filled so that packets take their long paths.

use anyhow::Result;
use fastrand::Rng;
use xdplane::Verdict;
use xdplane::unstable::bench::Layout;

use super::flow::{Flow, TCP, UDP, padded};
use super::{WARM, Workload, corpus, pick, several};

const LEN: usize = 128;

fn workload(object: &str, function: &str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    let workload = corpus::object("-6.12", &format!("programs/{object}.o"), packets)?;
    let takes_long_path = |code, _: &[u8]| code == Verdict::Redirect.code();
    Ok(Workload { layout: Layout::Copied, takes_long_path, ..workload }
        .configured(|it| it.program(function)))
}

/// Every map is full: 12 services, and 5 servers of which one is IPv6.
pub fn l4lb(rng: &mut Rng) -> Result<Workload> {
    const SERVICES: u8 = 12;
    const SERVERS: u8 = 5;
    let services = several(SERVICES.into(), || Flow::mixed(rng));
    let packets = several(WARM, || pick(rng, &services).client(rng).packet(LEN));
    let addresses = services.iter().zip(0..).map(|(service, number)| {
        let port = service.destination_port.to_be_bytes();
        let key = padded::<24>(&[&service.destination, &port, &[0, 0, service.protocol]]);
        (key, padded::<8>(&[&[0; 4], &[number]]))
    });
    let index = |number: u8| padded::<4>(&[&[number]]);
    let server = |n| (index(n), padded::<20>(&[&[10, 1, 2, n], &[0; 12], &[u8::from(n == 0)]]));
    Ok(Workload { written: &["stats"], ..workload("test_l4lb", "balancer_ingress", packets)? }
        .with_entries("vip_map", addresses)
        .with_entries("ch_rings", (0..2 * SERVICES).map(|n| (index(n), index(n % SERVERS))))
        .with_entries("reals", (0..SERVERS).map(server))
        .with_entries("ctl_array", [1, 2].map(|n| (index(n), padded::<8>(&[&[1]])))))
}

/// Every packet is a SYN in GUE. Half are for this host, and half for the next hop. None needs a socket
/// lookup, which would cost the kernel time and the engine none.
pub fn cls_redirect(rng: &mut Rng) -> Result<Workload> {
    const FORWARD_SYN: u8 = 1 << 3;
    const ADDRESS: [u8; 4] = [10, 0, 0, 1];
    const PORT: u16 = 7777;
    let packets = several(WARM, || {
        let inner = Flow { protocol: TCP, ..Flow::mixed(rng) };
        let (protocol, flags) = (if inner.is_v6 { 41 } else { 4 }, FORWARD_SYN * rng.u8(..2));
        let gue = [2, protocol, 0, 0, flags, 0, 0, 1, 10, 0, 0, 2];
        let outer = Flow::random(rng, false, UDP);
        Flow { destination: padded(&[&ADDRESS]), destination_port: PORT, ..outer }
            .with_payload(&[&gue, &inner.syn(rng)[14..]].concat())
    });
    let workload = workload("test_cls_redirect", "cls_redirect", packets)?.configured(|it| {
        it.set_bytes("ENCAPSULATION_IP", ADDRESS)
            .set_bytes("ENCAPSULATION_PORT", PORT.to_be_bytes())
    });
    Ok(Workload { written: &["metrics_map"], ..workload })
}
