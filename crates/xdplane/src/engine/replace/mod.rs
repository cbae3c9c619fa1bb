//! Replacing one engine's programs by another's, while keeping their maps. docs/guides/replace.md
//! describes the rules, which are the same for an engine's maps and for pinned ones.
//!
//! `previous` captures what is running. `matching` pairs old programs and maps with new ones, and
//! `reuse` decides what becomes of each. None of that changes anything that is in use: writes to
//! shared maps wait in a [`Transaction`](super::Transaction) until `commit` switches the programs.
//!
//! A snapshot is a previous engine too: see `saved` and `restore`.

mod commit;
mod constants;
mod globals;
mod matching;
mod previous;
mod restore;
mod reuse;
mod saved;
mod slots;
mod timers;

pub(crate) use commit::commit;
pub(super) use matching::setting_owner;
pub(crate) use previous::PreviousEngine;
pub(super) use reuse::MapReuse;
pub(crate) use saved::{Resumed, SavedEngine};
