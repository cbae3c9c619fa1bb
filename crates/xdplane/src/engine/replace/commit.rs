//! Switches to the new programs and applies their pending writes: all of it, or none.

use crate::engine::Transaction;
use crate::{Engine, Result};

/// `switch` puts the programs in place, and leaves the old ones there if it fails. `revert`
/// puts the old ones back if the maps then refuse a change.
pub(crate) fn commit<T>(
    engines: &[&Engine],
    switch: impl FnOnce() -> Result<T>,
    revert: impl FnOnce(&T),
) -> Result<T> {
    let (mut pending, mut references) = (Transaction::default(), Vec::new());
    for engine in engines {
        let Transaction { writes, resized, lists } =
            engine.pending.lock().take().unwrap_or_default();
        pending.writes.extend(writes);
        let first = pending.resized.len();
        pending.resized.extend((first..).zip(resized.into_values()));
        pending.lists.extend(lists);
        references
            .extend(engine.attachable().into_iter().flat_map(|it| it.loaded().take_pending()));
    }
    let Some(arena) = engines.first().map(|engine| &*engine.environment.arena) else {
        return switch();
    };
    pending.apply(arena, references, switch, revert)
}
