//! The process's own resources: its standard streams, its signals and its exit code.

pub mod background_writer;
pub mod console;
pub mod remedies;
pub mod signals;

/// How a command ended. The numbers are the exit codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// The command finished, and found a mistake in the program or an unknown result.
    Finding = 1,
    /// Bad usage, bad input or a system error.
    Failed = 2,
}

/// From now on neither a terminal nor a slow reader of messages can stall the process.
pub fn never_block() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    signals::ignore_job_control()?;
    console::never_wait()
}

/// Says that packets are being received. A systemd service of `Type=notify` starts here.
#[cfg(target_os = "linux")]
pub fn announce_ready(how: &str) {
    console::say(format_args!("ready: {}", console::escape(how)));
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        console::warn(format_args!("cannot tell systemd that the run is ready: {error}"));
    }
}
