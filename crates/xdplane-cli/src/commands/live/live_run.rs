//! What `run -i` and `capture` share: a supervisor, and the options that apply to it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use xdplane::Engine;
use xdplane::live::{Plane, PlaneBuilder, Report};
use xdplane::unstable::supervisor::POLL_INTERVAL;
use xdplane::unstable::supervisor::counters::LiveTotals;
use xdplane::unstable::supervisor::run::{Datapath, Supervisor};

use crate::args::EngineArgs;
use crate::commands::attach::change::{Built, Change, Edit};
use crate::load::program;
use crate::process::{self, console, signals};
use crate::report::builtins;
use crate::report::progress::Progress;
use crate::report::summary::Summary;

pub struct LiveRun {
    pub supervisor: Supervisor,
    /// Whether `--exclusive` has been given, at the start or with a later change.
    pub is_exclusive: AtomicBool,
    /// For a capture, whether it takes every packet while it has no programs.
    pub captures_all: bool,
    /// What the summary calls the latest programs.
    label: Mutex<String>,
}

impl LiveRun {
    pub fn new(
        interfaces: Vec<String>,
        datapath: Datapath,
        exclusive: bool,
        captures_all: bool,
    ) -> Arc<Self> {
        let supervisor = Supervisor::new(interfaces, datapath, console::warn_line);
        Arc::new(Self {
            supervisor,
            is_exclusive: exclusive.into(),
            captures_all,
            label: Mutex::default(),
        })
    }

    pub fn build(&self, change: &Change<'_>) -> Result<Built> {
        let (supervisor, is_exclusive) = (&self.supervisor, self.is_exclusive.load(Relaxed));
        let old = supervisor.engine().map(|old| [old.maps(), old.kept_maps()].concat());
        change.build_chain(
            &supervisor.interfaces(),
            is_exclusive,
            &old.unwrap_or_default(),
            |builder| supervisor.build(builder, change.options.chosen_backend()),
        )
    }

    pub fn install(&self, engine: &Arc<Engine>, change: &Change<'_>) -> Result<()> {
        self.supervisor.install(engine)?;
        self.is_exclusive.fetch_or(change.args.exclusive, Relaxed);
        if let Edit::Replace = change.edit {
            *self.label.lock() = program::label(&change.programs);
        }
        Ok(())
    }

    /// Shows the run's progress until a signal, a limit or `step` ends it. `step` does the
    /// command's own work for about the time given, and returns whether to go on.
    pub fn supervise(
        &self,
        progress: &mut Progress,
        (duration, count): (Option<Duration>, Option<u64>),
        mut step: impl FnMut(Duration) -> Result<bool>,
    ) -> Result<()> {
        self.supervisor.poll()?;
        process::announce_ready(&self.supervisor.modes().join("; "));
        loop {
            let report = self.supervisor.poll()?;
            progress.show(&report, || builtins::counters_of("count", &*self.supervisor.engine()?));
            let left = duration.map_or(POLL_INTERVAL, |it| it.saturating_sub(report.elapsed()));
            let has_enough = count.is_some_and(|count| report.packets() >= count);
            if left.is_zero()
                || has_enough
                || signals::wants_stop()
                || !step(left.min(POLL_INTERVAL))?
            {
                return Ok(());
            }
        }
    }

    pub fn summary<'a>(
        &self,
        engine: Option<&'a Engine>,
        report: &'a Report,
        live: LiveTotals,
    ) -> Summary<'a> {
        let (label, workers) =
            (self.label.lock().clone(), self.supervisor.plane().map(Plane::workers));
        Summary { label, engine, workers, report, live: Some(live), writes_events: false }
    }
}

/// Opens a plane with a worker for each queue, and for each CPU that a cpumap is given.
pub fn open_plane(choices: PlaneBuilder, limit: Option<u64>, args: &EngineArgs) -> Result<Plane> {
    // Each queue takes a few file descriptors. If they still run out, that error says so.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let choices = limit.into_iter().fold(choices, PlaneBuilder::limit);
    if let Some(workers) = args.chosen_workers() {
        return Ok(choices.workers(workers).open()?);
    }
    let (plane, wanted) = (choices.clone().open()?, args.redirects.workers());
    Ok(if plane.workers() < wanted { choices.workers(wanted).open()? } else { plane })
}
