//! Carries out what comes over the control socket, on the client's own thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xdplane::Backend;

use super::followers;
use super::running::Loaded;
use super::shared::Shared;
use crate::args::MapRequest;
use crate::commands::map::{self, Maps};
use crate::commands::status::Attached;
use crate::control::{self, Command, Load, Reply};
use crate::load::change::{self, Change, Outcome};
use crate::load::exclusive;
use crate::load::input::{Input, Stream};
use crate::load::program::{self, Program};
use crate::process::{Exit, console};
use crate::serve::Client;

pub fn answer(shared: &Shared, interface: &str, client: &Client<'_, UnixStream>) -> io::Result<()> {
    let (request, mut reply) = (control::receive(&client.stream), Reply(&client.stream));
    client.has_asked();
    let mut call = Call { shared, interface, client, log: Vec::new() };
    let (status, output) = console::capture(|| {
        request.and_then(|(command, files)| call.execute(command, files)).unwrap_or_else(|error| {
            console::error(&error);
            Exit::Failed
        })
    });
    // The run's own log.
    call.log.iter().for_each(console::say);
    reply.send(&output)?;
    reply.finish(status)
}

struct Call<'a> {
    shared: &'a Shared,
    interface: &'a str,
    client: &'a Client<'a, UnixStream>,
    /// What it has done to the programs.
    log: Vec<String>,
}

impl Call<'_> {
    fn execute(&mut self, command: Command, files: Vec<Input>) -> Result<Exit> {
        match command {
            Command::Attach(load) => self.install(&load, files, false)?,
            Command::Replace(load) => self.install(&load, files, true)?,
            Command::Detach { json } => self.detach(json)?,
            Command::Status => self.status()?,
            Command::Map(request) => return self.map(&request, files.into_iter().next()),
            Command::Events(wishes) => {
                followers::follow(self.shared, self.interface, &wishes, self.client)?
            }
        }
        Ok(Exit::Done)
    }

    fn install(&mut self, load: &Load, files: Vec<Input>, replaces: bool) -> Result<()> {
        let (Self { shared, interface, .. }, options) = (&*self, &load.options);
        ensure!(
            options.chosen_workers().is_none(),
            "a run keeps the --workers that it started with"
        );
        let mut files = files.into_iter();
        let programs = load.programs.iter().map(|sent| Program::received(sent, &mut files));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let (label, files) = (program::label(&programs), options.files_from(&mut files)?);

        let _turn = shared.changing.lock();
        match (shared.running().attached().is_some(), replaces) {
            (true, false) => {
                bail!("{interface}: its run has programs; `xdplane replace` swaps them")
            }
            (false, true) => bail!(without_programs(interface)),
            _ => {}
        }
        let loader = shared.running().loader();
        let in_kernel = options.chosen_backend().map(|backend| backend == Backend::Kernel);
        ensure!(
            in_kernel.is_none_or(|in_kernel| in_kernel == loader.is_for_kernel()),
            "a run cannot move between the kernel and the engine; leave out --backend, or restart it"
        );
        let change =
            Change { options, files: &files, fresh_maps: &load.fresh_maps, args: &load.change };
        let ((loaded, changes), is_dry_run) = (loader.load(programs, change)?, load.change.dry_run);
        if !is_dry_run {
            let mut running = shared.running();
            running.install(loaded)?;
            running.is_exclusive |= load.change.exclusive;
        }
        let status = load.json.then(|| shared.running().describe()).transpose()?;
        let what = format!("{label} {}", change::verb(replaces, is_dry_run));
        self.announce(&what, Outcome { headlines: Vec::new(), changes, is_dry_run }, status)
    }

    fn detach(&mut self, json: bool) -> Result<()> {
        let _turn = self.shared.changing.lock();
        self.attached()?;
        let mut running = self.shared.running();
        if running.captures_all && !running.is_exclusive {
            let cause = "without its program the capture takes every packet";
            exclusive::refuse(
                &running.interfaces,
                cause,
                "end the capture; or start it again, and ",
            )?;
        }
        let last = running.describe()?;
        running.detach()?;
        drop(running);
        let outcome = Outcome { headlines: Vec::new(), changes: Vec::new(), is_dry_run: false };
        self.announce("detached from", outcome, json.then_some(last))
    }

    /// A change is for all of the run's interfaces, so this names them.
    fn announce(
        &mut self,
        what: &str,
        mut outcome: Outcome,
        status: Option<Vec<Attached>>,
    ) -> Result<()> {
        let interfaces = self.shared.running().interfaces.join(", ");
        outcome.headlines.push(format!("{what} {interfaces}, in process {}", std::process::id()));
        self.log.extend(outcome.lines().filter(|_| !outcome.is_dry_run));
        outcome.show(status)
    }

    fn status(&self) -> Result<()> {
        let all = self.shared.running().describe()?;
        let own = all.iter().find(|attached| attached.target() == self.interface);
        console::print(&console::json(&serde_json::to_value(own)?))
    }

    fn map(&self, request: &MapRequest, file: Option<Input>) -> Result<Exit> {
        let _turn = request.operation.changed_map().map(|_| self.shared.changing.lock());
        let engine = &self.attached()?.engine;
        let are_in_kernel = engine.backend() == Backend::Kernel;
        let (all, kept, boot_time) = (engine.maps(), engine.kept_maps(), engine.boot_time());
        let (find, open_outputs) =
            (&|name: &str| engine.map(name), &|next| self.shared.running().open_outputs(next));
        let maps = Maps { all, find, kept, boot_time, are_in_kernel, open_outputs };
        map::execute(request, &maps, file.map(Stream::from).as_ref())
    }

    fn attached(&self) -> Result<Arc<Loaded>> {
        self.shared.running().attached().cloned().with_context(|| without_programs(self.interface))
    }
}

pub fn without_programs(name: &str) -> String {
    format!("{name}: its run has no program; `xdplane attach PROG -i {name}` gives it one")
}
