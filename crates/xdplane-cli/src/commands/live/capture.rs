//! `xdplane capture`

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use xdplane::unstable::supervisor::capture::Capture;
use xdplane::unstable::supervisor::run::{Datapath, Relay};
use xdplane::{Backend, Expression, Loss, Verdict};

use super::live_run::{LiveRun, open_plane};
use super::requests;
use crate::args::{CaptureArgs, Keep, primary_names};
use crate::commands::attach::change::Change;
use crate::commands::attach::exclusive;
use crate::commands::status::{bind_metrics, check_exportable};
use crate::load::program::Program;
use crate::output::{Outputs, Plan};
use crate::process::{self, Exit, signals};
use crate::report::progress::Progress;

pub fn capture(args: &CaptureArgs) -> Result<Exit> {
    process::never_block()?;
    signals::install()?;
    ensure!(
        args.engine.chosen_backend() != Some(Backend::Kernel),
        "capture runs its program in the engine; leave out --backend kernel"
    );
    let (mut programs, filter) = (Program::open_all(&args.programs)?, args.filter.expression()?);
    if let Some(filter) = filter.as_ref().filter(|_| programs.is_empty() && args.queues.is_empty())
    {
        // This leaves the other packets to the host.
        programs.push(Program::open(format!("drop:{filter}").as_ref())?);
    }
    let (has_programs, verdicts) = (!programs.is_empty(), Keep::verdicts(&args.keep));
    ensure!(
        !has_programs || args.queues.is_empty(),
        "a program runs on every queue, so what it chose on the others would be lost; leave out \
         --queue, and have it pass those by ctx->rx_queue_index"
    );
    let read = programs.iter().map(|program| ("the program", program.path()));
    let read = Vec::from_iter(read.chain(args.engine.inputs()));
    let plan = Plan::of_capture(&args.write, args.json, &read)?;
    let interfaces = primary_names(&args.interfaces)?;
    // With a program or a filter, not every packet that the plane receives is written.
    let limit = args.count.filter(|_| !has_programs && filter.is_none());
    let plane = open_plane(args.ports.plane(&interfaces).promiscuous(true), limit, &args.engine)?;

    let takes = |queue: u32| args.queues.is_empty() || args.queues.contains(&queue);
    let captures_all = plane.interfaces().iter().any(|it| (0..it.queues()).all(takes));
    if captures_all && (!has_programs || verdicts.contains(&Verdict::Pass)) && !args.exclusive {
        let instead = "use tcpdump for a copy, --queue for some queues or a program to choose; or ";
        exclusive::refuse(&interfaces, "a capture takes its packets away", instead)?;
    }
    let run =
        LiveRun::new(interfaces, Datapath::Engine(plane.clone()), args.exclusive, captures_all);
    let change = Change::initial(programs, &args.engine, args.exclusive)?;
    let built = has_programs.then(|| run.build(&change)).transpose()?;
    let selection = args.exported.selection();
    built.iter().try_for_each(|(engine, _)| check_exportable(&selection, engine))?;
    let metrics = bind_metrics(args.metrics)?;
    let mut capture = Capture::bind(plane, args.interfaces.len(), args.queues.clone(), verdicts)?;
    built.map(|(engine, _)| run.install(&Arc::new(engine), &change)).transpose()?;
    let outputs = Outputs::open(&plan, None, None)?;
    let mut file = CaptureFile { outputs, filter, taken: 0, limit: args.count.unwrap_or(u64::MAX) };

    let (servers, supervisor) = (requests::serve(&run, metrics, selection)?, &run.supervisor);
    let (mut progress, mut relay) = (Progress::live(), Relay::default());
    capture.start_readers()?;
    let step = |time| {
        // A capture with a program is also a filter, which must outlive its file and its queues.
        let is_filter = supervisor.attached().is_some();
        if file.taken >= file.limit || file.outputs.has_failed() && !is_filter {
            return Ok(false);
        }
        let started = capture.bind_new_queues().and(capture.start_readers());
        started.or_else(|error| if is_filter { Ok(()) } else { Err(error) })?;
        capture.receive(time, |time, packet| file.write(time, packet));
        relay.poll(supervisor, Duration::ZERO, |_| {})?;
        file.outputs.flush_if_live();
        Ok(true)
    };
    let failure = run.supervise(&mut progress, (args.duration, limit), step).err();
    // The sockets are part of these, so they are read before the sockets close.
    let modes = supervisor.modes();
    capture.finish(|time, packet| file.write(time, packet));
    let (report, mut live, survived) = supervisor.finish()?;
    drop(servers);
    progress.finish(&report);
    let finished = file.outputs.finish();
    let captured = file.taken.min(file.limit) - finished.unwritten;
    (live.modes, live.captured) = (modes, Some(captured));
    live.add_loss(Loss::Unread, file.taken - captured);
    let errors =
        failure.into_iter().chain(finished.errors).chain(survived.into_iter().map(Error::from));
    let engine = supervisor.engine();
    Ok(run.summary(engine.as_deref(), &report, live).conclude(args.json, &plan, errors.collect()))
}

struct CaptureFile {
    outputs: Outputs,
    filter: Option<Expression>,
    /// The packets that were offered to it, of which it writes the first `limit`.
    taken: u64,
    limit: u64,
}

impl CaptureFile {
    fn write(&mut self, time: Duration, packet: &[u8]) {
        if self.filter.as_ref().is_some_and(|filter| !filter.matches(packet)) {
            return;
        }
        if self.taken < self.limit {
            self.outputs.write_frame(time, packet);
        }
        self.taken += 1;
    }
}
