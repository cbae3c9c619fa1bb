//! `__kconfig` externs: facts about a kernel, which whoever loads the object must supply.

use crate::btf::Kind;
use crate::{Error, KconfigState, KconfigVariable, Object};

/// The rate of `bpf_jiffies64` for a program that does not ask for `CONFIG_HZ`.
pub const DEFAULT_HZ: u32 = 1000;

/// A time in nanoseconds as `bpf_jiffies64` gives it, at `hz` to the second.
#[inline]
pub fn jiffies(nanoseconds: u64, hz: u32) -> u64 {
    const SECOND: u64 = 1_000_000_000;
    let (hz, seconds, rest) = (u64::from(hz), nanoseconds / SECOND, nanoseconds % SECOND);
    seconds.wrapping_mul(hz).wrapping_add(rest * hz / SECOND)
}

impl Object {
    /// The object's `__kconfig` variables. [`Object::set_global`] sets one, and understands `y`,
    /// `m`, `n` and quoted strings as in a `.config` file.
    pub fn kconfig(&self) -> &[KconfigVariable] {
        &self.externs.kconfig
    }

    /// Records that the kernel lacks one of [`Object::kconfig`].
    pub fn mark_kconfig_absent(&mut self, index: usize) {
        self.externs.kconfig[index].state = KconfigState::Absent;
    }

    /// How many jiffies make a second: the `CONFIG_HZ` that the object's programs see.
    pub fn hz(&self) -> u32 {
        let is_hz = |it: &&KconfigVariable| it.name == "CONFIG_HZ" && it.state == KconfigState::Set;
        let name = self.kconfig().iter().find(is_hz).map(|it| &self.globals[it.global].name);
        let bytes = name.and_then(|name| self.global_bytes(name).ok());
        bytes.map_or(DEFAULT_HZ, |bytes| {
            bytes.iter().rfold(0, |high, &low| high << 8 | u32::from(low))
        })
    }

    /// The index among the `__kconfig` variables of a global, if it is one.
    pub(crate) fn kconfig_index(&self, global: usize) -> Option<usize> {
        self.externs.kconfig.binary_search_by_key(&global, |variable| variable.global).ok()
    }

    /// Sets a whole variable. What `y`, `m` and `n` mean depends on its type.
    pub(crate) fn set_kconfig(&mut self, global: usize, text: &str) -> Result<(), Error> {
        let declared = self.btf.as_ref().zip(self.globals[global].type_id);
        let kind = declared.map(|(btf, id)| btf.kind_of(id));
        let text = match (text, kind) {
            (_, Some(Kind::Array { .. })) => text,
            ("y", Some(Kind::Int { size: 1, boolean: false, .. })) => "'y'",
            ("m", Some(Kind::Int { size: 1, boolean: false, .. })) => "'m'",
            ("n", Some(Kind::Int { size: 1, boolean: false, .. })) => "'n'",
            ("n", _) => "0",
            ("y", _) => "1",
            ("m", _) => "2",
            _ => text,
        };
        self.set_part(global, "", text)
    }
}
