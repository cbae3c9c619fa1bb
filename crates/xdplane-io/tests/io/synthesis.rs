//! Builds capture files byte by byte, sharing no code with the reader or the writer.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub const MICRO: u32 = 0xa1b2_c3d4;
pub const NANO: u32 = 0xa1b2_3c4d;
pub const MODIFIED: u32 = 0xa1b2_cd34;

/// Whether a file is big-endian.
#[derive(Clone, Copy)]
pub struct Order(pub bool);

pub const LITTLE: Order = Order(false);
pub const BIG: Order = Order(true);

impl Order {
    pub fn halves(self, values: &[u16]) -> Vec<u8> {
        values.iter().flat_map(|v| if self.0 { v.to_be_bytes() } else { v.to_le_bytes() }).collect()
    }

    pub fn words(self, values: &[u32]) -> Vec<u8> {
        values.iter().flat_map(|v| if self.0 { v.to_be_bytes() } else { v.to_le_bytes() }).collect()
    }

    pub fn long(self, value: i64) -> [u8; 8] {
        if self.0 { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    pub fn pcap_header(self, magic: u32, link: u32) -> Vec<u8> {
        [self.words(&[magic]), self.halves(&[2, 4]), self.words(&[0, 0, 65_535, link])].concat()
    }

    pub fn pcap_record(self, seconds: u32, ticks: u32, data: &[u8], original: u32) -> Vec<u8> {
        [&self.words(&[seconds, ticks, data.len() as u32, original]), data].concat()
    }

    pub fn block(self, kind: u32, body: &[u8]) -> Vec<u8> {
        let body = padded(body);
        let len = body.len() as u32 + 12;
        [self.words(&[kind, len]), body, self.words(&[len])].concat()
    }

    pub fn option(self, code: u16, value: &[u8]) -> Vec<u8> {
        [self.halves(&[code, value.len() as u16]), padded(value)].concat()
    }

    pub fn section(self) -> Vec<u8> {
        let body = [self.words(&[0x1a2b_3c4d]), self.halves(&[1, 0]), vec![0xff; 8]].concat();
        self.block(0x0a0d_0d0a, &body)
    }

    pub fn interface(self, link: u16, snap_len: u32, options: &[u8]) -> Vec<u8> {
        self.block(1, &[&self.halves(&[link, 0]), &self.words(&[snap_len]), options].concat())
    }

    pub fn enhanced(self, interface: u32, ticks: u64, data: &[u8], options: &[u8]) -> Vec<u8> {
        let len = data.len() as u32;
        let header = self.words(&[interface, (ticks >> 32) as u32, ticks as u32, len, len]);
        self.block(6, &[&header, &padded(data), options].concat())
    }

    pub fn simple(self, data: &[u8], original: u32) -> Vec<u8> {
        self.block(3, &[&self.words(&[original]), data].concat())
    }

    /// A section with one Ethernet interface, then `blocks`.
    pub fn pcapng(self, blocks: &[Vec<u8>]) -> Vec<u8> {
        [self.section(), self.interface(1, 0, &[]), blocks.concat()].concat()
    }
}

fn padded(bytes: &[u8]) -> Vec<u8> {
    let mut padded = bytes.to_vec();
    padded.resize(bytes.len().next_multiple_of(4), 0);
    padded
}

/// An ordinary pcap file of whole packets.
pub fn pcap(link: u32, packets: &[Vec<u8>]) -> Vec<u8> {
    let records = packets.iter().flat_map(|data| LITTLE.pcap_record(1, 0, data, data.len() as u32));
    LITTLE.pcap_header(MICRO, link).into_iter().chain(records).collect()
}

/// Bytes in which a shift or a mix-up shows.
pub fn frame(len: usize) -> Vec<u8> {
    (0..len).map(|at| ((at + len) % 251) as u8).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
