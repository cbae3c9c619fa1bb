//! The settings that an interface has while it feeds a plane.

use xdplane_io::host::{Promiscuous, Setting};

use crate::Result;
use crate::attach::Interface;
use crate::attach::nic_settings::{self, Changes, Reader};
use crate::live::Pass;
use crate::live::settings::Settings;

#[derive(Debug, Default)]
pub(super) struct NicSettings {
    changes: Changes,
    busy_poll: bool,
    promiscuous: Option<Promiscuous>,
    /// Whether the card was taking each kind of VLAN tag off even so.
    strips_tags: Option<[u32; 2]>,
}

impl NicSettings {
    /// After an error the interface is as it was.
    pub fn new(
        interface: &Interface,
        settings: &Settings,
        notify: &dyn Fn(String),
    ) -> Result<Self> {
        let mut this = Self { busy_poll: settings.busy_poll, ..Self::default() };
        let is_promiscuous = settings.promiscuous || matches!(settings.pass, Pass::Interface(_));
        let mut applied = this.apply(interface);
        if is_promiscuous {
            applied = applied.and_then(|()| this.set_promiscuous(interface));
        }
        applied.inspect_err(|_| this.changes.undo())?;
        let own_name = format!("{}: ", interface.name());
        for note in this.changes.notes.drain(..) {
            notify(note.strip_prefix(&own_name).unwrap_or(&note).into());
        }
        Ok(this)
    }

    fn apply(&mut self, interface: &Interface) -> Result<()> {
        let kept = self.changes.keep_vlan_tags(interface, Reader::Sockets);
        self.strips_tags = strips_tags(interface);
        kept?;
        // No interface that is stacked on others feeds AF_XDP natively.
        self.changes.disable_gro(interface)?;
        if self.busy_poll { self.changes.allow_busy_polling(interface) } else { Ok(()) }
    }

    pub fn set_promiscuous(&mut self, interface: &Interface) -> Result<()> {
        if self.promiscuous.is_none() {
            self.promiscuous = self.changes.hold_promiscuous(interface)?;
        }
        Ok(())
    }

    /// Call now and then: an attachment that took precedence has restored the settings as it left.
    pub fn renew(&mut self, interface: &Interface) {
        if strips_tags(interface).is_some_and(|now| Some(now) != self.strips_tags) {
            // It has worked once, and the interface may be on its way out.
            let _ = self.apply(interface);
            self.changes.notes.clear();
        }
    }

    /// `is_last` says whether xdplane has no other sockets or program there, if it is xdplane's.
    pub fn end(mut self, index: u32, is_last: Option<bool>) {
        match is_last {
            // What cannot be restored keeps its note, for the next command on that interface.
            Some(true) => drop(nic_settings::restore(index)),
            Some(false) => {}
            None => self.changes.undo(),
        }
    }
}

fn strips_tags(interface: &Interface) -> Option<[u32; 2]> {
    let value = |setting| interface.link.setting(setting).ok();
    Some([value(Setting::StripsTags)?, value(Setting::StripsServiceTags)?])
}
