//! Reads pcap and pcapng straight into the caller's buffer.
//!
//! Each chunk is one `read`. A walker then describes the packets where they lie; the only bytes
//! copied are those of the record that the read cut in two, which start the next chunk.

mod background;
mod block;
mod file;
mod head;
mod input;
mod interface;
mod link;
mod order;
mod pcap;
mod pcapng;
mod walk;

use std::io::Read;
use std::mem;
use std::path::Path;

use self::block::BLOCK_START;
pub use self::block::{Block, Fetched};
use self::file::Opened;
use self::head::Head;
use self::input::{Arrival, Input};
use self::walk::{Discard, HEADROOM, WINDOW, Walk, Walker};
use crate::chunk::{FILL_LEN, usable};
use crate::{Direction, Filter, MIN_CHUNK_LEN, Position, Precision, ReadError, Record, Source};

const CACHE_LINE: usize = 64;
const PAGE: usize = 4096;

// After the longest carry there is always room to read, so every call makes progress.
const _: () = assert!(WINDOW + HEADROOM + CACHE_LINE + PAGE <= MIN_CHUNK_LEN);

/// A [`Source`] that reads a pcap or pcapng capture, plain or in a [`Compression`](crate::Compression).
///
/// Packets of other link types get an Ethernet header, and a frame check sequence that the
/// capture declares is removed; the lengths in a [`Record`] are those of the result.
pub struct Reader {
    input: Input,
    file_len: Option<u64>,
    walker: Walker,
    precision: Precision,
    state: State,
    /// Bytes that have been read but not dealt with.
    carry: Vec<u8>,
    /// Where `carry` starts in the capture.
    offset: u64,
    /// The number of the last frame dealt with.
    frames: u64,
    discard: Option<Discard>,
    wanted: Option<Direction>,
    filter: Option<Filter>,
}

enum State {
    /// The carry may hold whole packets, which must not wait for another read.
    Starting,
    Reading,
    /// The packets before this error have just been delivered.
    Failed(ReadError),
    Ended,
}

impl Reader {
    /// Opens a file or a pipe, or standard input for `-`, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::open_until(path, || false)
    }

    /// Like [`open`](Self::open), but asks `stop` ten times a second while a pipe has yet to send
    /// its header, and gives up with [`ReadError::Stopped`] when it says so.
    pub fn open_until(path: impl AsRef<Path>, stop: impl Fn() -> bool) -> Result<Self, ReadError> {
        Self::start(file::open(path.as_ref())?, &stop)
    }

    /// Reads a capture from any source, which should not be buffered.
    ///
    /// Past the header, a read that fails with `Interrupted` or `WouldBlock` gives an empty chunk.
    pub fn new(source: impl Read + Send + 'static) -> Result<Self, ReadError> {
        Self::start(Opened::stream(source), &|| false)
    }

    fn start(opened: Opened, stop: &dyn Fn() -> bool) -> Result<Self, ReadError> {
        let file_len = opened.len;
        let mut head = Head::read(Input::new(opened), stop)?;
        let header = head.file_header()?;
        head.bytes.drain(..header.first_record);
        Ok(Self {
            input: head.input,
            file_len,
            walker: header.walker,
            precision: header.precision,
            state: State::Starting,
            carry: head.bytes,
            offset: header.first_record as u64,
            frames: 0,
            discard: None,
            wanted: None,
            filter: None,
        })
    }

    /// Skips the packets that the capture marks as going the other way. `None`, the default, takes
    /// all. A packet without a mark is always taken.
    pub fn only(&mut self, direction: Option<Direction>) {
        self.wanted = direction;
    }

    /// Skips the packets that do not match. As in tcpdump, the filter sees each as it is in the
    /// file. If it means nothing for that link type, it sees the Ethernet frame instead.
    pub fn filter(&mut self, filter: Option<Filter>) {
        self.filter = filter;
    }

    /// The precision to give a [`Writer`](crate::Writer) of these packets.
    ///
    /// For pcapng it is the finest among the interfaces described at the start. Should a finer one
    /// follow, [`Writer::inexact_timestamps`](crate::Writer::inexact_timestamps) tells.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// How many bytes of the file have been read, before any decompression.
    pub fn bytes_consumed(&self) -> u64 {
        self.input.consumed()
    }

    /// What [`bytes_consumed`](Self::bytes_consumed) will reach; `None` unless a regular file was
    /// opened.
    pub fn file_len(&self) -> Option<u64> {
        self.file_len
    }

    /// What the next chunk will be read from, if other threads can [fetch](Block::fetch) that.
    pub fn next_block(&self) -> Option<Block> {
        self.input.next_block().filter(|_| matches!(self.state, State::Reading))
    }

    /// As [`Source::next_chunk`], for a buffer into which a block may have been fetched.
    pub fn next_chunk_from(
        &mut self,
        fetched: Option<Fetched>,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
    ) -> Result<bool, ReadError> {
        let buffer = usable(buffer, MIN_CHUNK_LEN);
        records.clear();
        let may_read = match mem::replace(&mut self.state, State::Ended) {
            State::Starting => false,
            State::Reading => true,
            State::Failed(error) => return Err(error),
            State::Ended => return Ok(false),
        };
        self.state = match self.advance(buffer, records, may_read, fetched) {
            Ok(true) => State::Reading,
            Ok(false) => return Ok(false),
            Err(error) if records.is_empty() => return Err(error),
            Err(error) => State::Failed(error),
        };
        Ok(true)
    }

    /// Produces one chunk, and returns whether the capture goes on.
    fn advance(
        &mut self,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
        may_read: bool,
        fetched: Option<Fetched>,
    ) -> Result<bool, ReadError> {
        // Whole pages read to the start of a cache line keep the kernel's copy aligned.
        let mut read_at = (HEADROOM + self.carry.len()).next_multiple_of(CACHE_LINE);
        let mut end = read_at;
        let fetched = fetched.filter(|_| may_read && read_at <= BLOCK_START);
        if let Some(len) = fetched.and_then(|fetched| self.input.accept(&fetched)) {
            (read_at, end) = (BLOCK_START, BLOCK_START + len);
        } else if may_read {
            let room = ((buffer.len() - read_at) / PAGE * PAGE).min(FILL_LEN);
            let position = self.position();
            match self.input.read(&mut buffer[read_at..][..room], position)? {
                Arrival::Bytes(len) => end += len,
                Arrival::Idle => return Ok(true),
                Arrival::End => return self.check_end().map(|()| false),
            }
        }
        let start = read_at - self.carry.len();
        buffer[start..read_at].copy_from_slice(&self.carry);

        let mut walk = Walk {
            buffer: &mut buffer[..end],
            at: start,
            frames: self.frames,
            wanted: self.wanted,
            filter: self.filter.as_ref(),
            records,
        };
        let outcome = self.walker.walk_all(&mut walk, &mut self.discard);
        self.frames = walk.frames;
        self.offset += (walk.at - start) as u64;
        outcome.map_err(|damage| ReadError::Damaged { position: self.position(), damage })?;
        self.carry.clear();
        self.carry.extend_from_slice(&walk.buffer[walk.at..]);
        Ok(true)
    }

    fn check_end(&self) -> Result<(), ReadError> {
        match self.discarded() + self.carry.len() as u64 {
            0 => Ok(()),
            present => Err(ReadError::Cut { position: self.position(), present }),
        }
    }

    /// The start of the record in progress.
    fn position(&self) -> Position {
        Position {
            frame: self.frames + 1,
            offset: self.offset - self.discarded(),
            decompressed: self.input.compression.is_some(),
        }
    }

    fn discarded(&self) -> u64 {
        self.discard.as_ref().map_or(0, |discard| discard.passed.into())
    }
}

impl Source for Reader {
    fn next_chunk(
        &mut self,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
    ) -> Result<bool, ReadError> {
        self.next_chunk_from(None, buffer, records)
    }
}
