//! `xdplane capture`

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use xdplane::live::{Plane, Socket};
use xdplane::{Backend, Loss, Verdict};

use super::TICK;
use super::packets::Packets;
use super::relay::Relay;
use super::running::{Place, Running};
use super::shared::Shared;
use crate::args::{CaptureArgs, ChangeArgs};
use crate::commands::attach::main_names;
use crate::load::change::Change;
use crate::load::exclusive;
use crate::load::program::Program;
use crate::metrics::Endpoint;
use crate::output::{Outputs, Plan};
use crate::process::{Exit, signals};
use crate::report::progress::Progress;
use crate::report::summary::VERDICTS;

/// How many batches may wait to be encoded. After that packets wait in the rings, or are counted lost.
const BACKLOG: usize = 1024;

/// Packets, with the time since 1970 at which they were taken.
type Taken = (Duration, Packets);

pub fn capture(args: &CaptureArgs) -> Result<Exit> {
    super::stay_up()?;
    signals::install()?;
    if args.engine.chosen_backend() == Some(Backend::Kernel) {
        bail!("capture runs its program in the engine; leave out --backend kernel");
    }
    if !args.programs.is_empty() && !args.queues.is_empty() {
        bail!(
            "a program runs on every queue, so what it chose on the others would be lost; leave \
             out --queue, and have it pass those by ctx->rx_queue_index"
        );
    }
    let programs = Program::open_all(&args.programs)?;
    let files = programs.iter().map(|program| ("the program", program.path()));
    let plan = Plan::of_capture(
        &args.write,
        args.json,
        &Vec::from_iter(files.chain(args.engine.inputs())),
    )?;
    let interfaces = main_names(&args.interfaces)?;
    // With a program, not every packet that is taken is written.
    let limit = args.count.filter(|_| programs.is_empty());
    let choices =
        limit.into_iter().fold(args.ports.plane(&interfaces), |plane, count| plane.limit(count));
    let plane = super::open(choices.promiscuous(true), &args.engine)?;

    let mut running = Running::new(interfaces, Place::Engine(plane.clone()), args.exclusive);
    let takes = |queue: u32| args.queues.is_empty() || args.queues.contains(&queue);
    running.captures_all = plane.interfaces().iter().any(|it| (0..it.queues()).all(takes));
    let takes_passed =
        programs.is_empty() || args.keep.iter().any(|keep| keep.includes(Verdict::Pass));
    if running.captures_all && takes_passed && !args.exclusive {
        let instead = "use tcpdump for a copy, --queue for some queues or a program to choose; or ";
        exclusive::refuse(&running.interfaces, "a capture takes its packets away", instead)?;
    }
    let (options, files) = (&args.engine, &args.engine.files()?);
    let change = Change { options, files, fresh_maps: &[], args: &ChangeArgs::default() };
    let loaded =
        (!programs.is_empty()).then(|| running.loader().load(programs, change)).transpose()?;
    let endpoint = args.metrics.map(Endpoint::bind).transpose()?;
    let mut sockets = bind(args, &plane)?;
    // Some drivers add queues once they have a program.
    sockets.extend(bind(args, &plane)?);
    if let Some((loaded, _)) = loaded {
        running.install(loaded)?;
    }
    let mut file = File {
        outputs: Outputs::open(&plan, None, None)?,
        taken: 0,
        written: 0,
        most: args.count.unwrap_or(u64::MAX),
    };

    let shared = Shared::new(running);
    let servers = shared.serve(endpoint)?;
    let (mut progress, stop) = (Progress::live(), &AtomicBool::new(false));
    let (sender, batches) = mpsc::sync_channel(BACKLOG);
    let watched = thread::scope(|scope| {
        let start = |sockets: Vec<Socket>| {
            sockets.into_iter().try_for_each(|socket| {
                let sender = sender.clone();
                let reader = thread::Builder::new().name("capture".into());
                let reader = reader.spawn_scoped(scope, move || read(socket, &sender, stop));
                reader.map(drop).context("cannot start a thread")
            })
        };
        let take_new_queues = || start(bind(args, &plane)?);
        let watched = start(sockets).and_then(|()| {
            watch(args, limit, &shared, &mut progress, (&batches, &mut file), take_new_queues)
        });
        drop(sender);
        let modes = shared.running().modes();
        stop.store(true, Relaxed);
        batches.iter().for_each(|batch| file.write(&batch));
        (watched, modes)
    });
    let (report, mut live) = shared.running().finish()?;
    drop(servers);
    progress.finish(&report);
    let (finished, mut running) = (file.outputs.finish(), shared.running());
    let captured = file.written - finished.unwritten;
    (live.modes, live.captured) = (watched.1, Some(captured));
    live.lose(Loss::Unread, file.taken - captured);
    let errors = watched
        .0
        .err()
        .into_iter()
        .chain(finished.errors)
        .chain(running.errors.drain(..))
        .collect();
    Ok(running.summary(&report, live, false).conclude(args.json, &plan, errors))
}

/// Binds the wanted queues that have no socket yet.
fn bind(args: &CaptureArgs, plane: &Plane) -> Result<Vec<Socket>> {
    let kept =
        VERDICTS.into_iter().filter(|&verdict| args.keep.iter().any(|keep| keep.includes(verdict)));
    let mut sockets = Vec::new();
    for interface in plane.interfaces().iter().take(args.interfaces.len()) {
        let all = (0..interface.queues()).filter(|_| args.queues.is_empty());
        let wanted = all.chain(args.queues.iter().copied());
        for queue in wanted.filter(|queue| !interface.sockets().contains(queue)) {
            sockets.push(plane.socket(interface.name(), queue).taking(kept.clone()).bind()?);
        }
    }
    Ok(sockets)
}

/// Once told to stop, it still takes what is waiting, unless that keeps coming.
fn read(mut socket: Socket, writer: &SyncSender<Taken>, stop: &AtomicBool) {
    let mut stopped = None;
    // The plane reports why a socket has ended.
    while let Ok(batch) = socket.receive(if stopped.is_some() { Duration::ZERO } else { TICK }) {
        let mut packets = Packets::default();
        batch.iter().for_each(|packet| packets.push(packet));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let is_unwanted = !batch.is_empty() && writer.send((now, packets)).is_err();
        if is_unwanted
            || stopped.is_some_and(|since: Instant| batch.is_empty() || since.elapsed() > TICK)
        {
            return;
        }
        stopped = stopped.or_else(|| stop.load(Relaxed).then(Instant::now));
    }
}

/// Writes until the capture is to end. `limit` is the plane's.
fn watch(
    args: &CaptureArgs,
    limit: Option<u64>,
    shared: &Shared,
    progress: &mut Progress,
    (batches, file): (&Receiver<Taken>, &mut File),
    take_new_queues: impl Fn() -> Result<()>,
) -> Result<()> {
    shared.running().announce()?;
    super::tell_systemd();
    let mut relay = Relay::default();
    loop {
        let report = shared.running().look(progress)?;
        let time_left =
            args.duration.map_or(TICK, |duration| duration.saturating_sub(report.elapsed()));
        let has_enough =
            file.written == file.most || limit.is_some_and(|limit| report.packets() >= limit);
        // With a program it is a filter too, which must stay up.
        let is_in_vain = file.outputs.has_failed() && shared.running().attached().is_none();
        if time_left.is_zero() || has_enough || is_in_vain || signals::wants_stop() {
            return Ok(());
        }
        // A program sees to a queue that the capture cannot have, and the next turn tries again.
        take_new_queues().or_else(|error| shared.running().attached().map(drop).ok_or(error))?;
        let until = Instant::now() + time_left.min(TICK);
        while let Some(left) = until.checked_duration_since(Instant::now())
            && let Ok(batch) = batches.recv_timeout(left)
        {
            file.write(&batch);
        }
        relay.turn(shared, Duration::ZERO, &mut file.outputs);
    }
}

struct File {
    outputs: Outputs,
    taken: u64,
    written: u64,
    most: u64,
}

impl File {
    fn write(&mut self, (time, packets): &Taken) {
        self.taken += packets.len() as u64;
        for packet in
            packets.iter().take((self.most - self.written).try_into().unwrap_or(usize::MAX))
        {
            self.outputs.write_frame(*time, packet);
            self.written += 1;
        }
    }
}
