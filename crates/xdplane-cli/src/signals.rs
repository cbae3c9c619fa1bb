//! Turns Ctrl-C and SIGTERM into a wish to stop.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A second signal after this long ends the process at once. One that comes sooner is an echo:
/// `timeout` signals both its child and the child's group.
const ECHO: Duration = Duration::from_secs(1);

static FIRST_SIGNAL: OnceLock<Instant> = OnceLock::new();

pub fn install() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).context("cannot catch signals")?;
    let watch = move || {
        // Once SIGXFSZ is caught, a write past `ulimit -f` fails as on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if FIRST_SIGNAL.get_or_init(Instant::now).elapsed() > ECHO {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).context("cannot start a thread")?;
    Ok(())
}

pub fn wants_stop() -> bool {
    FIRST_SIGNAL.get().is_some()
}

/// The answer for a callback that is asked whether to go on.
pub fn flow() -> ControlFlow<()> {
    if wants_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
