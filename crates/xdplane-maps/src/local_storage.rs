//! Finding the value of a cgroup or a socket in a storage map.

use xdplane_abi::map_type::update;
use xdplane_arena::Addr;

use crate::{Definition, Map, Source};

/// A cgroup's key: its id, followed by the direction if the map's key has room for that.
pub fn cgroup_key(definition: &Definition, group: u64, egress: bool) -> Vec<u8> {
    whole_key(group, egress)[..definition.key_size as usize].to_vec()
}

fn whole_key(group: u64, egress: bool) -> [u8; 16] {
    (u128::from(egress) << 64 | u128::from(group)).to_le_bytes()
}

/// The address of a cgroup's value, which starts as zeroes. `None` if the map is full.
#[inline]
pub fn of_cgroup(map: &Map, group: u64, egress: bool, worker: u32) -> Option<Addr> {
    let key = &whole_key(group, egress)[..map.definition().key_size as usize];
    find_or_add(map, key, None, worker)
}

/// The address of a key's value. A new one is a copy of what is at `first`, or zeroes.
#[inline]
pub fn find_or_add(map: &Map, key: &[u8], first: Option<Addr>, worker: u32) -> Option<Addr> {
    map.lookup(key, worker).or_else(|| {
        let value = first.map_or(Source::Host(&[]), |addr| Source::Program { addr, worker });
        // If another worker has just added the key, its value is kept.
        let _ = map.update(key, value, update::NO_EXIST);
        map.lookup(key, worker)
    })
}
