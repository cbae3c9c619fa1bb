//! The packets of a step: by field, in hex, or from a capture.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xdplane_io::{CHUNK_LEN, Direction, Reader, Skip, Source};

use super::build;
use super::node::Node;
use crate::replay::{LocalAddresses, direction_seen_by, skipped};
use crate::{Engine, Error, ErrorKind, Result};

const MAX_CAPTURE_BYTES: usize = 256 << 20;

/// How long after the step's first a frame comes, its saved bytes, its length, and the direction that
/// its capture marks it with.
pub(super) type Timed = (Duration, Vec<u8>, usize, Option<Direction>);

#[derive(Debug)]
pub(super) enum Packets {
    Fixed(Vec<Timed>),
    /// A whole capture, of which a program gets the direction that it would see.
    Capture(Node, PathBuf),
}

impl Default for Packets {
    fn default() -> Self {
        Self::Fixed(Vec::new())
    }
}

impl Packets {
    /// If the step `has_direction`, a capture's marks do not matter.
    pub fn read(packet: &Node, folder: &Path, has_direction: bool) -> Result<Self> {
        let frame = match (packet.is_table(), packet.get("hex"), packet.get("capture")) {
            (false, ..) => build::bytes(packet)?,
            (_, Some(hex), _) => packet.only("hex").and_then(|_| build::bytes(hex))?,
            (_, _, Some(capture)) => {
                let number = packet.only("capture number outgoing")?.get("number");
                let number = number.map(Node::number).transpose()?;
                let takes_both = packet.get("outgoing").map_or(Ok(false), Node::flag)?;
                let path = folder.join(capture.string()?);
                let mut frames = load(capture, &path, number, None)?;
                frames.iter_mut().filter(|_| takes_both).for_each(|frame| frame.3 = None);
                return Ok(match takes_both || has_direction || number.is_some() {
                    true => Self::Fixed(frames),
                    false => Self::Capture(capture.clone(), path),
                });
            }
            _ if let Some(key) = packet.get("number").or(packet.get("outgoing")) => {
                return Err(key.error(format!("`{}` needs a `capture`", key.key)));
            }
            _ => build::frame(packet)?,
        };
        let len = frame.len();
        build::check_length(packet, len)
            .map(|()| Self::Fixed(vec![(Duration::ZERO, frame, len, None)]))
    }

    pub fn seen_by(&self, engine: &Engine, local: &LocalAddresses) -> Result<Cow<'_, [Timed]>> {
        let (node, path) = match self {
            Self::Fixed(frames) => return Ok(frames.into()),
            Self::Capture(node, path) => (node, path),
        };
        let (wanted, directions) = (direction_seen_by(engine), engine.workers[0].directions);
        let mut frames = load(node, path, None, wanted)?;
        frames.retain(|(_, frame, _, mark)| {
            mark.is_some() || local.direction_of(frame).is_none_or(|it| directions.contains(&it))
        });
        match frames.is_empty() {
            true => {
                Err(node.error(format!("by `local`, none of its packets is {}", directions[0])))
            }
            false => Ok(frames.into()),
        }
    }
}

fn load(
    node: &Node,
    path: &Path,
    number: Option<u64>,
    wanted: Option<Direction>,
) -> Result<Vec<Timed>> {
    node.check(from_capture(path, number, wanted).map_err(|error| error.about(path.display())))
}

fn from_capture(path: &Path, number: Option<u64>, wanted: Option<Direction>) -> Result<Vec<Timed>> {
    let bad = |problem: &dyn std::fmt::Display| Error::new(ErrorKind::BadFile, problem);
    let mut reader = Reader::open(path).map_err(|error| bad(&error))?;
    reader.only(wanted);
    let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
    let (mut frames, mut first, mut size, mut unseen) = (Vec::new(), None, 0, None);
    while reader.next_chunk(&mut buffer, &mut records).map_err(|error| bad(&error))? {
        for record in records.iter().filter(|record| number.is_none_or(|n| n == record.number)) {
            match record.skip() {
                None => {}
                Some(why @ (Skip::Direction(_) | Skip::NoPayload(_))) if number.is_none() => {
                    unseen = Some(why);
                    continue;
                }
                Some(why) => {
                    return Err(bad(&format_args!("packet {} cannot run: {why}", record.number)));
                }
            }
            let after = record.timestamp.saturating_sub(*first.get_or_insert(record.timestamp));
            frames.push((
                Duration::from_nanos(after),
                buffer[record.range()].to_vec(),
                record.original_len as usize,
                record.direction(),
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
        (true, None) => Err(match unseen {
            Some(Skip::Direction(Direction::Outgoing)) => {
                bad(&"its packets are all outgoing; add `outgoing = true` to run them")
            }
            Some(why) => skipped::nothing_ran(why),
            None => bad(&"it has no packets"),
        }),
        (false, _) => Ok(frames),
    }
}
