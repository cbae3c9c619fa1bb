//! Keeps the timers of reused and kept maps running.
//!
//! As in Linux, a timer calls the code that set its callback, even once that program has been
//! replaced. So the new engine loads the old callbacks too, with the maps that they use.

use std::sync::Arc;

use xdplane_abi::map_type::Class;
use xdplane_vm::Environment;

use crate::Engine;
use crate::engine::Runtime;

/// Where the previous engine's timers are.
#[derive(Debug)]
pub(crate) enum PreviousTimers {
    /// Linux runs them itself, or they stayed on the host of a snapshot.
    Elsewhere,
    /// None fires in the kernel backend. The first should at this time.
    HeldBack(u64),
    Vm(Arc<Environment>),
}

impl PreviousTimers {
    pub fn of(engine: &Engine) -> Self {
        match &engine.runtime {
            Runtime::Kernel(kernel) => Self::HeldBack(kernel.loaded().first_expiry()),
            Runtime::Vm(loader) => Self::Vm(Arc::clone(&loader.environment)),
        }
    }

    /// Call it once the new engine has all its maps.
    pub fn pass_to(&self, new: &mut Engine) {
        let (old, options) = match (self, &new.runtime) {
            (Self::Vm(old), Runtime::Vm(loader)) => (old, loader.options),
            (&Self::HeldBack(time), Runtime::Kernel(kernel)) => {
                return kernel.loaded().set_first_expiry(time);
            }
            _ => return,
        };
        let kept = new.kept_maps();
        let is_kept = |index| {
            let mut kept = kept.iter().filter_map(|map| map.store.vm());
            old.map(index).is_some_and(|map| kept.any(|it| std::ptr::eq(&**it, map)))
        };
        let lasts = |index| counterpart(old, index, new).is_some() || is_kept(index);
        let translate =
            |index| counterpart(old, index, new).unwrap_or_else(|| adopt(old, index, new));
        let failures = new.environment.inherit_callbacks(old, options, lasts, translate);
        new.notes.extend(failures.into_iter().map(|(function, why)| {
            format!("timers no longer fire if their callback is the old `{function}`: {why}")
        }));
    }
}

/// Whether each engine has its own copy of a map, since that holds nothing, or holds its indices.
fn is_private(map: &xdplane_maps::Map) -> bool {
    matches!(map.definition().kind.class(), Class::Events | Class::Maps | Class::Programs)
}

/// The index of the new engine's map that is, or stands for, an old one.
fn counterpart(old: &Environment, index: u32, new: &Engine) -> Option<u32> {
    let map = old.map(index)?;
    let is_it = |other: &xdplane_maps::Map| match is_private(map) {
        true => {
            other.definition().name == map.definition().name
                && other.definition().kind == map.definition().kind
        }
        false => std::ptr::eq(other, map),
    };
    let mut indices = (0..).take_while(|&at| new.environment.map_or_reason(at).is_some());
    indices.find(|&at| new.environment.map(at).is_some_and(is_it))
}

/// Adds an old map that only old callbacks use, and returns its new index.
fn adopt(old: &Environment, index: u32, new: &Engine) -> u32 {
    let map = old.map_or_reason(index).cloned().unwrap_or(Err("a map that is missing".into()));
    new.environment.add_map(map.and_then(|map| match map.definition() {
        it if is_private(&map) && it.kind.class() != Class::Events => {
            Err(format!("map `{}`, which the new programs lack", it.name))
        }
        _ => Ok(map),
    }))
}
