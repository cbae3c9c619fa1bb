//! What a live command shares with its clients, and the servers that let them in.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use xdplane::control::Listener;

use super::commands;
use super::followers::Followers;
use super::running::Running;
use crate::commands::status::Report;
use crate::metrics::{self, Endpoint};
use crate::process::console;
use crate::serve::Server;

pub struct Shared {
    /// Held briefly, and never while a client is read or written. No packet waits for it.
    running: Mutex<Running>,
    /// Held for the whole of a change to the programs or their maps, so that changes take turns.
    pub changing: Mutex<()>,
    pub followers: Followers,
}

impl Shared {
    pub fn new(running: Running) -> Arc<Self> {
        let (changing, followers) = Default::default();
        Arc::new(Self { running: Mutex::new(running), changing, followers })
    }

    pub fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock()
    }

    /// Opens a control socket for each interface, and serves the metrics, until these are dropped.
    pub fn serve(self: &Arc<Self>, endpoint: Option<Endpoint>) -> Result<Vec<Server>> {
        let (mut servers, interfaces) = (Vec::new(), self.running().interfaces.clone());
        for interface in interfaces {
            match self.serve_control(interface) {
                Ok(server) => servers.push(server),
                Err(error) => console::warn(format_args!("there is no control socket: {error:#}")),
            }
        }
        let this = Arc::clone(self);
        let page = move || Ok(metrics::render(&Report::new(this.running().describe()?)));
        servers.extend(endpoint.map(|endpoint| endpoint.serve(page)).transpose()?);
        Ok(servers)
    }

    fn serve_control(self: &Arc<Self>, interface: String) -> Result<Server> {
        let (this, listener) = (Arc::clone(self), Listener::bind(&interface)?);
        Server::start("control", listener, Listener::accept, move |client| {
            // It fails only if the client has gone away.
            let _ = commands::answer(&this, &interface, client);
        })
    }
}
