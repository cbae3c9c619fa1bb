//! Turns Ctrl-C, SIGTERM and the other fatal signals into a request to stop.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A second signal after this long ends the process at once. An earlier one is taken for a
/// duplicate, since `timeout` signals both its child and the child's process group.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);

static FIRST_SIGNAL: OnceLock<Instant> = OnceLock::new();
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static IS_ENDING: AtomicBool = AtomicBool::new(false);
static CHANGES_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

pub fn install() -> Result<()> {
    if IS_INSTALLED.swap(true, Relaxed) {
        return Ok(());
    }
    let hang_up = (!ignores_hang_up()).then_some(SIGHUP);
    let fatal = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXFSZ];
    let signals = Signals::new(fatal.into_iter().chain(hang_up));
    let mut signals = signals.context("cannot catch signals")?;
    let watch = move || {
        // Once SIGXFSZ is caught, a write past `ulimit -f` fails as on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            let is_second = FIRST_SIGNAL.get_or_init(Instant::now).elapsed() > DUPLICATE_WINDOW;
            if is_second && CHANGES_UNDER_WAY.load(Relaxed) == 0 {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).context("cannot start a thread")?;
    Ok(())
}

/// Whether SIGHUP is ignored, as it is under `nohup`.
fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.is_some_and(|mask| {
        u64::from_str_radix(mask.trim(), 16).is_ok_and(|it| it >> (SIGHUP - 1) & 1 == 1)
    })
}

/// Keeps a terminal from suspending the process, which would stall its packets and its clients.
/// Call it before any thread is started.
#[cfg(target_os = "linux")]
pub fn ignore_job_control() -> Result<()> {
    use nix::sys::signal::{SigSet, Signal};
    let signals = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]);
    signals.thread_block().context("cannot block signals")
}

/// Makes a change that no signal but SIGKILL can leave half done.
pub fn uninterrupted<T>(change: impl FnOnce() -> T) -> Result<T> {
    install()?;
    CHANGES_UNDER_WAY.fetch_add(1, Relaxed);
    let result = change();
    CHANGES_UNDER_WAY.fetch_sub(1, Relaxed);
    Ok(result)
}

/// Defers Ctrl-Z until `work` is done. A process can call this only once.
#[cfg(target_os = "linux")]
pub fn unsuspended<T>(work: impl FnOnce() -> T) -> Result<T> {
    use signal_hook::consts::SIGTSTP;
    use signal_hook::flag::{register, register_conditional_default};
    let [was_asked, is_done] = [(); 2].map(|()| std::sync::Arc::new(AtomicBool::new(false)));
    register(SIGTSTP, was_asked.clone())
        .and_then(|_| register_conditional_default(SIGTSTP, is_done.clone()))
        .context("cannot catch signals")?;
    let result = work();
    is_done.store(true, Relaxed);
    let _ = was_asked.load(Relaxed).then(|| emulate_default_handler(SIGTSTP));
    Ok(result)
}

/// Acts like a first signal, so that nothing waits long for a reader from now on.
pub fn begin_to_stop() {
    IS_ENDING.store(true, Relaxed);
}

pub fn wants_stop() -> bool {
    FIRST_SIGNAL.get().is_some() || IS_ENDING.load(Relaxed)
}

/// The result for a progress callback: `Break` once a signal has asked to stop.
pub fn flow() -> ControlFlow<()> {
    if wants_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
