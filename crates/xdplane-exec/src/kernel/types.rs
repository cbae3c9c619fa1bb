//! `BPF_BTF_LOAD`

use xdplane_abi::Errno;
use xdplane_object::btf::{Btf, Kind, Linkage, Type, TypeId};

use super::attr::{Attr, Log, require, require_or};
use super::objects::{Access, Object};
use super::{Answer, Kernel};
use crate::caller::Caller;

const MOST_BYTES: u32 = 16 << 20;

/// A BTF object.
pub(crate) struct Types {
    pub id: u32,
    pub btf: Btf,
    pub bytes: Vec<u8>,
}

impl Kernel {
    pub(super) fn load_types(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        let (address, size, flags) = (attr.u64(0), attr.u32(16), attr.u32(32));
        attr.ends_at(40)?;
        require(flags == 0)?;
        require_or(size <= MOST_BYTES, Errno::E2BIG)?;
        let log = Log::new(attr.u64(8), attr.u32(20), attr.u32(24), 28)?;
        let bytes = caller.read(address, size.into())?;
        let parsed = Btf::parse(&bytes).map_err(|error| format!("{error}\n")).and_then(check);
        log.finish(caller, attr, parsed.as_ref().err().map_or("", String::as_str))?;
        let btf = parsed.map_err(|_| Errno::EINVAL)?;
        let types = self.types.add(Types { id: self.types.unused(), btf, bytes });
        self.descriptors.open(caller, Object::Types(types), Access::ALL)
    }
}

/// Refuses what a compiler emits and a loader must repair, and types that have no size.
fn check(btf: Btf) -> Result<Btf, String> {
    let problem = btf.iter().find_map(|(id, it)| Some((id, it, problem(&btf, id, it)?)));
    match problem.map(|(id, it, why)| format!("[{}] {}: {why}\n", id.0, it.name.as_str())) {
        Some(text) => Err(text),
        None if btf.iter().next().is_none() => Err("there are no types\n".into()),
        None => Ok(btf),
    }
}

fn problem(btf: &Btf, id: TypeId, Type { name, kind }: &Type) -> Option<&'static str> {
    let is_identifier = name.as_str().starts_with(|it: char| !it.is_ascii_digit())
        && name.as_str().chars().all(|it| it.is_ascii_alphanumeric() || "_.".contains(it));
    let lacks_size = |id| btf.size_of(id).is_none();
    Some(match kind {
        Kind::Typedef(_) | Kind::Forward { .. } | Kind::Function { .. } | Kind::Variable { .. }
            if !is_identifier =>
        {
            "its name is not an identifier"
        }
        Kind::Struct { .. } | Kind::Union { .. } | Kind::Enum { .. }
            if !is_identifier && !name.is_empty() =>
        {
            "its name is not an identifier"
        }
        Kind::Pointer(_) | Kind::Array { .. } | Kind::Prototype { .. } if !name.is_empty() => {
            "a type of this kind has no name"
        }
        Kind::Function { linkage: Linkage::Extern, .. }
        | Kind::Variable { linkage: Linkage::Extern, .. } => "it is extern",
        Kind::Function { prototype, .. }
            if !matches!(btf.get(*prototype).kind, Kind::Prototype { .. }) =>
        {
            "it has no prototype"
        }
        Kind::DataSection { size: 0, .. } => "the section's size is zero",
        Kind::DataSection { size, variables }
            if variables
                .iter()
                .any(|it| it.size == 0 || it.offset.saturating_add(it.size) > *size) =>
        {
            "a variable is empty, or outside the section"
        }
        Kind::Array { .. } | Kind::Variable { .. } if lacks_size(id) => "it has no size",
        Kind::Struct { members, .. } | Kind::Union { members, .. }
            if members.iter().any(|member| lacks_size(member.type_id)) =>
        {
            "a member has no size"
        }
        _ => return None,
    })
}
