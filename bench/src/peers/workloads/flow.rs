//! Synthetic flows, and their packets.

use etherparse::PacketBuilder;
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
        let link = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]);
        let ip = match self.is_v6 {
            true => link.ipv6(self.source, self.destination, 64),
            false => link.ipv4(padded(&[&self.source]), padded(&[&self.destination]), 64),
        };
        let (mut frame, from, to) =
            (Vec::with_capacity(len), self.source_port, self.destination_port);
        let written = if self.protocol == TCP {
            let headers = ip.tcp(from, to, 1, 1024).ack(1);
            let payload = vec![0; len - headers.size(0)];
            headers.write(&mut frame, &payload)
        } else {
            let headers = ip.udp(from, to);
            let payload = vec![0; len - headers.size(0)];
            headers.write(&mut frame, &payload)
        };
        written.expect("the payload fits");
        frame
    }
}

/// The parts end to end, cut or padded with zeros.
pub fn padded<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut bytes = parts.iter().copied().flatten().copied();
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}
