//! Carries out the commands that reach a run over its control socket, each on its client's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use xdplane::attach::Interface;
use xdplane::replay::EventFormat;
use xdplane::unstable::supervisor::control::{Listener, Reply, Request};
use xdplane::unstable::supervisor::metrics::Endpoint;
use xdplane::unstable::supervisor::server::Server;
use xdplane::unstable::supervisor::status::{MapSelection, Status, TargetStatus};
use xdplane::unstable::supervisor::tap;
use xdplane::{Backend, Engine, Snapshot};

use super::live_run::LiveRun;
use crate::args::{ChangeArgs, EngineArgs, MapRequest};
use crate::commands::attach::change::{Change, Edit, Outcome};
use crate::commands::attach::exclusive;
use crate::commands::events::{Decoder, Printer};
use crate::commands::map::{self, Maps};
use crate::commands::remote::{Command, Follow, Load};
use crate::commands::status::serve_metrics;
use crate::load::input::{Input, Stream};
use crate::load::program::Program;
use crate::process::{Exit, console};

/// Serves a control socket for each interface, and the metrics, until the servers are dropped.
pub fn serve(
    run: &Arc<LiveRun>,
    metrics: Option<Endpoint>,
    selection: MapSelection,
) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    for interface in run.supervisor.interfaces() {
        let (for_status, run) = (Arc::clone(run), Arc::clone(run));
        let status = move |it: Option<&MapSelection>| for_status.supervisor.measure(it);
        match Listener::serve(interface, status, move |it, command, files| {
            answer(&run, it, command, files)
        }) {
            Ok(server) => servers.push(server),
            Err(error) => console::warn(format_args!("there is no control socket: {error}")),
        }
    }
    let run = Arc::clone(run);
    servers.extend(serve_metrics(metrics, move || {
        run.supervisor.measure(Some(&selection)).map(Status::new)
    })?);
    Ok(servers)
}

fn answer(run: &LiveRun, request: &Request<'_>, command: Command, files: Vec<Input>) -> u8 {
    let mut call = Call { run, request, log: Vec::new() };
    let (exit, output) = console::capture(|| {
        call.execute(command, files).inspect_err(console::error).unwrap_or(Exit::Failed)
    });
    call.log.iter().for_each(console::say);
    // It fails only if the client has gone away.
    let _ = call.send(output);
    exit as u8
}

struct Call<'a> {
    run: &'a LiveRun,
    request: &'a Request<'a>,
    /// What it has done to the programs, for the run's own standard error.
    log: Vec<String>,
}

impl Call<'_> {
    fn execute(&mut self, command: Command, files: Vec<Input>) -> Result<Exit> {
        match command {
            Command::Attach(load) => self.load(&load, files, None)?,
            Command::Replace(load) => self.load(&load, files, Some(Edit::Replace))?,
            Command::Add { load, time } => self.load(&load, files, Some(Edit::Add(time)))?,
            Command::Remove { name, change, json } => self.remove(&name, change, json)?,
            Command::Detach { json } => self.detach(json)?,
            Command::Map(request) => return self.map(&request, files.into_iter().next()),
            Command::Events(follow) => self.follow(&follow)?,
            Command::Snapshot => self.snapshot()?,
            Command::Tap(selection) => {
                self.attached()?;
                let started = self.run.supervisor.tap(self.request.interface, &selection)?;
                tap::serve(started, self.request)?;
            }
        }
        Ok(Exit::Done)
    }

    /// Without an `edit`, the run must have no programs yet.
    fn load(&mut self, load: &Load, files: Vec<Input>, edit: Option<Edit>) -> Result<()> {
        let (supervisor, Load { options, fresh_maps, .. }) = (&self.run.supervisor, load);
        ensure!(
            options.chosen_workers().is_none(),
            "a run keeps the --workers that it started with"
        );
        let mut files = files.into_iter();
        let programs = load.programs.iter().map(|sent| Program::received(sent, &mut files));
        let (programs, files) = (programs.collect::<Result<_>>()?, options.files_from(&mut files)?);
        let (replaces, edit, args) =
            (edit.is_some(), edit.unwrap_or(Edit::Replace), load.change.clone());
        let change =
            Change { programs, options, files, fresh_maps, args, edit }.for_interfaces()?;

        let _changing = supervisor.lock_changes();
        replaces.then(|| self.attached()).transpose()?;
        ensure!(
            replaces || supervisor.attached().is_none(),
            "{}: its run has programs; `xdplane replace` swaps them",
            self.request.interface
        );
        let is_in_kernel = supervisor.plane().is_none();
        ensure!(
            options.chosen_backend().is_none_or(|it| (it == Backend::Kernel) == is_in_kernel),
            "a run cannot move between the kernel and the engine; leave out --backend, or restart it"
        );
        self.install(&change, replaces, load.json)
    }

    fn remove(&mut self, name: &str, args: ChangeArgs, json: bool) -> Result<()> {
        let (_changing, options) = (self.run.supervisor.lock_changes(), EngineArgs::default());
        let rest = self.attached()?.without(name)?;
        self.install(&Change::removal(name, rest, &options, args)?, true, json)
    }

    fn install(&mut self, change: &Change<'_>, replaces: bool, json: bool) -> Result<()> {
        let ((engine, changes), is_dry_run) = (self.run.build(change)?, change.args.dry_run);
        (!is_dry_run).then(|| self.run.install(&Arc::new(engine), change)).transpose()?;
        let status = json.then(|| self.run.supervisor.status()).transpose()?;
        self.announce(&change.what(replaces), changes, is_dry_run, status)
    }

    fn detach(&mut self, json: bool) -> Result<()> {
        let supervisor = &self.run.supervisor;
        let _changing = supervisor.lock_changes();
        self.attached()?;
        if self.run.captures_all && !self.run.is_exclusive.load(Relaxed) {
            let cause = "without its program the capture takes every packet";
            let instead = "end the capture; or start it again, and ";
            exclusive::refuse(&supervisor.interfaces(), cause, instead)?;
        }
        let last = supervisor.status()?;
        supervisor.detach()?;
        self.announce("detached from", Vec::new(), false, json.then_some(last))
    }

    /// A change applies to all of the run's interfaces, so the headline names them.
    fn announce(
        &mut self,
        what: &str,
        changes: Vec<String>,
        is_dry_run: bool,
        status: Option<Vec<TargetStatus>>,
    ) -> Result<()> {
        let interfaces = self.run.supervisor.interfaces().join(", ");
        let headlines = vec![format!("{what} {interfaces}, in process {}", std::process::id())];
        let outcome = Outcome { headlines, changes, is_dry_run };
        self.log.extend(outcome.lines().filter(|_| !is_dry_run));
        outcome.show(status)
    }

    fn map(&self, request: &MapRequest, file: Option<Input>) -> Result<Exit> {
        let supervisor = &self.run.supervisor;
        let _changing = request.operation.changed_map().map(|_| supervisor.lock_changes());
        let engine = self.attached()?;
        let are_in_kernel = engine.backend() == Backend::Kernel;
        let (all, kept, boot_time) = (engine.maps(), engine.kept_maps(), engine.boot_time());
        let (find, open_outputs) =
            (&|name: &str| engine.map(name), &|next| supervisor.open_outputs(next));
        let maps = Maps { all, find, kept, boot_time, are_in_kernel, open_outputs };
        map::execute(request, &maps, file.map(Stream::from).as_ref())
    }

    fn snapshot(&self) -> Result<()> {
        const PART_BYTES: usize = 1 << 20;
        let changing = self.run.supervisor.lock_changes();
        let snapshot =
            Snapshot::of_engine_on(&*self.attached()?, &Interface::named(self.request.interface)?)?;
        drop(changing);
        let mut parts = snapshot.bytes().chunks(PART_BYTES);
        Ok(parts.try_for_each(|part| self.request.reply(Reply::Bytes(part.into())))?)
    }

    /// Sends events until the client hangs up, a limit is reached, or the run ends.
    fn follow(&self, follow: &Follow) -> Result<()> {
        let (supervisor, request) = (&self.run.supervisor, self.request);
        let decoder = Decoder::new(EventFormat::new(&*self.attached()?), &follow.types)?;
        let subscription = supervisor.subscribe()?;
        request.keep_open()?;
        while !subscription.is_active()? && !request.has_hung_up() {}
        let mut printer = Printer::start(follow, decoder, request.interface);
        let mut is_over = false;
        while !is_over {
            self.send(console::take_captured())?;
            is_over = request.has_hung_up() || printer.is_done();
            let (events, generation) = (subscription.take(), supervisor.generation());
            if let Some(engine) = supervisor.engine() {
                printer.decoder.update(generation, || EventFormat::new(&engine));
            }
            printer.print(events)?;
            subscription.is_active()?;
        }
        self.send(console::take_captured())?;
        printer.finish(subscription.lost());
        Ok(())
    }

    fn send(&self, output: console::Captured) -> Result<()> {
        self.request.reply(Reply::Stderr(output.stderr))?;
        Ok(self.request.reply(Reply::Stdout(output.stdout))?)
    }

    fn attached(&self) -> Result<Arc<Engine>> {
        let name = self.request.interface;
        self.run.supervisor.attached().with_context(|| {
            format!("{name}: its run has no program; `xdplane attach PROG -i {name}` gives it one")
        })
    }
}
