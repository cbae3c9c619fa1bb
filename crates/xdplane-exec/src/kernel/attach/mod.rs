//! Attachments. They exist only in the engine, and Linux's interfaces are left as they are.

mod filters;
mod links;
pub(crate) mod message;
mod netlink;
mod pipeline;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use xdplane_abi::{Errno, Hook};

use super::Kernel;
use super::attr::{require, require_or};
use super::program::Program;

/// The bits of `XDP_FLAGS_*`.
const IF_FREE: u32 = 1;
const GENERIC: u32 = 1 << 1;
const NATIVE: u32 = 1 << 2;
const OFFLOAD: u32 = 1 << 3;
const REPLACE: u32 = 1 << 4;

/// Values of `enum bpf_attach_type`.
const ATTACH_TYPES: [(u32, Hook); 3] =
    [(37, Hook::Xdp), (46, Hook::TcIngress), (47, Hook::TcEgress)];

pub(crate) struct Link {
    pub id: u32,
    pub hook: Hook,
    pub program: Mutex<Arc<Program>>,
}

impl Link {
    /// Its value of `enum bpf_link_type`.
    pub fn kind(&self) -> u32 {
        if self.hook.is_tc() { 11 } else { 6 }
    }

    pub fn attach_type(&self) -> u32 {
        ATTACH_TYPES.iter().find(|(_, hook)| *hook == self.hook).map_or(0, |(number, _)| *number)
    }

    pub fn description(&self) -> Vec<(&'static str, String)> {
        let program = self.program.lock();
        vec![
            ("link_type", if self.hook.is_tc() { "tcx" } else { "xdp" }.into()),
            ("link_id", self.id.to_string()),
            ("prog_tag", program.tag_text()),
            ("prog_id", program.id.to_string()),
        ]
    }
}

/// An interface's index, and one of its hooks.
type Place = (u32, Hook);

struct Attachment {
    place: Place,
    program: Arc<Program>,
    /// The link that it lasts as long as, if any, with the link's id.
    link: Option<(Weak<Link>, u32)>,
    form: Form,
}

#[derive(Clone, PartialEq, Eq)]
enum Form {
    Xdp { is_generic: bool },
    Tcx,
    Filter(filters::Filter),
}

impl Attachment {
    fn link_id(&self) -> Option<u32> {
        self.link.as_ref().map(|(_, id)| *id)
    }
}

#[derive(Default)]
pub(crate) struct Hooks {
    /// The tcx programs of each place are in the order in which they run.
    all: Vec<Attachment>,
    /// How often the tcx programs of each place have changed.
    changes: HashMap<Place, u64>,
    /// The interfaces that have a clsact qdisc.
    qdiscs: BTreeSet<u32>,
    /// The interface that first got a program.
    pub first: Option<u32>,
}

impl Hooks {
    /// Zero once the link has been detached.
    pub fn interface_of(&self, link: &Link) -> u32 {
        self.all.iter().find(|it| it.link_id() == Some(link.id)).map_or(0, |it| it.place.0)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_programs(&self, interface: u32) -> bool {
        self.all.iter().any(|it| it.place.0 == interface)
    }

    fn xdp(&self, interface: u32) -> Option<&Attachment> {
        self.all.iter().find(|it| it.place == (interface, Hook::Xdp))
    }
}

impl Kernel {
    /// Puts an attachment at an index of [`Hooks::all`], once its program is sure to run.
    fn insert(&mut self, index: usize, attachment: Attachment) -> Result<(), Errno> {
        self.start(attachment.place, &attachment.program)?;
        self.hooks.first.get_or_insert(attachment.place.0);
        self.note_change(&attachment);
        self.hooks.all.insert(index, attachment);
        Ok(())
    }

    fn replace(&mut self, index: usize, program: Arc<Program>) -> Result<(), Errno> {
        self.start(self.hooks.all[index].place, &program)?;
        let attachment = Attachment { program, ..self.hooks.all.remove(index) };
        self.note_change(&attachment);
        self.hooks.all.insert(index, attachment);
        Ok(())
    }

    fn remove(&mut self, is_chosen: impl Fn(&Attachment) -> bool) {
        for attachment in Vec::from_iter(self.hooks.all.extract_if(.., |it| is_chosen(it))) {
            self.note_change(&attachment);
            self.stop_live(attachment.place);
        }
    }

    fn start(&mut self, place: Place, program: &Arc<Program>) -> Result<(), Errno> {
        let loaded = self.engine.program(&mut self.report, program)?;
        self.start_live(place, &loaded)
    }

    fn note_change(&mut self, attachment: &Attachment) {
        *self.hooks.changes.entry(attachment.place).or_default() +=
            u64::from(attachment.form == Form::Tcx);
        self.changed_at = Instant::now();
        self.news.notify_all();
    }

    pub(super) fn drop_closed_links(&mut self) {
        self.remove(|it| it.link.as_ref().is_some_and(|(link, _)| link.strong_count() == 0));
    }

    /// Sets an interface's XDP program. `expected` is the id of the one that it must have, or zero.
    fn set_xdp(
        &mut self,
        interface: u32,
        (program, link): (Option<Arc<Program>>, Option<&Arc<Link>>),
        flags: u32,
        expected: u32,
    ) -> Result<(), Errno> {
        let modes = flags & (GENERIC | NATIVE | OFFLOAD);
        require(
            modes.count_ones() <= 1 && flags < 2 * REPLACE && (link.is_none() || flags == modes),
        )?;
        if modes == OFFLOAD {
            return Err(self.report.lacks("offloading", Errno::EOPNOTSUPP));
        }
        let (place, form) = ((interface, Hook::Xdp), Form::Xdp { is_generic: modes == GENERIC });
        let index = self.hooks.all.iter().position(|it| it.place == place && it.form == form);
        let old = index.map(|index| &self.hooks.all[index]);
        require_or(old.is_none_or(|old| old.link.is_none() && link.is_none()), Errno::EBUSY)?;
        require_or(
            flags & REPLACE == 0 || old.map_or(0, |old| old.program.id) == expected,
            Errno::EEXIST,
        )?;
        match (program, index) {
            (None, _) => self.remove(|it| it.place == place && it.form == form),
            (Some(_), Some(_)) if flags & IF_FREE != 0 => return Err(Errno::EBUSY),
            (Some(program), Some(index)) => self.replace(index, program)?,
            // It has one in the other mode.
            (Some(_), None) if self.hooks.xdp(interface).is_some() => return Err(Errno::EEXIST),
            (Some(program), None) => {
                let link = link.map(|link| (Arc::downgrade(link), link.id));
                self.insert(0, Attachment { place, program, link, form })?;
            }
        }
        Ok(())
    }
}
