//! `__kconfig` externs: facts about a kernel, which in the engine are fixed and can be overridden.

use crate::btf::Kind;
use crate::{Error, Object};

/// The Linux version that `LINUX_KERNEL_VERSION` reports: major, minor and patch.
pub const KERNEL_VERSION: [u32; 3] = [6, 18, 0];

/// The configuration options that have a value unless one is set, as a kernel's `.config` would
/// spell them. Besides these, every `LINUX_HAS_*` is true.
pub const DEFAULT_KCONFIG: &[(&str, &str)] = &[
    ("CONFIG_HZ", "1000"),
    ("CONFIG_64BIT", "y"),
    ("CONFIG_SMP", "y"),
    ("CONFIG_BPF", "y"),
    ("CONFIG_BPF_JIT", "y"),
    ("CONFIG_BPF_SYSCALL", "y"),
    ("CONFIG_CGROUP_BPF", "y"),
    ("CONFIG_DEBUG_INFO_BTF", "y"),
    ("CONFIG_NET", "y"),
    ("CONFIG_INET", "y"),
    ("CONFIG_IPV6", "y"),
    ("CONFIG_SYN_COOKIES", "y"),
    ("CONFIG_XDP_SOCKETS", "y"),
];

/// An `extern` variable declared `__kconfig`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KconfigVariable {
    /// Its name, such as `CONFIG_HZ`.
    pub name: String,
    /// It is declared `__weak`, so it may stay unset.
    pub weak: bool,
    /// Where its value came from.
    pub state: KconfigState,
    /// Its index in [`Object::globals`].
    pub global: usize,
}

/// Where the value of a [`KconfigVariable`] came from.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum KconfigState {
    /// It has none. A weak variable reads as zero; a use of any other is poisoned.
    Unset,
    /// From [`KERNEL_VERSION`] or [`DEFAULT_KCONFIG`].
    Default,
    /// From the caller.
    Set,
}

impl Object {
    /// The object's `__kconfig` variables. A loader for a real kernel passes that kernel's value
    /// to [`Object::set_global`] for each that is not yet [`KconfigState::Set`]; `y`, `m`, `n` and
    /// quoted strings are understood as in a `.config` file.
    pub fn kconfig(&self) -> &[KconfigVariable] {
        &self.externs.kconfig
    }

    pub(crate) fn set_default_kconfig(&mut self) {
        for index in 0..self.externs.kconfig.len() {
            let KconfigVariable { ref name, global, .. } = self.externs.kconfig[index];
            // A default that does not suit the declared type is as good as none.
            if default(name).is_some_and(|text| self.set_kconfig(global, &text).is_ok()) {
                self.externs.kconfig[index].state = KconfigState::Default;
            }
        }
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

fn default(name: &str) -> Option<String> {
    let [major, minor, patch] = KERNEL_VERSION;
    match name {
        "LINUX_KERNEL_VERSION" => Some((major << 16 | minor << 8 | patch).to_string()),
        _ if name.starts_with("LINUX_HAS_") => Some("1".into()),
        _ => {
            DEFAULT_KCONFIG.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).into())
        }
    }
}
