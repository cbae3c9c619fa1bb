//! What every side starts from: a linked program, its empty maps, and packets.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use xdplane_arena::{Arena, Buffer};
use xdplane_io::{MIN_CHUNK_LEN, Source as _, Traffic};
use xdplane_maps::{Definition, Kind, Map, Source, update};
use xdplane_object::{LinkedProgram, MapSpec, Object};
use xdplane_vm::Frame;

/// Each map's entries.
pub type MapContents = Vec<BTreeMap<Vec<u8>, Option<Vec<u8>>>>;

pub struct Setup {
    pub program: LinkedProgram,
    pub arena: Arc<Arena>,
    pub maps: Vec<Arc<Map>>,
    /// One period of the traffic, in which every flow appears.
    pub frames: Vec<Frame>,
    /// Holds the frames' bytes.
    _packets: Buffer,
}

impl Setup {
    pub fn new(object: &[u8], traffic: &Traffic) -> Result<Self> {
        let (object, arena) = (Object::parse(object)?, Arena::new()?);
        let maps =
            object.maps.iter().map(|spec| create_map(&arena, spec)).collect::<Result<_>>()?;

        let size = MIN_CHUNK_LEN.max(traffic.period_bytes() as usize);
        let (mut packets, mut records) = (Buffer::new(&arena, size)?, Vec::new());
        traffic.packets(0..traffic.period()).next_chunk(&mut packets, &mut records)?;
        assert_eq!(records.len() as u64, traffic.period());
        let frames = records
            .iter()
            .map(|record| Frame::new(packets.start() + record.offset, record.len, record.timestamp))
            .collect();
        Ok(Self { program: object.link(0)?, arena, maps, frames, _packets: packets })
    }

    pub fn map_contents(&self) -> MapContents {
        let entries =
            |map: &Arc<Map>| map.keys().map(|key| (key.clone(), map.read(&key))).collect();
        self.maps.iter().map(entries).collect()
    }
}

fn create_map(arena: &Arc<Arena>, spec: &MapSpec) -> Result<Arc<Map>> {
    let definition = Definition {
        name: spec.name.clone(),
        kind: Kind(spec.kind),
        key_size: spec.key_size,
        value_size: spec.value_size,
        max_entries: spec.max_entries,
        flags: spec.flags,
        ..Definition::default()
    };
    let map = Map::new(arena, definition, 1)?;
    if let Some(data) = &spec.data {
        map.update(&[0; 4], Source::Host(data), update::ANY)?;
    }
    Ok(Arc::new(map))
}
