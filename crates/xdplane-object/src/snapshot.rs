//! The file that holds a snapshot. docs/reference/snapshot-files.md defines the format.
//!
//! A file is not trusted. Once [`parse`] has accepted it, every span lies in the data, every index
//! names a map, and every map's data is a whole number of entries.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xdplane_abi::map_type::Class;

use crate::limits::{MAX_DATA_BYTES, MAX_MEMBERS};
use crate::{ByteUses, Global, MapSpec, Object, Outline};

/// How every snapshot starts.
pub const MAGIC: &[u8; 8] = b"XDPSNAP\n";
/// Every later release must open files of this format.
pub const FORMAT: u32 = 1;
/// The magic, the format, the checksum, and the lengths of the header and the data.
pub const PREFIX_BYTES: usize = 32;
/// The most CPUs that Linux can be built for.
const MAX_COPIES: u32 = 8192;

/// Why a file was refused. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is some other kind of file.
    #[error("it is not a snapshot")]
    NotASnapshot,
    /// A later release wrote it.
    #[error("format {0} is newer than this xdplane, which reads {FORMAT}; upgrade xdplane")]
    Newer(u32),
    /// Its end is missing.
    #[error("the snapshot is cut short after {0} bytes; copy it again")]
    CutShort(usize),
    /// It contradicts its own format.
    #[error("the snapshot is damaged: {0}; copy it again in binary mode, or take another")]
    Damaged(String),
}

/// A part of the data that follows the header.
pub type Span = Range<usize>;

/// All of a snapshot but its bulk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    /// The version of xdplane that took it.
    pub release: String,
    /// What it is of, such as an interface's name.
    pub target: String,
    /// When its maps had been read, in nanoseconds since 1970.
    pub time: u64,
    /// When the programs' clocks read zero, in nanoseconds since 1970.
    pub boot_time: u64,
    /// The index of the interface that the programs were on.
    pub ifindex: Option<u32>,
    /// That interface's Ethernet address.
    pub mac: Option<[u8; 6]>,
    /// The names of the host's interfaces, by index.
    pub interfaces: BTreeMap<u32, String>,
    /// The host's network, in the text of `ip`.
    pub routes: Option<Span>,
    /// The programs in the order that they were given. Empty if their code was not available.
    pub objects: Vec<SavedObject>,
    /// The options that the programs were loaded with.
    pub settings: serde_json::Value,
    /// The maps of the programs, and then those that are kept from each earlier set of programs.
    pub map_sets: Vec<SavedSet>,
    /// The maps whose contents changed while it was taken.
    pub changed: Vec<String>,
    /// A sentence on each piece of state that it lacks.
    pub gaps: Vec<String>,
}

/// One of the programs that a chain was made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedObject {
    /// What messages call it.
    pub name: String,
    /// The function that was chosen, if one was.
    pub function: Option<String>,
    /// Whether it was added to the running chain.
    pub added: bool,
    /// When an added program stops, in nanoseconds since boot.
    pub until: Option<u64>,
    /// The object file.
    pub bytes: Span,
}

/// The maps of one set of programs. Inner maps that have no name of their own come last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSet {
    /// What the maps mean.
    pub outline: Outline,
    /// For each map of the outline. `None` for one that does not exist.
    pub contents: Vec<Option<Contents>>,
    /// The entries of program arrays, maps of maps, devmaps and cpumaps.
    pub slots: Vec<SavedSlot>,
}

/// What one map holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    /// How many copies each value has.
    pub copies: u32,
    /// Each key followed by its copies, or the [`items`], or the bits of a Bloom filter.
    pub data: Span,
}

/// An entry that refers to something else.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSlot {
    /// The index of its map.
    pub map: usize,
    /// Its key.
    pub key: Vec<u8>,
    /// What it refers to.
    pub holds: Held,
}

/// What a [`SavedSlot`] refers to.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    /// A function, by name.
    Program(String),
    /// A map of the same set, by index.
    Map(usize),
    /// An interface's index or a CPU's queue size, and the function that runs there.
    Target(u32, Option<String>),
}

/// A file that has been checked.
#[derive(Debug)]
pub struct Parsed {
    /// Its header.
    pub header: Header,
    /// The object that each set's outline describes.
    pub outlines: Vec<Object>,
    /// Where in the file the data starts.
    pub data_start: usize,
}

/// Puts a file together.
pub fn encode(header: &Header, data: &[u8]) -> Vec<u8> {
    frame(&serde_json::to_vec(header).expect("a header is plain data"), data)
}

/// As [`encode`], with the header as JSON.
pub fn frame(header: &[u8], data: &[u8]) -> Vec<u8> {
    let words = [FORMAT, checksum(&[header, data])].map(u32::to_le_bytes);
    let lengths = [header, data].map(|part| (part.len() as u64).to_le_bytes());
    [MAGIC, words.as_flattened(), lengths.as_flattened(), header, data].concat()
}

fn checksum(parts: &[&[u8]]) -> u32 {
    let mut crc = flate2::Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum()
}

/// The length of the whole file that starts with `prefix`.
pub fn length(prefix: &[u8]) -> Result<u64, Error> {
    let [_, header, data] = read_prefix(prefix)?;
    Ok(header.saturating_add(data).saturating_add(PREFIX_BYTES as u64))
}

/// The checksum, and the lengths of the header and the data.
fn read_prefix(file: &[u8]) -> Result<[u64; 3], Error> {
    if !file.starts_with(MAGIC) {
        return Err(Error::NotASnapshot);
    }
    let number = |range: Span| {
        let bytes = file.get(range).ok_or(Error::CutShort(file.len()))?;
        Ok(bytes.iter().rfold(0, |high, &low| high << 8 | u64::from(low)))
    };
    match number(8..12)? as u32 {
        FORMAT => Ok([number(12..16)?, number(16..24)?, number(24..32)?]),
        0 => Err(damaged("there is no format 0")),
        newer => Err(Error::Newer(newer)),
    }
}

/// Reads and checks a whole file.
pub fn parse(file: &[u8]) -> Result<Parsed, Error> {
    let [sum, header_len, _] = read_prefix(file)?;
    match length(file)? {
        len if len > file.len() as u64 => return Err(Error::CutShort(file.len())),
        len if len < file.len() as u64 => return Err(damaged("something follows its end")),
        _ => {}
    }
    let (json, data) = file[PREFIX_BYTES..].split_at(header_len as usize);
    if u64::from(checksum(&[json, data])) != sum {
        return Err(damaged("its checksum is wrong"));
    }
    let header: Header = serde_json::from_slice(json).map_err(damaged)?;
    let mut spans = header.objects.iter().map(|object| &object.bytes).chain(&header.routes);
    if spans.any(|span| data.get(span.clone()).is_none()) {
        return Err(damaged("an object or the routes lie outside the file"));
    }
    if header.map_sets.is_empty() || header.objects.len() > MAX_MEMBERS {
        return Err(damaged("it has no maps, or too many programs"));
    }
    if header.boot_time > header.time {
        return Err(damaged("it was taken before its host booted"));
    }
    let outlines = header.map_sets.iter().map(|set| check_set(set, data).map_err(Error::Damaged));
    let outlines = outlines.collect::<Result<_, _>>()?;
    Ok(Parsed { header, outlines, data_start: PREFIX_BYTES + json.len() })
}

fn damaged(why: impl ToString) -> Error {
    Error::Damaged(why.to_string())
}

fn check_set(set: &SavedSet, data: &[u8]) -> Result<Object, String> {
    let (mut object, count) = (set.outline.object()?, set.contents.len());
    if object.maps.len() != count || !set.outline.keeps_within(count) {
        return Err("it names a map that it does not have".into());
    }
    let is_misplaced = |Global { map, offset, size, .. }: &&Global| {
        let spec = &object.maps[*map];
        spec.data.is_none() || u64::from(*offset) + u64::from(*size) > spec.value_size.into()
    };
    if let Some(global) = object.globals.iter().find(is_misplaced) {
        return Err(format!("`{}` lies outside its section", global.name));
    }
    for (spec, contents) in object.maps.iter_mut().zip(&set.contents) {
        // Whatever loads the maps works these out from its own code.
        spec.uses = ByteUses::default();
        if contents.as_ref().is_some_and(|contents| !suits(spec, contents, data)) {
            return Err(format!("the contents of map `{}` do not suit its definition", spec.name));
        }
    }
    let exists = |map: usize| set.contents.get(map).is_some_and(Option::is_some);
    let is_sound = |SavedSlot { map, key, holds }: &SavedSlot| {
        let Some(spec) = object.maps.get(*map).filter(|_| exists(*map)) else { return false };
        key.len() == spec.key_size as usize
            && match holds {
                Held::Program(_) => spec.kind.holds_programs() && key.len() == 4,
                Held::Map(inner) => spec.kind.holds_maps() && exists(*inner),
                Held::Target(..) => spec.kind.holds_targets() && key.len() == 4,
            }
    };
    match set.slots.iter().all(is_sound) {
        true => Ok(object),
        false => Err("an entry refers to something that its map cannot hold".into()),
    }
}

fn suits(spec: &MapSpec, contents: &Contents, data: &[u8]) -> bool {
    let Some(data) = data.get(contents.data.clone()) else { return false };
    let values = u64::from(spec.value_size) * u64::from(contents.copies);
    let most_copies = if spec.kind.is_per_cpu() { MAX_COPIES } else { 1 };
    let is_section = (spec.kind.class(), spec.key_size, spec.max_entries) == (Class::Array, 4, 1);
    (1..=most_copies).contains(&contents.copies)
        && values <= MAX_DATA_BYTES as u64
        && (spec.data.is_none() || is_section)
        && match spec.kind.class() {
            Class::Array | Class::Keyed if spec.key_size > 0 && values > 0 => {
                (data.len() as u64).is_multiple_of(u64::from(spec.key_size) + values)
            }
            Class::Sequence | Class::Samples => {
                items(data).map(|item| 4 + item.len()).sum::<usize>() == data.len()
            }
            Class::Set => true,
            _ => data.is_empty(),
        }
}

/// The items of a queue, a stack or a user ring buffer. Each follows its length in four bytes.
pub fn items(mut data: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = data.split_first_chunk()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        data = rest;
        Some(item)
    })
}
