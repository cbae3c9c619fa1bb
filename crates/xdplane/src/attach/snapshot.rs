//! Snapshots of programs in the kernel.

use std::sync::Arc;

use super::{Foreign, Interface, Pinned, PinnedFilter};
use crate::engine::{Installed, PreviousEngine};
use crate::formats::Subject;
use crate::{Engine, Object, Result, Setting, Snapshot};

impl Snapshot {
    /// Takes a snapshot of a pinned attachment. Hold its [`PinDir`](super::PinDir) meanwhile, so
    /// that the programs are not replaced.
    pub fn of_pinned(pinned: &Pinned) -> Result<Self> {
        let interface = pinned.interface();
        with_builtins(subject(interface.name(), Some(interface), &pinned.installed)?)
    }

    /// The same for a program on a cgroup.
    pub fn of_filter(filter: &PinnedFilter) -> Result<Self> {
        let mut subject = subject(filter.name(), None, &filter.installed)?;
        subject.sources.iter_mut().for_each(|it| it.function = Some(filter.name().into()));
        subject.state = filter.as_previous();
        with_builtins(subject)
    }

    /// Takes a snapshot of programs that any loader has attached. Unless that was xdplane, it
    /// [has no code](Self::has_code).
    pub fn of_foreign(programs: &Foreign) -> Result<Self> {
        let Foreign { place, interface, installed, .. } = programs;
        let mut subject = subject(place, interface.as_ref(), installed)?;
        // A section such as `tc` names no hook.
        for (id, hook) in interface.iter().flat_map(Interface::program_ids) {
            if let Some((function, hook)) = installed.functions.get(&id).zip(hook)
                && hook.is_tc()
                && !programs.is_xdplanes()
            {
                subject.state.settings.add(Setting::of_hook(function, hook));
            }
        }
        subject.take()
    }

    /// As [`of_engine`](Self::of_engine), for an engine that runs on an interface.
    pub fn of_engine_on(engine: &Engine, interface: &Interface) -> Result<Self> {
        let (target, ifindex) = (interface.name().into(), Some(interface.index()));
        Subject { target, ifindex, ..Subject::of(engine) }.take()
    }
}

fn subject(
    target: &str,
    interface: Option<&Interface>,
    installed: &Arc<Installed>,
) -> Result<Subject> {
    Ok(Subject {
        target: target.into(),
        state: PreviousEngine::attached(installed),
        sources: if installed.has_sources() { installed.sources()? } else { Vec::new() },
        ifindex: interface.map(Interface::index),
        replay_clock: None,
    })
}

/// An earlier release did not pin its objects, but this one has the built-in programs too.
fn with_builtins(subject: Subject) -> Result<Snapshot> {
    let members = subject.state.running().object.members.iter();
    let builtins: Result<Vec<_>> = members.map(|member| Object::builtin(&member.source)).collect();
    match (subject.take()?, builtins) {
        (snapshot, Ok(objects)) if !snapshot.has_code() => snapshot.with_objects(&objects),
        (snapshot, _) => Ok(snapshot),
    }
}
