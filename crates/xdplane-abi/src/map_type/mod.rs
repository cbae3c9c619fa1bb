//! Linux's map types and their properties.
//!
//! Other crates ask a [`MapType`] for a property, and never list the types that have it. So a new
//! type needs only its entry in `table.rs` and its implementation in `xdplane-maps/src/types/`.

mod properties;
mod table;

pub use properties::{Capacity, Class, MAX_KEY_SIZE, MAX_PREFIX_SIZE, Operation, Properties};
pub use properties::{Size, TargetKind, flags, room_in_ring, update};
pub use table::MapType;
