//! The packets of a step: by field, in hex, or from a capture.

use std::path::Path;
use std::time::Duration;

use xdplane_io::{CHUNK_LEN, Reader, Source};

use super::build;
use super::node::Node;
use crate::{Error, ErrorKind, Result};

const MAX_CAPTURE_BYTES: usize = 256 << 20;

/// How long after the step's first a frame comes, its saved bytes, and its length.
pub(super) type Timed = (Duration, Vec<u8>, usize);

pub(super) fn read(packet: &Node, folder: &Path) -> Result<Vec<Timed>> {
    let frame = match (packet.is_table(), packet.get("hex"), packet.get("capture")) {
        (false, ..) => build::bytes(packet)?,
        (_, Some(hex), _) => packet.only("hex").and_then(|_| build::bytes(hex))?,
        (_, _, Some(capture)) => {
            let number = packet.only("capture number")?.get("number").map(Node::number);
            let path = folder.join(capture.string()?);
            let frames = from_capture(&path, number.transpose()?);
            return capture.check(frames.map_err(|error| error.about(path.display())));
        }
        _ if let Some(number) = packet.get("number") => {
            return Err(number.error("`number` needs a `capture`"));
        }
        _ => build::frame(packet)?,
    };
    let len = frame.len();
    build::check_length(packet, len).map(|()| vec![(Duration::ZERO, frame, len)])
}

fn from_capture(path: &Path, number: Option<u64>) -> Result<Vec<Timed>> {
    let bad = |problem: &dyn std::fmt::Display| Error::new(ErrorKind::BadFile, problem);
    let mut reader = Reader::open(path).map_err(|error| bad(&error))?;
    let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
    let (mut frames, mut first, mut size) = (Vec::new(), None, 0);
    while reader.next_chunk(&mut buffer, &mut records).map_err(|error| bad(&error))? {
        for record in records.iter().filter(|record| number.is_none_or(|n| n == record.number)) {
            if let Some(why) = record.skip {
                return Err(bad(&format_args!("packet {} cannot run: {why}", record.number)));
            }
            let after = record.timestamp.saturating_sub(*first.get_or_insert(record.timestamp));
            frames.push((
                Duration::from_nanos(after),
                buffer[record.range()].to_vec(),
                record.original_len as usize,
            ));
            size += record.range().len();
        }
        if size > MAX_CAPTURE_BYTES {
            return Err(bad(&format_args!("a spec takes up to {} MiB", MAX_CAPTURE_BYTES >> 20)));
        }
        if number.is_some() && !frames.is_empty() {
            break;
        }
    }
    match (frames.is_empty(), number) {
        (true, Some(number)) => Err(bad(&format_args!("it has no packet {number}"))),
        (true, None) => Err(bad(&"it has no packets")),
        (false, _) => Ok(frames),
    }
}
