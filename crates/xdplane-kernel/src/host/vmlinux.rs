//! The running kernel's own types: some megabytes, read at most once and only on demand.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use xdplane_object::btf::{Btf, Kind, TypeId};

const FOLDER: &str = "/sys/kernel/btf";
const PATH: &str = "/sys/kernel/btf/vmlinux";

/// The types, or why they cannot be read.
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
    let module = known.entry(name.into()).or_insert_with(|| Some(module_with(name)?.1));
    Some(module.as_ref().unwrap_or(kernel).clone())
}

/// The first loaded module that has a name, and its types after the kernel's.
fn module_with(name: &str) -> Option<(String, Btf)> {
    let files = std::fs::read_dir(FOLDER).ok()?.filter_map(Result::ok);
    let mut files = files.filter(|file| file.path().as_os_str() != PATH).peekable();
    files.peek()?;
    let mut latest = String::new();
    let modules = files.filter_map(|file| {
        latest = file.file_name().into_string().ok()?;
        std::fs::read(file.path()).ok()
    });
    let types = Btf::parse_module_with(&std::fs::read(PATH).ok()?, modules, name)?;
    Some((latest, types))
}

/// The id of a kernel function or variable, with its module if it is in one; or why there is none.
pub fn symbol(name: &str) -> Result<(TypeId, Option<String>), String> {
    let find = |types: &Btf| {
        let mut namesakes = types.find(name);
        let is_symbol = |kind: &Kind| matches!(kind, Kind::Function { .. } | Kind::Variable { .. });
        namesakes.find(|(_, ty)| is_symbol(&ty.kind)).map(|(id, _)| id)
    };
    let kernel = types().map_err(|why| format!("`{name}` cannot be looked up: {why}"))?;
    let in_module = || module_with(name).and_then(|(module, it)| Some((find(&it)?, Some(module))));
    find(kernel).map(|id| (id, None)).or_else(in_module).ok_or_else(|| {
        format!(
            "this kernel has no `{name}`, nor has any loaded module; if a module has it, load \
             that, as with `modprobe nf_conntrack`"
        )
    })
}
