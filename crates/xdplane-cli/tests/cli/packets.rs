//! Small captures to give to the binary, and a way to read what it writes.

use std::io::Cursor;

use xdplane_io::{CHUNK_LEN, Format, Precision, Reader, Source, Writer};

pub const SECOND: u64 = 1_000_000_000;

/// Where the IPv4 header has the TTL. Test programs take their orders from it.
pub const TTL: usize = 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub time: u64,
    pub data: Vec<u8>,
    pub original_len: u32,
}

impl Packet {
    pub fn new(time: u64, data: Vec<u8>) -> Self {
        Self { time, original_len: data.len() as u32, data }
    }

    /// 60 bytes of UDP from 10.0.0.1 to 10.0.0.2.
    pub fn udp(time: u64, ttl: u8) -> Self {
        let ethernet = [2, 0, 0, 0, 0, 0xb, 2, 0, 0, 0, 0, 0xa, 0x08, 0x00];
        let ip = [0x45, 0, 0, 46, 0, 0, 0, 0, ttl, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2];
        let udp = [0x04, 0xd2, 0, 53, 0, 26, 0, 0];
        Self::new(time, [&ethernet[..], &ip, &udp, &[0; 18]].concat())
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.data)
    }
}

/// A packet for each TTL, a second apart.
pub fn with_ttls(ttls: impl IntoIterator<Item = u8>) -> Vec<Packet> {
    (1..).zip(ttls).map(|(second, ttl)| Packet::udp(second * SECOND, ttl)).collect()
}

pub fn ttls(packets: &[Packet]) -> Vec<u8> {
    packets.iter().map(|packet| packet.data[TTL]).collect()
}

pub fn encode(packets: &[Packet]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Format::PCAP, Precision::Nano).unwrap();
    for packet in packets {
        writer.write(packet.time, &packet.data, packet.original_len).unwrap();
    }
    writer.finish().unwrap()
}

pub fn encode_with_link_type(packets: &[Packet], link_type: u32) -> Vec<u8> {
    let mut file = encode(packets);
    file[20..24].copy_from_slice(&link_type.to_le_bytes());
    file
}

pub fn decode(file: Vec<u8>) -> Vec<Packet> {
    let mut reader = Reader::new(Cursor::new(file)).unwrap();
    let (mut buffer, mut records, mut packets) = (vec![0; CHUNK_LEN], Vec::new(), Vec::new());
    while reader.next_chunk(&mut buffer, &mut records).unwrap() {
        packets.extend(records.iter().map(|record| Packet {
            time: record.timestamp,
            data: buffer[record.range()].to_vec(),
            original_len: record.original_len,
        }));
    }
    packets
}
