//! The commands that use real interfaces for as long as they run.

mod capture;
mod live_run;
mod persist;
mod requests;
mod run;

use anyhow::{Result, bail};
pub use capture::capture;
pub use run::run;
use xdplane::Verdict;
use xdplane::live::Pass;
pub use xdplane::unstable::supervisor::sender::Sender;

use crate::args::{LiveArgs, primary_names};

/// For a replay, `-i` sends every packet that would leave or reach the host, and `--pass` sends
/// those that would reach it. With neither, there is no sender.
pub fn open_sender(args: &LiveArgs) -> Result<Option<Sender>> {
    let (names, verdicts): (&[_], &[_]) = match (&args.interfaces[..], &args.pass) {
        (_, Some(Pass::Host)) => {
            bail!("--pass host is for an interface's own packets; leave out -r and --generate")
        }
        (names @ [_, ..], None) => (names, &[Verdict::Pass, Verdict::Tx, Verdict::Redirect]),
        (names @ [_, ..], Some(Pass::Drop)) => (names, &[Verdict::Tx, Verdict::Redirect]),
        ([_, ..], Some(_)) => bail!("-i and --pass IFACE both say where to send; give one"),
        ([], Some(Pass::Interface(name))) => (std::slice::from_ref(name), &[Verdict::Pass]),
        ([], _) => match args.ports.only_for_sockets().or(args.rate.map(|_| "--rate")) {
            Some(option) => bail!("{option} is for an interface; add -i IFACE"),
            None => return Ok(None),
        },
    };
    Ok(Some(Sender::new(args.ports.plane(&primary_names(names)?).open()?, verdicts, args.rate)?))
}
