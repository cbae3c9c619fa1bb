//! Carries out what comes over the control socket, on the client's own thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xdplane::Backend;

use super::followers;
use super::running::Loaded;
use super::shared::Shared;
use crate::args::{MapOperation, MapRequest};
use crate::control::{self, Command, Load, Reply};
use crate::input::{Input, Stream};
use crate::map::{self, Maps};
use crate::program::{self, Program};
use crate::serve::Client;
use crate::status::Report;
use crate::{Status, console};

pub fn answer(shared: &Shared, interface: &str, client: &Client<'_, UnixStream>) -> io::Result<()> {
    let (request, mut reply) = (control::receive(&client.stream), Reply(&client.stream));
    client.has_asked();
    let mut call = Call { shared, interface, stream: &client.stream, change: None };
    let (status, output) = console::capture(|| {
        request.and_then(|(command, files)| call.execute(command, files)).unwrap_or_else(|error| {
            console::error(&error);
            Status::Failed
        })
    });
    // The run's own log.
    call.change.iter().for_each(|line| console::say(console::harmless(line)));
    reply.send(&output)?;
    reply.finish(status)
}

struct Call<'a> {
    shared: &'a Shared,
    interface: &'a str,
    stream: &'a UnixStream,
    /// What it has done to the programs.
    change: Option<String>,
}

impl Call<'_> {
    fn execute(&mut self, command: Command, files: Vec<Input>) -> Result<Status> {
        match command {
            Command::Attach(load) => self.install(&load, files, false)?,
            Command::Replace(load) => self.install(&load, files, true)?,
            Command::Detach { json } => self.detach(json)?,
            Command::Status => self.status()?,
            Command::Map(request) => return self.map(&request, files.into_iter().next()),
            Command::Events(wishes) => {
                followers::follow(self.shared, self.interface, &wishes, self.stream)?
            }
        }
        Ok(Status::Done)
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
        let stand_in = if loader.is_for_kernel() { Backend::Kernel } else { Backend::Interpreter };
        options.rehearse(stand_in, &programs, &files)?;
        let loaded = loader.load(programs, options, &files, &load.fresh_maps)?;
        console::notes(&loaded.engine.notes());
        shared.running().install(loaded)?;
        let verb = if replaces { "now runs on" } else { "attached to" };
        let report = load.json.then(|| shared.running().describe()).transpose()?;
        self.announce(&format!("{label} {verb}"), report.map(Report::new))
    }

    fn detach(&mut self, json: bool) -> Result<()> {
        let _turn = self.shared.changing.lock();
        self.attached()?;
        let last = self.shared.running().describe()?;
        self.shared.running().detach()?;
        self.announce("detached from", json.then(|| Report::new(last)))
    }

    /// A change is for all of the run's interfaces, so this names them.
    fn announce(&mut self, what: &str, report: Option<Report>) -> Result<()> {
        let line =
            self.change.insert(format!("{what} {}", self.shared.running().interfaces.join(", ")));
        let line = format!("{}, in process {}\n", console::harmless(line), std::process::id());
        report.map_or_else(|| console::print(&line), |report| report.show(true))
    }

    fn status(&self) -> Result<()> {
        let all = self.shared.running().describe()?;
        let own = all.iter().find(|attached| attached.target() == self.interface);
        console::print(&console::json(&serde_json::to_value(own)?))
    }

    fn map(&self, request: &MapRequest, file: Option<Input>) -> Result<Status> {
        use MapOperation::{Dump, Get, List};
        let only_reads = matches!(request.operation, List | Dump { .. } | Get { .. });
        let _turn = (!only_reads).then(|| self.shared.changing.lock());
        let engine = &self.attached()?.engine;
        let are_in_kernel = engine.backend() == Backend::Kernel;
        let maps = Maps { all: engine.maps(), find: &|name| engine.map(name), are_in_kernel };
        map::execute(request, &maps, file.map(Stream::from).as_ref())
    }

    fn attached(&self) -> Result<Arc<Loaded>> {
        self.shared.running().attached().cloned().with_context(|| without_programs(self.interface))
    }
}

pub fn without_programs(name: &str) -> String {
    format!("{name}: its run has no program; `xdplane attach PROG -i {name}` gives it one")
}
