//! Waits for the packets that are in a program now.

use xdplane_abi::MapType;
use xdplane_object::MapSpec;

use crate::host::cpus::Cpu;
use crate::{Map, Result};

/// Returns once every run of any XDP program that had begun has ended. That takes some
/// milliseconds. Until then a replaced program may still need its program arrays.
pub fn wait_for_programs() -> Result<()> {
    let array = MapSpec {
        kind: MapType::ARRAY,
        key_size: 4,
        value_size: 4,
        max_entries: 1,
        ..MapSpec::default()
    };
    let inner = Some(Box::new(array.clone()));
    let (outer, cpu) =
        (MapSpec { kind: MapType::ARRAY_OF_MAPS, inner, ..array.clone() }, Cpu::choose(None)?);
    // Linux promises that no program sees the old entry of a map of maps after an update of it.
    Map::create(&outer, None, cpu)?.hold(&[0; 4], Map::create(&array, None, cpu)?.raw().fd())
}
