//! Runs the attached XDP programs on real interfaces, through AF_XDP.

use std::sync::Arc;

use xdplane::live::Plane;
use xdplane::unstable::hosted;
use xdplane_abi::{Errno, Hook};

use super::Kernel;

impl Kernel {
    fn plane_with(&self, interface: u32) -> Option<&Plane> {
        self.plane.as_ref().filter(|plane| hosted::serves(plane, interface))
    }

    /// Puts a program on an interface, if that is one of the live ones.
    pub(super) fn start_live(
        &mut self,
        (interface, hook): (u32, Hook),
        program: &Arc<xdplane_vm::Program>,
    ) -> Result<(), Errno> {
        let Some(plane) = self.plane_with(interface) else {
            if self.plane.is_some() {
                self.report.once(format!(
                    "interface {interface} is not live, so its programs get no packets"
                ));
            }
            return Ok(());
        };
        if hook.is_tc() {
            return Err(self.report.lacks("tc programs on live traffic", Errno::EOPNOTSUPP));
        }
        hosted::set_program(plane, interface, Some((&self.engine.environment, program))).map_err(
            |error| {
                self.report.fail(error.to_string());
                Errno::EBUSY
            },
        )
    }

    pub(super) fn stop_live(&mut self, (interface, hook): (u32, Hook)) {
        if let Some(plane) = self.plane_with(interface).filter(|_| hook == Hook::Xdp) {
            _ = hosted::set_program(plane, interface, None);
            self.relay_events();
        }
    }

    /// Hands the events of live packets to their readers.
    pub(super) fn relay_events(&mut self) {
        let Self { plane: Some(plane), engine, report, .. } = self else { return };
        let environment = Arc::clone(&engine.environment);
        if hosted::take_events(plane, &environment, |event| engine.deliver(report, event, 0)) > 0 {
            report
                .once("events came faster than they could be handed on, and some are lost".into());
        }
    }

    /// Passes on what the plane has to say.
    pub fn relay_notices(&mut self) {
        let Some(plane) = &self.plane else { return };
        plane.notices().into_iter().for_each(|notice| self.report.once(notice));
        if let Err(error) = plane.check() {
            self.report.fail(error.to_string());
        }
    }
}
