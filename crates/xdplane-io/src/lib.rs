//! Capture files and the traffic generator of xdplane.
//!
//! A [`Source`] fills a buffer that the caller owns and describes the Ethernet frames where they
//! lie. [`Reader`] is the source for captures and [`Generator`] the one for made-up [`Traffic`].
//! [`Writer`] saves frames, and [`flow_hash`] spreads them over workers.
//!
//! ```
//! use xdplane_io::{CHUNK_LEN, Format, Reader, Source, Traffic, Writer};
//!
//! let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
//!
//! let traffic = Traffic::builder().mix("udp=3,tcp=1".parse()?).flows(10).build()?;
//! let mut generator = traffic.packets(0..1000);
//! let mut writer = Writer::new(Vec::new(), Format::PCAP, traffic.precision())?;
//! while generator.next_chunk(&mut buffer, &mut records)? {
//!     for record in &records {
//!         writer.write(record.timestamp, &buffer[record.range()], record.original_len)?;
//!     }
//! }
//!
//! let mut reader = Reader::new(std::io::Cursor::new(writer.finish()?))?;
//! let mut packets = 0;
//! while reader.next_chunk(&mut buffer, &mut records)? {
//!     packets += records.len();
//! }
//! assert_eq!(packets, 1000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chunk;
mod compression;
mod direction;
mod error;
mod filter;
mod flow_hash;
mod generator;
#[cfg(target_os = "linux")]
pub mod host;
#[cfg(target_os = "linux")]
pub mod port;
mod reader;
mod skip;
#[cfg(target_os = "linux")]
mod waker;
mod writer;

pub use chunk::{
    CHUNK_LEN, MAX_FRAME_LEN, MIN_CHUNK_LEN, MIN_FRAME_LEN, Precision, Record, Source, Status,
};
pub use compression::{Compression, decompress};
pub use direction::Direction;
pub use error::{Damage, FileKind, Position, ReadError};
pub use filter::Filter;
pub use flow_hash::{addresses, flow_hash, hosts_hash};
pub use generator::{Generator, Mix, Size, Traffic, TrafficBuilder, TrafficError};
pub use reader::{Block, Fetched, Reader};
pub use skip::Skip;
#[cfg(target_os = "linux")]
pub use waker::Waker;
pub use writer::{Annotations, Format, ProgramVerdict, VerdictWriter, Writer};
