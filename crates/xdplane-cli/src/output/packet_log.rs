//! `--packets`: a JSON line for each packet.

use std::io::{self, BufWriter, Write};

use xdplane::replay::Packet;

use crate::format::listing::redirect_json;
use crate::process::console::json_string;

const BUFFER_LEN: usize = 128 << 10;

pub struct PacketLog<W: Write> {
    out: BufWriter<W>,
    hex: Vec<u8>,
}

impl<W: Write> PacketLog<W> {
    pub fn new(destination: W) -> Self {
        Self { out: BufWriter::with_capacity(BUFFER_LEN, destination), hex: Vec::new() }
    }

    /// Only the texts go through the JSON encoder. Hex needs no escapes, and is most of the bytes.
    pub fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        write!(self.out, r#"{{"n":{}"#, packet.number())?;
        if let Some(verdict) = packet.verdict() {
            self.hex.resize(packet.data().len() * 2, 0);
            hex::encode_to_slice(packet.data(), &mut self.hex).map_err(io::Error::other)?;
            write!(self.out, r#","verdict":"{}","data":""#, verdict.name())?;
            self.out.write_all(&self.hex)?;
            self.out.write_all(b"\"")?;
        }
        if packet.verdict().is_some() && packet.original_len() as usize > packet.data().len() {
            write!(self.out, r#","length":{}"#, packet.original_len())?;
        }
        if let Some(redirect) = packet.redirect() {
            write!(self.out, r#","redirect":{}"#, redirect_json(&redirect))?;
        }
        if let Some(unknown) = packet.unknown() {
            write!(self.out, r#","unknown":{}"#, json_string(unknown))?;
        }
        if packet.congestion() {
            self.out.write_all(br#","congestion":true"#)?;
        }
        for (name, number) in [("mark", packet.mark()), ("priority", packet.priority())] {
            if number != 0 {
                write!(self.out, r#","{name}":{number}"#)?;
            }
        }
        if let Some(fault) = packet.fault() {
            write!(self.out, r#","fault":{}"#, json_string(fault))?;
        }
        if let Some(reason) = packet.skipped() {
            write!(self.out, r#","skipped":{}"#, json_string(reason))?;
        }
        self.out.write_all(b"}\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
