//! Makes one set of types out of several, and adds new ones.

use super::{Btf, Kind, Name, Strings, Type, TypeId};
use crate::Error;
use crate::limits::{self, MAX_BTF_BYTES, MAX_TYPES};

pub struct Builder {
    types: Vec<Type>,
    strings: Vec<u8>,
}

/// How far the types and strings of one object have moved.
#[derive(Copy, Clone, Default)]
pub struct Shift {
    types: u32,
    strings: u32,
}

impl Builder {
    /// Goes on from `first`, whose ids and offsets stay as they are.
    pub fn after(first: Option<Btf>) -> Builder {
        let Some(Btf { types, strings, .. }) = first else {
            return Builder { types: vec![Type::default()], strings: vec![0] };
        };
        Builder {
            types: std::sync::Arc::unwrap_or_clone(types),
            strings: [strings.as_bytes(), &[0]].concat(),
        }
    }

    pub fn append(&mut self, btf: &Btf) -> Result<Shift, Error> {
        let types = self.types.len() as u32 - 1;
        let shift = Shift { types, strings: self.strings.len() as u32 };
        self.types.extend(btf.iter().map(|(_, ty)| shift.of_type(ty)));
        self.strings.extend(btf.strings.as_bytes().iter().chain(&[0]));
        limits::check(self.types.len(), MAX_TYPES, "types in the chain")?;
        limits::check(self.strings.len(), MAX_BTF_BYTES, "bytes of names and lines in the chain")?;
        Ok(shift)
    }

    /// Adds a string, and gives its offset.
    pub fn string(&mut self, text: &str) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    pub fn name(&mut self, text: &str) -> Name {
        Name::new(text).moved(self.string(text))
    }

    pub fn add(&mut self, name: &str, kind: Kind) -> TypeId {
        let name = self.name(name);
        self.types.push(Type { name, kind });
        TypeId(self.types.len() as u32 - 1)
    }

    pub fn finish(self) -> Btf {
        Btf::new(self.types, Strings::new(&self.strings))
    }
}

impl Btf {
    /// Adds, as the last type of that name, a static function that a loader is going to write.
    pub fn with_static_function(self, name: &str) -> Btf {
        let mut builder = Builder::after(Some(self));
        let int = Kind::Int { size: 4, signed: true, boolean: false, bits: 32, shift: 0 };
        let returns = builder.add("int", int);
        let prototype = builder.add("", Kind::Prototype { returns, params: Vec::new() });
        builder.add(name, Kind::Function { prototype, linkage: super::Linkage::Static });
        builder.finish()
    }
}

impl Shift {
    pub fn id(self, id: TypeId) -> TypeId {
        if id == TypeId::VOID { id } else { TypeId(id.0.saturating_add(self.types)) }
    }

    pub fn string(self, offset: u32) -> u32 {
        offset.saturating_add(self.strings)
    }

    fn of_type(self, ty: &Type) -> Type {
        let mut kind = ty.kind.clone();
        let retype = |id: &mut TypeId| *id = self.id(*id);
        let rename = |name: &mut Name| *name = name.moved(self.strings);
        match &mut kind {
            Kind::Void | Kind::Int { .. } | Kind::Float { .. } | Kind::Forward { .. } => {}
            Kind::Pointer(id)
            | Kind::Typedef(id)
            | Kind::Volatile(id)
            | Kind::Const(id)
            | Kind::Restrict(id)
            | Kind::TypeTag { target: id, .. }
            | Kind::DeclTag { target: id, .. }
            | Kind::Function { prototype: id, .. }
            | Kind::Variable { type_id: id, .. } => retype(id),
            Kind::Array { element, index, .. } => [element, index].into_iter().for_each(retype),
            Kind::Struct { members, .. } | Kind::Union { members, .. } => {
                for member in members {
                    rename(&mut member.name);
                    retype(&mut member.type_id);
                }
            }
            Kind::Enum { values, .. } => {
                values.iter_mut().for_each(|value| rename(&mut value.name))
            }
            Kind::Prototype { returns, params } => {
                retype(returns);
                for param in params {
                    rename(&mut param.name);
                    retype(&mut param.type_id);
                }
            }
            Kind::DataSection { variables, .. } => {
                variables.iter_mut().for_each(|place| retype(&mut place.variable));
            }
        }
        Type { name: ty.name.moved(self.strings), kind }
    }
}
