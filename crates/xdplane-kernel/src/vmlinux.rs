//! The running kernel's own types: some megabytes, read at most once and only on demand.

use std::sync::OnceLock;

use xdplane_object::btf::{Btf, Kind, TypeId};

const PATH: &str = "/sys/kernel/btf/vmlinux";

/// The types, or why they cannot be had.
pub fn types() -> Result<&'static Btf, &'static str> {
    static TYPES: OnceLock<Result<Btf, String>> = OnceLock::new();
    let types = TYPES.get_or_init(|| {
        let bytes = std::fs::read(PATH).map_err(|error| {
            format!("cannot read {PATH}: {error}; it needs a kernel with CONFIG_DEBUG_INFO_BTF")
        })?;
        Btf::parse(&bytes).map_err(|error| format!("cannot use {PATH}: {error}"))
    });
    types.as_ref().map_err(String::as_str)
}

/// The id of a kernel function or variable, or why there is none.
pub fn symbol(name: &str) -> Result<TypeId, String> {
    let types = types().map_err(|why| format!("`{name}` cannot be looked up: {why}"))?;
    let mut namesakes = types.find(name);
    namesakes
        .find(|(_, ty)| matches!(ty.kind, Kind::Function { .. } | Kind::Variable { .. }))
        .map(|(id, _)| id)
        .ok_or_else(|| format!("this kernel has no `{name}`, unless in a module"))
}
