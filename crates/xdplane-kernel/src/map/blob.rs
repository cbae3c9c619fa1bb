//! Bytes in a map, since a BPF file system has no plain files.

use xdplane_abi::MapType;
use xdplane_abi::map_type::update;
use xdplane_object::MapSpec;

use crate::host::cpus::Cpu;
use crate::{Map, Result};

const CHUNK_BYTES: usize = 16 << 10;

impl Map {
    /// A constant array that holds the length of `bytes` in 8 bytes, and then them.
    pub fn from_blob(name: &str, bytes: &[u8]) -> Result<Map> {
        let mut whole = [&(bytes.len() as u64).to_le_bytes(), bytes].concat();
        whole.resize(whole.len().next_multiple_of(CHUNK_BYTES), 0);
        let spec = MapSpec {
            name: name.into(),
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: CHUNK_BYTES as u32,
            max_entries: (whole.len() / CHUNK_BYTES) as u32,
            ..MapSpec::default()
        };
        let map = Map::create(&spec, None, Cpu::choose(None)?)?;
        for (index, chunk) in (0u32..).zip(whole.chunks(CHUNK_BYTES)) {
            map.update(&index.to_ne_bytes(), chunk, update::ANY)?;
        }
        map.raw().freeze().map_err(|errno| map.failed("freeze", errno))?;
        Ok(map)
    }

    /// What [`from_blob`](Self::from_blob) was given.
    pub fn read_blob(&self) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        self.for_each(|_, chunk| whole.extend_from_slice(chunk))?;
        let bytes = whole
            .split_first_chunk()
            .and_then(|(len, rest)| rest.get(..usize::try_from(u64::from_le_bytes(*len)).ok()?));
        bytes.map(<[u8]>::to_vec).ok_or_else(|| self.bad("xdplane did not write it"))
    }
}
