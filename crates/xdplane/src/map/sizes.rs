//! The sizes of maps that an object leaves to its loader.

use xdplane_abi::map_type::Capacity;
use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Sizing};

use crate::{Error, ErrorKind};

/// The `max_entries` for a map that declares none, if its type needs one.
pub(crate) fn default_size(spec: &MapSpec) -> Option<u32> {
    match spec.kind.properties().capacity {
        _ if spec.max_entries != 0 => None,
        // It has an entry for each CPU, whichever backend runs it.
        Capacity::OnePerCpu | Capacity::Unbounded => None,
        Capacity::RingBytes => Some(1 << 18),
        Capacity::TargetCpus => Some(64),
        Capacity::Entries => spec.kind.is_supported().then_some(1024),
    }
}

/// Gives a map and its template the default size where they have none. Returns whether the map got
/// it.
pub(crate) fn give_default(spec: &mut MapSpec, sizing: Sizing) -> bool {
    if let Some(inner) = &mut spec.inner {
        give_default(inner, sizing);
    }
    let size = default_size(spec);
    size.inspect(|&size| (spec.max_entries, spec.sizing) = (size, sizing)).is_some()
}

/// The error for a result that has depended on a map's guessed size.
#[cold]
pub(crate) fn outgrown(name: &str, max_entries: u32) -> Error {
    let (what, fix) = match name.strip_suffix(".inner") {
        Some(outer) => (
            format!("an inner map of `{outer}`"),
            format!(
                "{}, which is {} for inner maps",
                Remedy::InnerSize.with(outer).with("N"),
                Remedy::MapSize
            ),
        ),
        None => (format!("map `{name}`"), Remedy::MapSize.with(name).with("N").to_string()),
    };
    let message = format!(
        "{what} needs more than the {max_entries} entries that were assumed for it, so further \
         results would depend on that guess; give its real size with {fix}"
    );
    Error::new(ErrorKind::Limit, message)
}
