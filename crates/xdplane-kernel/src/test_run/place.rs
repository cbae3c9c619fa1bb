//! Where test runs happen: on one CPU, and out of reach of the host's tracked connections.

use std::sync::{Arc, OnceLock};

use crate::host::cpus::{Cpu, Pinned};
use crate::sys::Namespace;
use crate::{Error, Loaded, Result};

#[derive(Clone, Debug)]
pub(super) struct Place {
    cpu: Cpu,
    network: Option<Arc<OnceLock<Namespace>>>,
}

/// Keeps the thread that made it in a [`Place`], until it is dropped.
#[derive(Debug)]
pub(super) struct Visit {
    _pinned: Pinned,
    /// The namespace to go back to.
    home: Option<Namespace>,
}

impl Loaded {
    /// A test run would read and change the real connection table of its namespace.
    pub(super) fn place(&self) -> Place {
        let is_private = self.programs.values().any(|program| program.tracks_connections);
        Place { cpu: self.cpu, network: is_private.then(|| Arc::clone(&self.network)) }
    }
}

impl Place {
    pub fn enter(&self) -> Result<Visit> {
        let mut visit = Visit { _pinned: self.cpu.pin()?, home: None };
        let Some(network) = &self.network else { return Ok(visit) };
        let failed = |errno| {
            let hint =
                "a program that tracks connections is test-run there, which needs CAP_SYS_ADMIN";
            Error::with_hint("enter a private network namespace", errno, Some(hint))
        };
        visit.home = Some(Namespace::current().map_err(failed)?);
        match network.get() {
            Some(namespace) => namespace.enter(),
            None => Namespace::enter_new().map(|new| _ = network.set(new)),
        }
        .map_err(failed)?;
        Ok(visit)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // Whoever may leave a namespace may return to it.
        let _ = self.home.as_ref().map(Namespace::enter);
    }
}
