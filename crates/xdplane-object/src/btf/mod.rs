//! BTF: the C types of an object.

/// The number of a type within one [`Btf`].
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

/// The types of an object.
#[derive(Clone, Debug)]
pub struct Btf {}
