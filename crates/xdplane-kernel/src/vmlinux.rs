//! The running kernel's own types: some megabytes, read at most once and only on demand.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use xdplane_object::btf::{Btf, Kind, TypeId};

const FOLDER: &str = "/sys/kernel/btf";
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

/// The types among which CO-RE is to seek a name: the kernel's, or else those of a module that has it.
pub fn types_with(name: &str) -> Option<Btf> {
    static IN_MODULES: Mutex<BTreeMap<String, Option<Btf>>> = Mutex::new(BTreeMap::new());
    let kernel = types().ok()?;
    if kernel.find(name).next().is_some() {
        return Some(kernel.clone());
    }
    let mut known = IN_MODULES.lock().unwrap_or_else(PoisonError::into_inner);
    let module = known.entry(name.into()).or_insert_with(|| module_with(name));
    Some(module.as_ref().unwrap_or(kernel).clone())
}

fn module_with(name: &str) -> Option<Btf> {
    let paths = std::fs::read_dir(FOLDER).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let modules = paths.filter(|path| path.as_os_str() != PATH);
    let mut modules = modules.filter_map(|path| std::fs::read(path).ok()).peekable();
    modules.peek()?;
    Btf::parse_module_with(&std::fs::read(PATH).ok()?, modules, name)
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
