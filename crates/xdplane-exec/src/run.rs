//! Runs a command from its start to its end.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use xdplane::cover::Coverage;
use xdplane::live::Plane;

use crate::kernel::Kernel;
use crate::replay::{Command, Replayer};
use crate::report::Report;
use crate::sys::signals::{self, Catching};
use crate::tracer::Tracer;
use crate::{Error, Message, Replay, Replayed, Settings};

/// A Unix socket's path is short, and one goes into the folder.
const LONGEST_FOLDER: usize = 70;
/// How soon a link that is closed is noticed, if no call comes.
const SWEEP: Duration = Duration::from_millis(20);

/// Where the packets for attached programs come from.
#[derive(Debug, Default)]
pub enum Packets {
    /// Nowhere.
    #[default]
    None,
    /// From captures.
    Replay(Replay),
    /// From the interfaces of a plane, which must record events.
    Live(Plane),
}

/// How a command and its programs fared.
#[derive(Debug)]
pub struct Outcome {
    /// The command's own.
    pub status: ExitStatus,
    /// How many test runs it asked for.
    pub test_runs: u64,
    /// How many runs ended in a fault.
    pub faults: u64,
    /// How often a result was unknown, or a program that Linux would run could not be.
    pub failures: u64,
    /// Whether it attached any program.
    pub has_attached: bool,
    /// The lines that ran, if they were counted.
    pub coverage: Coverage,
    /// What became of the captures' packets, if there were any.
    pub replayed: Option<Replayed>,
    /// What cut the replay short.
    pub error: Option<Error>,
}

/// Runs a command, which is a program and its arguments, with this process's standard streams.
///
/// While it runs, the signals that this process gets are passed on to it. The calling thread must
/// have no other children. `listener` is called from any thread.
pub fn run(
    command: &[OsString],
    settings: Settings,
    packets: Packets,
    listener: impl FnMut(Message<'_>) + Send + 'static,
) -> Result<Outcome, Error> {
    if matches!(&packets, Packets::Replay(replay) if replay.interrupts) {
        signals::heed_interrupts();
    }
    let (replay, plane) = match packets {
        Packets::None => (None, None),
        Packets::Replay(replay) => (Some(Replayer::open(replay)?), None),
        Packets::Live(plane) => (None, Some(plane)),
    };
    let folder = private_folder().map_err(Error::system("cannot make a temporary folder"))?;
    let report = Report::new(Box::new(listener));
    let kernel =
        Arc::new(Mutex::new(Kernel::new(settings, plane, report, folder.path().join("bpf"))?));
    let tracer = Tracer::start(command, &kernel, folder.path())?;

    let [has_ended, has_failed, is_done] = &[false; 3].map(AtomicBool::new);
    let this_thread = rustix::thread::gettid().as_raw_nonzero().get();
    let command = &Command { kernel: &kernel, tracer: this_thread, has_ended, has_failed };
    let notify = |flag: &AtomicBool| {
        flag.store(true, Relaxed);
        kernel.lock().news.notify_all();
    };
    let (status, replayed) = thread::scope(|scope| {
        scope.spawn(|| tend(&kernel, is_done));
        let replayer = replay.map(|replay| scope.spawn(|| replay.run(command)));
        // The other threads must end even if this one panics.
        let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| tracer.follow()));
        has_failed.store(!matches!(status, Ok(Ok(status)) if status.success()), Relaxed);
        // The replay may go on, and a signal must not lose what it has yet to write.
        let catching = Catching::start();
        notify(has_ended);
        while replayer.as_ref().is_some_and(|it| !it.is_finished()) {
            if catching.has_caught() {
                notify(has_failed);
                kernel.lock().report.once("a signal has ended the replay".into());
                break;
            }
            thread::sleep(SWEEP);
        }
        drop(catching);
        let replayed = replayer.map(|replayer| replayer.join());
        notify(is_done);
        (status, replayed.transpose())
    });
    let status = status.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let (replayed, error) =
        replayed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).unzip();

    let kernel = &mut *kernel.lock();
    kernel.relay_notices();
    kernel.name_untraced();
    kernel.engine.restart(&mut kernel.report);
    let Report { test_runs, faults, failures, .. } = kernel.report;
    let (coverage, has_attached) =
        (std::mem::take(&mut kernel.report.coverage), kernel.hooks.first.is_some());
    let error = error.flatten();
    Ok(Outcome { status, test_runs, faults, failures, has_attached, coverage, replayed, error })
}

/// Others may reach what is in it by name, since the command may change its user.
fn private_folder() -> std::io::Result<TempDir> {
    let usual = std::path::absolute(std::env::temp_dir())?;
    let parent: PathBuf =
        if usual.as_os_str().len() > LONGEST_FOLDER { Path::new("/tmp").into() } else { usual };
    let folder = tempfile::Builder::new().prefix("xdplane-exec-").tempdir_in(parent)?;
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o711)).map(|()| folder)
}

fn tend(kernel: &Mutex<Kernel>, is_done: &AtomicBool) {
    let (kernel, mut swept) = (&mut kernel.lock(), Instant::now());
    let news = Arc::clone(&kernel.news);
    while !is_done.load(Relaxed) {
        if swept.elapsed() >= SWEEP {
            kernel.free_unused();
            kernel.relay_notices();
            swept = Instant::now();
        }
        let pause = kernel.tend();
        news.wait_for(kernel, pause);
    }
}
