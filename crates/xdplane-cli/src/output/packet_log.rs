//! `--packets`: a JSON line for each packet.

use std::fmt::Display;

use xdplane::replay::Packet;
use xdplane::unstable::digits;

use crate::format::listing::RedirectJson;
use crate::process::console::json_string;

#[inline]
pub fn append(packet: &Packet<'_>, line: &mut Vec<u8>) {
    number(br#"{"n":"#, packet.number(), line);
    if let Some(verdict) = packet.verdict() {
        line.extend_from_slice(br#","verdict":""#);
        line.extend_from_slice(verdict.name().as_bytes());
        line.extend_from_slice(br#"","data":""#);
        digits::hex(packet.data(), line);
        line.push(b'"');
        if packet.original_len() as usize > packet.data().len() {
            number(br#","length":"#, packet.original_len().into(), line);
        }
    }
    if let Some(redirect) = packet.redirect() {
        line.extend_from_slice(br#","redirect":"#);
        let written = serde_json::to_writer(&mut *line, &RedirectJson(&redirect));
        written.expect("writing to memory never fails");
    }
    if let Some(unknown) = packet.unknown() {
        text(br#","unknown":"#, unknown, line);
    }
    if packet.congestion() {
        line.extend_from_slice(br#","congestion":true"#);
    }
    if packet.mark() != 0 {
        number(br#","mark":"#, packet.mark().into(), line);
    }
    if packet.priority() != 0 {
        number(br#","priority":"#, packet.priority().into(), line);
    }
    if let Some(fault) = packet.fault() {
        text(br#","fault":"#, fault, line);
    }
    if let Some(reason) = packet.skipped() {
        text(br#","skipped":"#, reason, line);
    }
    line.extend_from_slice(b"}\n");
}

#[inline]
fn number(label: &[u8], number: u64, line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    digits::decimal(number, line);
}

#[cold]
fn text(label: &[u8], text: impl Display, line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    line.extend_from_slice(json_string(text).as_bytes());
}
