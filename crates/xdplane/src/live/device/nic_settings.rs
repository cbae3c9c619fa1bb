//! The NIC settings that apply while an interface receives for a plane.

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
    /// The two VLAN stripping offloads, as they were after we last tried to turn them off.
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

    /// Call periodically: an attachment that took precedence restores the settings when it ends.
    pub fn renew(&mut self, interface: &Interface) {
        if strips_tags(interface).is_some_and(|now| Some(now) != self.strips_tags) {
            // This has worked once, so a failure probably means that the interface is going.
            let _ = self.apply(interface);
            self.changes.notes.clear();
        }
    }

    /// `is_last` returns whether this was xdplane's last user of the interface. It is `None` if the
    /// program there is another tool's.
    pub fn end(mut self, index: u32, is_last: Option<bool>) {
        match is_last {
            // A setting that cannot be restored stays recorded, for the next command to retry.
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
