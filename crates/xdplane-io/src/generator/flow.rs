//! One conversation from a client to a server, and the headers of its packets.

use etherparse::{
    ArpHardwareId, ArpOperation, ArpPacket, EtherType, IpHeaders, PacketBuilder, PacketBuilderStep,
    VlanId,
};

use super::random::Random;
use super::size::MIN_SIZE;

const ROUTER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const SERVER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// Documentation prefixes. The last four bytes of each address are stamped in later.
const CLIENTS_V6: [u8; 16] = [0x20, 0x01, 0x0d, 0xb8, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const SERVERS_V6: [u8; 16] = [0x20, 0x01, 0x0d, 0xb8, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// Repeats make a port more likely.
const TCP_PORTS: [u16; 12] = [443, 443, 443, 443, 443, 443, 80, 80, 80, 22, 25, 8080];
const UDP_PORTS: [u16; 8] = [443, 443, 443, 443, 53, 53, 514, 5201];

/// The longest run of headers: Ethernet, a VLAN tag, IPv6 and TCP.
pub(super) const MAX_HEADERS_LEN: u16 = 78;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Tcp,
    Udp,
    Icmp,
    Arp,
}

/// Which headers a packet has.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub protocol: Protocol,
    pub ipv6: bool,
    pub vlan: bool,
}

impl Shape {
    pub const ARP: Self = Self { protocol: Protocol::Arp, ipv6: false, vlan: false };

    pub fn network_at(self) -> u8 {
        if self.vlan { 18 } else { 14 }
    }

    pub fn transport_at(self) -> u8 {
        self.network_at() + if self.ipv6 { 40 } else { 20 }
    }

    pub fn headers_len(self) -> u16 {
        match self.protocol {
            Protocol::Tcp => u16::from(self.transport_at()) + 20,
            Protocol::Udp | Protocol::Icmp => u16::from(self.transport_at()) + 8,
            Protocol::Arp => u16::from(self.network_at()) + 28,
        }
    }

    pub fn describe(self) -> String {
        let network = if self.ipv6 { "IPv6" } else { "IPv4" };
        let tag = if self.vlan { " with a VLAN tag" } else { "" };
        format!("{} over {network}{tag}", format!("{:?}", self.protocol).to_uppercase())
    }
}

pub(super) struct Flow {
    pub shape: Shape,
    /// The last byte of the server's address.
    pub server: u8,
    vlan: VlanId,
    ttl: u8,
    client_port: u16,
    server_port: u16,
    sequence: u32,
    acknowledged: u32,
}

impl Flow {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let ports = if shape.protocol == Protocol::Tcp { &TCP_PORTS[..] } else { &UDP_PORTS };
        Self {
            shape,
            server: 1 + random.below(16) as u8,
            vlan: VlanId::try_new(random.pick(&[10, 20, 100, 200])).expect("twelve bits"),
            ttl: random.pick(&[64, 64, 128]) - random.below(16) as u8,
            client_port: 49_152 + random.below(16_384) as u16,
            server_port: random.pick(ports),
            sequence: random.u32(),
            acknowledged: random.u32(),
        }
    }

    /// Writes the flow's next packet for a frame of `len` bytes, up to any Ethernet padding.
    /// The payload comes from `zeros`, and the bytes of the addresses that vary are left zero.
    pub fn write_next(&mut self, len: u16, zeros: &[u8], random: &mut Random, out: &mut Vec<u8>) {
        let payload = &zeros[..usize::from(len - self.shape.headers_len())];
        let (id, count) = (self.client_port, self.sequence as u16);
        let written = match self.shape.protocol {
            Protocol::Arp => return write_arp_request(out),
            Protocol::Tcp => return self.write_tcp(len, payload, random, out),
            Protocol::Udp => self.ip().udp(self.client_port, self.server_port).write(out, payload),
            Protocol::Icmp if self.shape.ipv6 => {
                self.ip().icmpv6_echo_request(id, count).write(out, payload)
            }
            Protocol::Icmp => self.ip().icmpv4_echo_request(id, count).write(out, payload),
        };
        written.expect("a frame of 65,535 bytes at most fits IP's lengths");
        self.sequence = self.sequence.wrapping_add(1);
    }

    fn write_tcp(&mut self, len: u16, payload: &[u8], random: &mut Random, out: &mut Vec<u8>) {
        // The shortest frames on a real link are bare segments, padded.
        let payload = if len == MIN_SIZE { &[] } else { payload };
        let tcp = self.ip().tcp(self.client_port, self.server_port, self.sequence, 64_240);
        let tcp = match (len <= MAX_HEADERS_LEN, random.below(100)) {
            (true, 0..8) => tcp.syn(),
            (true, 8..14) => tcp.ack(self.acknowledged).fin(),
            (true, 14) => tcp.ack(self.acknowledged).rst(),
            (_, 50..) if !payload.is_empty() => tcp.ack(self.acknowledged).psh(),
            _ => tcp.ack(self.acknowledged),
        };
        tcp.write(out, payload).expect("a frame of 65,535 bytes at most fits IP's lengths");
        self.sequence = self.sequence.wrapping_add(payload.len() as u32);
    }

    fn ip(&self) -> PacketBuilderStep<IpHeaders> {
        let ethernet = PacketBuilder::ethernet2(ROUTER_MAC, SERVER_MAC);
        match (self.shape.vlan, self.shape.ipv6) {
            (false, false) => ethernet.ipv4([0; 4], [0; 4], self.ttl),
            (false, true) => ethernet.ipv6(CLIENTS_V6, SERVERS_V6, self.ttl),
            (true, false) => ethernet.single_vlan(self.vlan).ipv4([0; 4], [0; 4], self.ttl),
            (true, true) => ethernet.single_vlan(self.vlan).ipv6(CLIENTS_V6, SERVERS_V6, self.ttl),
        }
    }
}

fn write_arp_request(out: &mut Vec<u8>) {
    let (hardware, operation) = (ArpHardwareId::ETHERNET, ArpOperation::REQUEST);
    let request = ArpPacket::new(
        hardware,
        EtherType::IPV4,
        operation,
        &ROUTER_MAC,
        &[0; 4],
        &[0; 6],
        &[0; 4],
    )
    .expect("addresses of matching lengths");
    let frame = PacketBuilder::ethernet2(ROUTER_MAC, [0xff; 6]).arp(request);
    frame.write(out).expect("a vector takes any bytes");
}
