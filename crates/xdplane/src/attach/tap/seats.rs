//! A tap in the tap points of an attachment, which last across its replacements.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{PacketCopy, Seat, TapPlace, TapPoint};
use xdplane_object::chain::taps::SEATS;

use crate::attach::Interface;
use crate::engine::Installed;
use crate::packet::tapped::{Copies, Seen, Selection, subject};
use crate::types::bail;
use crate::{Error, Hook, Result, Verdict};

/// A copy's source is a position in this list.
const HOOKS: [Hook; 3] = [Hook::Xdp, Hook::TcIngress, Hook::TcEgress];

#[derive(Debug)]
pub(crate) struct SeatedTap {
    /// Each with the verdicts that it wants, by the id of its tap point.
    seats: BTreeMap<u32, (Seat, u8)>,
    tap: xdplane_kernel::Tap,
    selection: Selection,
    /// The interface, if the attachment has others too.
    ifindex: Option<u32>,
    /// Of every member so far, by the ids that copies have for them.
    names: HashMap<u32, Arc<str>>,
    pub subject: String,
    /// Copies whose programs have yet to be named.
    waiting: Vec<PacketCopy>,
    /// What the seats that it has left had missed.
    missed: u64,
}

impl SeatedTap {
    /// A tap with no seat yet. A bond's programs see its ports' indices, so packets are told apart
    /// by interface only where the attachment `is_shared` by several.
    pub fn new(interface: &Interface, is_shared: bool, selection: &Selection) -> Result<Self> {
        let (tap, selection) = (super::open(interface, selection)?, selection.clone());
        if is_shared && interface.delegates_xdp() {
            bail!(
                Unsupported,
                "its programs run on its ports, so a tap cannot tell its packets from those of the \
                 attachment's other interfaces"
            );
        }
        let (seats, names, subject, waiting) = Default::default();
        let ifindex = is_shared.then_some(interface.index());
        Ok(Self { seats, tap, selection, ifindex, names, subject, waiting, missed: 0 })
    }

    /// Takes a seat at each hook of some programs where it has none, and leaves any other. `claim`
    /// gets each before it is filled. The caller keeps other taps from taking seats meanwhile.
    pub fn follow(
        &mut self,
        installed: &Installed,
        claim: impl Fn(u32, usize) -> Result<()>,
    ) -> Result<()> {
        let (all, only) = (&installed.object.members, self.selection.hook);
        self.names.extend(all.iter().map(|member| (member.tap_id(), member.name.as_str().into())));
        let members = all.iter().filter(|member| only.is_none_or(|hook| hook == member.hook));
        let members = Vec::from_iter(members.map(|member| (member.hook, member.name.as_str())));
        if let (Some(hook), []) = (only, &members[..]) {
            bail!(NotFound, "it has no program at {hook}");
        }
        let (points, mut seats) = (installed.tap_points(), BTreeMap::new());
        for hook in HOOKS.into_iter().filter(|&hook| members.iter().any(|it| it.0 == hook)) {
            let point = points.iter().find(|it| it.kind.hook == hook).ok_or_else(no_point)?;
            let goes_on = hook == Hook::Xdp && members.iter().any(|it| it.0 == Hook::TcIngress);
            let passed = u8::from(goes_on) << Verdict::Pass.code();
            let verdicts = self.selection.verdict_bits() & !passed;
            let id = point.id().map_err(Error::from_kernel)?;
            let seat = match self.seats.remove(&id) {
                Some((seat, _)) => seat,
                None => self.sit(point, verdicts, |seat| claim(id, seat))?,
            };
            seats.insert(id, (seat, verdicts));
        }
        self.leave();
        (self.seats, self.subject) = (seats, subject(&members));
        self.switch_on();
        Ok(())
    }

    fn sit(
        &self,
        point: &TapPoint,
        verdicts: u8,
        claim: impl Fn(usize) -> Result<()>,
    ) -> Result<Seat> {
        let hook = point.kind.hook;
        let Some(seat) = (0..SEATS).find(|&seat| point.is_filled(seat).is_ok_and(|it| !it)) else {
            bail!(Limit, "{SEATS} taps are running at {hook}, which is the limit; end one");
        };
        claim(seat)?;
        let source = HOOKS.iter().position(|&it| it == hook).unwrap_or(0) as u32;
        let place = TapPlace { source, ifindex: self.ifindex, verdicts };
        self.tap.sit(point, seat, place).map_err(Error::from_kernel)
    }

    fn switch_on(&mut self) {
        self.seats.values_mut().for_each(|(seat, verdicts)| seat.want(*verdicts));
    }

    fn leave(&mut self) {
        let seats = std::mem::take(&mut self.seats).into_values();
        self.missed += seats.map(|(seat, _)| seat.missed()).sum::<u64>();
    }

    /// Empties the ring. Returns whether a copy names a program that it has not been told of.
    pub fn collect(&mut self) -> bool {
        self.switch_on();
        self.waiting.extend(self.tap.drain());
        self.waiting.iter().any(|it| it.decider != 0 && !self.names.contains_key(&it.decider))
    }

    /// Takes what has been [collected](Self::collect).
    pub fn take(&mut self) -> Copies {
        let packets = super::describe(self.waiting.drain(..), |copy| {
            // A program that came and went between two reads was never seen.
            let name = || self.names.get(&copy.decider).cloned().unwrap_or_else(|| "?".into());
            (Seen::At(HOOKS[copy.source as usize], copy.code), (copy.decider != 0).then(name))
        });
        let missed: u64 = self.seats.values().map(|(seat, _)| seat.missed()).sum();
        Copies { packets, lost: self.tap.lost() + self.missed + missed, ..Copies::default() }
    }

    /// Leaves its seats, and collects the rest.
    pub fn stop(&mut self) {
        self.leave();
        self.collect();
    }
}

fn no_point() -> Error {
    let problem = format!(
        "its programs have no place for a tap; if an earlier release attached them, {} gives them \
         one, unless they read the driver's metadata",
        Remedy::Replace
    );
    Error::new(crate::ErrorKind::Unsupported, problem)
}
