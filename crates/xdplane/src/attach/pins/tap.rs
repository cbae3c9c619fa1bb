//! A tap on a pinned attachment.
//!
//! Seats are taken under the pin directory's lock. A tap also claims each of its seats with a lock
//! that ends with its process, so a seat that is filled and not claimed is that of a killed tap.

use std::time::{Duration, Instant};

use xdplane_kernel::Claims;
use xdplane_object::chain::taps::SEATS;

use super::subscription::Subscription;
use super::{HOME, PinDir, Pinned};
use crate::attach::tap::SeatedTap;
use crate::engine::Installed;
use crate::packet::tapped::{Copies, Selection, Tap};
use crate::{Error, Result};

/// How often it looks for a replacement, unless a copy shows that there has been one.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct PinnedTap {
    /// It is dropped before the claims.
    seated: SeatedTap,
    claims: Claims,
    subscription: Subscription,
    checked: Instant,
}

impl PinnedTap {
    pub fn new(pins: &PinDir, pinned: &Pinned, selection: &Selection) -> Result<Self> {
        let mut tap = Self {
            seated: SeatedTap::new(pinned.interface(), pinned.is_shared(), selection)?,
            claims: Claims::on(&pins.path.join(HOME)).map_err(Error::from_kernel)?,
            subscription: pinned.subscribe()?,
            checked: Instant::now(),
        };
        tap.follow(&pinned.installed).map(|()| tap)
    }

    fn follow(&mut self, installed: &Installed) -> Result<()> {
        let claim = |point, seat| self.claims.claim(number(point, seat));
        self.seated.follow(installed, |point, seat| claim(point, seat).map_err(Error::from_kernel))
    }

    /// Returns whether the programs have been replaced.
    fn catch_up(&mut self) -> Result<bool> {
        self.checked = Instant::now();
        let Some((pins, installed)) = self.subscription.advance()? else { return Ok(false) };
        pins.clear_killed_taps(&installed);
        self.follow(&installed).map(|()| true).map_err(|it| it.about(&self.subscription.place))
    }
}

impl Tap for PinnedTap {
    fn subject(&self) -> String {
        self.seated.subject.clone()
    }

    fn read(&mut self) -> Result<Copies> {
        let is_due = self.seated.collect() || self.checked.elapsed() >= CHECK_INTERVAL;
        let caught_up = if is_due { self.catch_up() } else { Ok(false) };
        self.seated.take().after(caught_up)
    }

    fn finish(mut self: Box<Self>) -> Result<Copies> {
        if self.seated.collect() {
            // This is only for the names of new programs.
            let _ = self.catch_up();
        }
        self.seated.stop();
        Ok(self.seated.take())
    }
}

impl PinDir {
    /// Empties the seats of killed taps. They cost nothing, so a failure does not matter.
    pub(super) fn clear_killed_taps(&self, installed: &Installed) {
        let clear = || -> xdplane_kernel::Result<()> {
            let claims = Claims::on(&self.path.join(HOME))?;
            for point in installed.tap_points() {
                for seat in 0..SEATS {
                    if point.is_filled(seat)? && !claims.is_claimed(number(point.id()?, seat))? {
                        point.vacate(seat)?;
                    }
                }
            }
            Ok(())
        };
        let _ = clear();
    }
}

fn number(point: u32, seat: usize) -> u64 {
    u64::from(point) * SEATS as u64 + seat as u64
}
