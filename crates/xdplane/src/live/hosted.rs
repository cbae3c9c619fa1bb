//! A plane's programs and events, for a program that has no [`Engine`](crate::Engine).

use std::sync::Arc;

use xdplane_arena::Arena;
use xdplane_vm::{Environment, Event, Program};

use super::Plane;
use super::control::AttachedProgram;
use crate::Result;

/// The arena in which a program for the plane must have its maps.
pub fn arena(plane: &Plane) -> Arc<Arena> {
    Arc::clone(plane.arena())
}

/// Whether the plane was opened on the interface with this index.
pub fn serves(plane: &Plane, interface: u32) -> bool {
    plane.control().given_iface(interface).is_some()
}

/// Attaches, replaces or detaches the program of an interface that the plane [`serves`].
pub fn set_program(
    plane: &Plane,
    interface: u32,
    program: Option<(&Arc<Environment>, &Arc<Program>)>,
) -> Result<()> {
    let mut control = plane.control();
    match (control.given_iface(interface), program) {
        (Some(iface), Some((environment, vm))) => {
            control.attach(iface, AttachedProgram::of_vm(environment, vm))?
        }
        (Some(iface), None) => control.detach(iface),
        (None, _) => {}
    }
    Ok(())
}

/// Shows each event since the last call. Returns how many packets' events found no room.
pub fn take_events(
    plane: &Plane,
    environment: &Environment,
    mut show: impl FnMut(Event<'_>),
) -> u64 {
    let (recordings, missed) = plane.common().backlog.take();
    recordings.iter().for_each(|recording| recording.show_events(environment, &mut show));
    missed
}
