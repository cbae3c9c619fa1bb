//! Completes or rolls back a change that was killed between two hooks or interfaces.
//!
//! Before a change touches any link, each of its folders has a pending generation. It then adds
//! hooks, swaps programs and removes hooks, in that order. So as long as a new hook is missing,
//! nothing else has changed, and once all are there, the rest can be done from the pins alone.

use std::collections::BTreeMap;

use super::folder::{DETACHED, PinFolder};
use crate::Result;
use crate::attach::PinDir;

/// A folder, and the generation that a change has for it.
type Step<'a> = (&'a PinFolder, u32);

impl PinDir {
    pub(super) fn recover(&self) -> Result<()> {
        let (folders, mut changes) = (self.folders()?, BTreeMap::<_, Vec<_>>::new());
        for folder in &folders {
            for id in folder.generations()?.into_iter().filter(|&id| folder.is_pending(id)) {
                changes.entry(folder.attachment(id)).or_default().push((folder, id));
            }
        }
        changes.into_values().try_for_each(settle)?;
        folders.iter().try_for_each(PinFolder::reconcile)
    }
}

/// A change that has begun is completed if it can be, and otherwise rolled back.
fn settle(steps: Vec<Step<'_>>) -> Result<()> {
    let (leaving, staying): (Vec<_>, Vec<_>) = steps.into_iter().partition(|it| it.1 == DETACHED);
    let has_begun = if staying.is_empty() { &leaving } else { &staying }.iter().any(is_done);
    if has_begun && staying.iter().all(|it| it.0.was_linked()) && staying.iter().all(advance) {
        return leaving.iter().try_for_each(|(folder, _)| folder.unlink());
    }
    staying.iter().filter(|step| is_done(step)).try_for_each(roll_back)
}

fn is_done(&(folder, id): &Step<'_>) -> bool {
    folder.link().is_ok_and(|link| link.map_or(DETACHED, |(_, info)| info.program) == id)
}

/// Returns false if the driver refuses. An interface that has gone needs nothing.
fn advance(&(folder, id): &Step<'_>) -> bool {
    let Ok(Some((holder, info))) = folder.link() else { return true };
    info.program == id || folder.program(id).is_ok_and(|program| holder.update(&program).is_ok())
}

fn roll_back(&(folder, id): &Step<'_>) -> Result<()> {
    let Some((holder, _)) = folder.link()? else { return Ok(()) };
    match folder.generations()?.into_iter().find(|&other| other != id) {
        Some(old) => holder.update(&folder.program(old)?),
        None => holder.withdraw(Some(folder.path())),
    }
}
