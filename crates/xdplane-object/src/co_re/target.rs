//! What CO-RE relocations are resolved against.

use crate::btf::Btf;

/// The system that an object's programs are linked for.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// Its kernel's types.
    pub types: KernelTypes,
    /// For a backend that is not that kernel, the helpers and map types that it has.
    pub features: Option<Features>,
    /// Enumerators that it lacks whatever its types say, such as `BPF_FUNC_loop` in an old release.
    pub absent: Vec<String>,
}

/// Given the names of an enumeration and of an enumerator, says whether a backend has what that
/// stands for. It gives `None` for an enumeration that lists no features.
pub type Features = fn(&str, &str) -> Option<bool>;

/// Where a kernel's types come from.
#[derive(Clone, Debug, Default)]
pub enum KernelTypes {
    /// Nowhere. Only questions about the contexts and packet headers have an answer.
    #[default]
    Unknown,
    /// From the user.
    Given(Btf),
    /// From the running kernel, and only on demand. The function gives the types among which a
    /// name is to be sought, if the kernel has any.
    Host(fn(&str) -> Option<Btf>),
}
