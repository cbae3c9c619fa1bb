//! BTF: the C types of an object, or of a kernel.
//!
//! Reading checks that every name and every reference exists. It does not look for cycles, so
//! each query bounds its own depth and answers `None` for a type that is invalid.

pub(crate) mod build;
pub(crate) mod ext;
mod fix_up;
mod kernel;
mod query;
mod read;
mod strings;
mod types;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use query::Field;
pub use strings::Name;
pub(crate) use strings::{Strings, without_flavour};
pub use types::{Enumerator, Kind, Linkage, Member, Param, Placement, Type, TypeId};

/// How many types of one name can be found by it, which bounds the cost of a search.
const MAX_NAMESAKES: usize = 1024;

/// The types of an object. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Btf {
    /// By id, so `void` is first.
    types: Arc<Vec<Type>>,
    strings: Strings,
    by_name: Arc<OnceLock<HashMap<Name, Vec<TypeId>>>>,
}

impl Btf {
    /// `types` starts with `void`, and has its names in `strings`.
    pub(crate) fn new(types: Vec<Type>, strings: Strings) -> Btf {
        Btf { types: types.into(), strings, by_name: Arc::default() }
    }

    /// A type by its id. An id from some other `Btf` may give `void`.
    pub fn get(&self, id: TypeId) -> &Type {
        self.types.get(id.0 as usize).unwrap_or(&self.types[0])
    }

    /// Every type but `void`, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (TypeId, &Type)> {
        (0..).map(TypeId).zip(self.types.iter()).skip(1)
    }

    /// The types with a name, of any kind. The name of `struct ethhdr` is `ethhdr`.
    pub fn find(&self, name: &str) -> impl Iterator<Item = (TypeId, &Type)> + use<'_> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (id, ty) in self.iter().filter(|(_, ty)| !ty.name.is_empty()) {
                let namesakes = by_name.entry(ty.name.clone()).or_default();
                namesakes.extend((namesakes.len() < MAX_NAMESAKES).then_some(id));
            }
            by_name
        });
        by_name.get(name).into_iter().flatten().map(|&id| (id, self.get(id)))
    }

    /// The structure or union with a name.
    pub fn find_struct(&self, name: &str) -> Option<TypeId> {
        self.find(name).find(|(_, ty)| ty.kind.members().is_some()).map(|(id, _)| id)
    }

    /// The data section with a name, and its variables.
    pub fn data_section(&self, name: &str) -> Option<(TypeId, &[Placement])> {
        self.find(name).find_map(|(id, ty)| match &ty.kind {
            Kind::DataSection { variables, .. } => Some((id, variables.as_slice())),
            _ => None,
        })
    }

    /// The string at an offset, as function and line information give it.
    pub fn string(&self, offset: u32) -> Option<&str> {
        self.strings.get(offset)
    }

    pub(crate) fn kind_mut(&mut self, id: TypeId) -> Option<&mut Kind> {
        Arc::make_mut(&mut self.types).get_mut(id.0 as usize).map(|ty| &mut ty.kind)
    }
}
