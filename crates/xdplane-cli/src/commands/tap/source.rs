//! A tap on whatever an interface has: a run, a pinned attachment, other programs or none.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use xdplane::attach::{Foreign, Interface, PinDir};
use xdplane::unstable::supervisor::tap::{
    self, Copies, End, RemoteTap, Selection, TAP_INTERVAL, Tap,
};

use crate::args::{Target, TargetArgs};
use crate::commands::attach;
use crate::commands::remote::{self, Command};

/// How long after attaching its programs a run may take to open its control socket.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub struct Source<'a> {
    pub interface: String,
    pin_dir: &'a Path,
    selection: Selection,
    tap: Box<dyn Tap>,
    /// What the taps before this one lost.
    lost: u64,
    last_read: Instant,
}

impl<'a> Source<'a> {
    pub fn open(target: &'a TargetArgs, selection: Selection) -> Result<Self> {
        let Target::Interface(interface) = target.get()? else {
            bail!("only an interface can be tapped; give -i");
        };
        let (interface, pin_dir) =
            (Interface::named(interface)?.name().to_owned(), target.pin_dir());
        let tap = start(&interface, pin_dir, &selection)?;
        Ok(Self { interface, pin_dir, selection, tap, lost: 0, last_read: Instant::now() })
    }

    /// Such as `eth0: filter at xdp`.
    pub fn subject(&self) -> String {
        format!("{}: {}", self.interface, self.tap.subject())
    }

    /// Waits a few milliseconds, and takes the copies that have come. If the interface has gained
    /// other programs, it goes on with those.
    pub fn read(&mut self) -> Result<Copies> {
        thread::sleep(self.tap.interval().saturating_sub(self.last_read.elapsed()));
        self.last_read = Instant::now();
        let mut copies = self.tap.read()?;
        if copies.end.take_if(|end| *end == End::Changed).is_none() {
            return Ok(Copies { lost: self.lost + copies.lost, ..copies });
        }
        let next = loop {
            match start(&self.interface, self.pin_dir, &self.selection) {
                Err(_) if self.last_read.elapsed() < SETTLING_TIME => thread::sleep(TAP_INTERVAL),
                next => break next?,
            }
        };
        // The old tap's last copies are left out: they may not show the new programs' verdicts.
        self.tap = next;
        self.lost += copies.lost;
        Ok(Copies { lost: self.lost, is_replaced: true, ..copies })
    }

    pub fn finish(self) -> Result<Copies> {
        let copies = self.tap.finish()?;
        Ok(Copies { lost: self.lost + copies.lost, ..copies })
    }
}

fn start(interface: &str, pin_dir: &Path, selection: &Selection) -> Result<Box<dyn Tap>> {
    Ok(match remote::connect(interface)? {
        Some(run) => Box::new(RemoteTap::start(run, Command::Tap(selection.clone()))?),
        None => tap::open(interface, pin_dir, selection).map_err(|error| {
            let is_pinned = PinDir::open(pin_dir).is_ok_and(|pins| {
                pins.is_some_and(|pins| pins.find(interface).is_ok_and(|it| it.is_some()))
            });
            match Foreign::on_interface(interface) {
                Ok(Some(programs)) if programs.is_xdplanes() && !is_pinned => {
                    attach::absent(interface, pin_dir)
                }
                _ => error.into(),
            }
        })?,
    })
}
