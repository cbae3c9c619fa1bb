//! The tools and the live engine, for `xdplane exec`. Its programs and maps come from another
//! process's `bpf(2)` calls, so they are in an environment without an [`Engine`](crate::Engine).

use std::sync::Arc;

use xdplane_maps::Definition;
use xdplane_object::MapSpec;
use xdplane_object::btf::{Btf, TypeId};
use xdplane_vm::Environment;
use xdplane_vm::watch::{Counts, TraceLog};

use super::cover::Coverage;
#[cfg(target_os = "linux")]
pub use crate::live::hosted::{arena, serves, set_program, take_events};
use crate::map::{Store, VmMap};
use crate::{Conntrack, Map, Routes};

/// Gives an environment the routes and the connections that helpers ask for.
pub fn describe_host(
    environment: &mut Environment,
    routes: Option<&Routes>,
    conntrack: Option<&Conntrack>,
) {
    if let Some(routes) = routes {
        environment.network = routes.network();
    }
    environment.connections = conntrack.map(|it| Arc::new(it.table())).unwrap_or_default();
}

/// Whether Linux would create a map of a type that the engine lacks.
pub fn is_valid_elsewhere(map: &Definition) -> bool {
    let Definition { kind, key_size, value_size, max_entries, flags, .. } = *map;
    let spec = MapSpec { kind, key_size, value_size, max_entries, flags, ..MapSpec::default() };
    super::check::maps::check_type_that_the_engine_lacks(&spec).is_ok()
}

/// Adds one worker's counts for the programs with these ids.
pub fn add_counts(
    coverage: &mut Coverage,
    environment: &Environment,
    counts: &Counts,
    ids: &[u32],
) {
    ids.iter().for_each(|&id| coverage.add(environment, counts, id));
}

/// The steps of a run as `xdplane trace` prints them, given the packet before and after it. `types`
/// finds those of a map's key and value by its index.
pub fn trace(
    environment: &Arc<Environment>,
    log: &TraceLog,
    packets: [&[u8]; 2],
    types: &dyn Fn(u32) -> Option<(Btf, TypeId, TypeId)>,
) -> String {
    let map_at = |index| {
        let types = types(index);
        let key_type = types.as_ref().map(|it| it.1).filter(|&key| key != TypeId::VOID);
        let spec =
            MapSpec { key_type, value_type: types.as_ref().map(|it| it.2), ..MapSpec::default() };
        let store = Store::Vm(VmMap::new(environment, index).ok()?);
        Some(Map::new(store, types.as_ref().map(|it| &it.0), &spec))
    };
    super::trace::steps_as_text(environment, &map_at, log, packets)
}
