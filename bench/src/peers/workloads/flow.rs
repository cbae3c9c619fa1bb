//! Synthetic flows, and their packets.

use etherparse::{IpHeaders, PacketBuilder, PacketBuilderStep};
use fastrand::Rng;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

/// An IPv4 address takes the first 4 bytes of 16.
#[derive(Clone, Copy)]
pub struct Flow {
    pub is_v6: bool,
    pub protocol: u8,
    pub source: [u8; 16],
    pub destination: [u8; 16],
    pub source_port: u16,
    pub destination_port: u16,
}

impl Flow {
    pub fn random(rng: &mut Rng, is_v6: bool, protocol: u8) -> Self {
        let [source, destination] = [(); 2].map(|()| match is_v6 {
            true => (1 << 125 | rng.u128(..) >> 3).to_be_bytes(),
            false => padded(&[&rng.u32(..).to_be_bytes()]),
        });
        let [source_port, destination_port] = [(); 2].map(|()| rng.u16(1024..));
        Self { is_v6, protocol, source, destination, source_port, destination_port }
    }

    /// A fifth are IPv6, and three in five TCP.
    pub fn mixed(rng: &mut Rng) -> Self {
        let (is_v6, is_tcp) = (rng.u8(..5) == 0, rng.u8(..5) < 3);
        Self::random(rng, is_v6, if is_tcp { TCP } else { UDP })
    }

    /// A new client of the same service.
    pub fn client(self, rng: &mut Rng) -> Self {
        let Self { source, source_port, .. } = Self::random(rng, self.is_v6, self.protocol);
        Self { source, source_port, ..self }
    }

    pub fn ports(&self) -> [u8; 4] {
        padded(&[&self.source_port.to_be_bytes(), &self.destination_port.to_be_bytes()])
    }

    /// A frame of `len` bytes, which must hold the headers. A TCP segment acknowledges.
    pub fn packet(&self, len: usize) -> Vec<u8> {
        let headers =
            14 + if self.is_v6 { 40 } else { 20 } + if self.protocol == TCP { 20 } else { 8 };
        self.with_payload(&vec![0; len - headers])
    }

    pub fn with_payload(&self, payload: &[u8]) -> Vec<u8> {
        let (mut frame, from, to) = (Vec::new(), self.source_port, self.destination_port);
        let written = match self.protocol {
            TCP => self.ip().tcp(from, to, 1, 1024).ack(1).write(&mut frame, payload),
            _ => self.ip().udp(from, to).write(&mut frame, payload),
        };
        written.expect("the payload fits");
        frame
    }

    /// A SYN with the options that Linux sends: MSS, SACK, timestamps and window scaling.
    pub fn syn(&self, rng: &mut Rng) -> Vec<u8> {
        let (size, time) = (rng.u16(1200..=1460).to_be_bytes(), rng.u32(..).to_be_bytes());
        let options =
            padded::<20>(&[&[2, 4], &size, &[4, 2, 8, 10], &time, &[0; 4], &[1, 3, 3, 7]]);
        let tcp = self.ip().tcp(self.source_port, self.destination_port, rng.u32(..), 64240).syn();
        let mut frame = Vec::new();
        let tcp = tcp.options_raw(&options).expect("the options fit");
        tcp.write(&mut frame, &[]).expect("there is no payload");
        frame
    }

    fn ip(&self) -> PacketBuilderStep<IpHeaders> {
        let link = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]);
        match self.is_v6 {
            true => link.ipv6(self.source, self.destination, 64),
            false => link.ipv4(padded(&[&self.source]), padded(&[&self.destination]), 64),
        }
    }
}

/// The parts end to end, cut or padded with zeros.
pub fn padded<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut bytes = parts.iter().copied().flatten().copied();
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}
