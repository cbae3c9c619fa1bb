//! The kinds of type that BTF describes.

use super::Name;

/// The number of a type within one [`Btf`](super::Btf).
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

impl TypeId {
    /// `void`.
    pub const VOID: TypeId = TypeId(0);
}

/// A type, or a declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Type {
    /// Its name, without `struct`, `union` or `enum`.
    pub name: Name,
    /// What it is.
    pub kind: Kind,
}

/// What a type is. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// `void`.
    #[default]
    Void,
    /// An integer, a character or a boolean.
    Int {
        /// Its size.
        size: u32,
        /// It can be negative.
        signed: bool,
        /// It is `_Bool`.
        boolean: bool,
        /// Its width. Old compilers describe a bitfield by a narrow integer.
        bits: u8,
        /// The bits before such a bitfield.
        shift: u8,
    },
    /// A floating-point number.
    Float {
        /// Its size.
        size: u32,
    },
    /// A pointer to a type.
    Pointer(TypeId),
    /// An array.
    Array {
        /// The type of an element.
        element: TypeId,
        /// The type of an index, which means nothing.
        index: TypeId,
        /// The number of elements; 0 for a flexible array.
        len: u32,
    },
    /// A structure.
    Struct {
        /// Its size.
        size: u32,
        /// Its members, in order.
        members: Vec<Member>,
    },
    /// A union.
    Union {
        /// Its size.
        size: u32,
        /// Its members, in order.
        members: Vec<Member>,
    },
    /// An enumeration, of any width.
    Enum {
        /// Its size.
        size: u32,
        /// Its values are signed.
        signed: bool,
        /// Its values.
        values: Vec<Enumerator>,
    },
    /// A structure or union that is declared and not defined.
    Forward {
        /// It is a union.
        union: bool,
    },
    /// Another name for a type.
    Typedef(TypeId),
    /// A `volatile` type.
    Volatile(TypeId),
    /// A `const` type.
    Const(TypeId),
    /// A `restrict` type.
    Restrict(TypeId),
    /// A type with `btf_type_tag`; the name is the tag.
    TypeTag {
        /// The tagged type.
        target: TypeId,
        /// The name is a compiler attribute rather than a tag.
        attribute: bool,
    },
    /// A `btf_decl_tag` on a declaration; the name is the tag.
    DeclTag {
        /// The tagged declaration.
        target: TypeId,
        /// The tagged member or parameter, or -1 for the whole.
        component: i32,
        /// The name is a compiler attribute rather than a tag.
        attribute: bool,
    },
    /// A function.
    Function {
        /// Its [`Kind::Prototype`].
        prototype: TypeId,
        /// Who can see it.
        linkage: Linkage,
    },
    /// The type of a function.
    Prototype {
        /// What it returns.
        returns: TypeId,
        /// Its parameters. A last one of type `void` stands for `...`.
        params: Vec<Param>,
    },
    /// A variable.
    Variable {
        /// Its type.
        type_id: TypeId,
        /// Who can see it.
        linkage: Linkage,
    },
    /// An ELF section of variables.
    DataSection {
        /// Its size; 0 for a section of externs that take no room.
        size: u32,
        /// Its variables, by offset.
        variables: Vec<Placement>,
    },
}

/// A member of a structure or union.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its name; empty for an anonymous structure or union.
    pub name: Name,
    /// Its type.
    pub type_id: TypeId,
    /// Its distance from the start, in bits.
    pub bit_offset: u32,
    /// Its width if it is a bitfield, or else 0.
    pub bitfield_size: u8,
}

/// A named value of an enumeration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enumerator {
    /// Its name.
    pub name: Name,
    /// Its value. Cast it to `u64` if the enumeration is unsigned.
    pub value: i64,
}

/// A parameter of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name, if the prototype gives one.
    pub name: Name,
    /// Its type.
    pub type_id: TypeId,
}

/// The place of a variable in its section.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The [`Kind::Variable`], or in `.ksyms` perhaps a [`Kind::Function`].
    pub variable: TypeId,
    /// Its offset in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// Who can see a function or variable.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Its own file.
    Static = 0,
    /// Every file.
    Global = 1,
    /// It is defined elsewhere.
    Extern = 2,
}

impl Kind {
    /// The members, if this is a structure or union.
    pub fn members(&self) -> Option<&[Member]> {
        match self {
            Kind::Struct { members, .. } | Kind::Union { members, .. } => Some(members),
            _ => None,
        }
    }

    /// The type underneath, if this is a typedef, a qualifier, a type tag or a variable.
    pub fn wrapped(&self) -> Option<TypeId> {
        match *self {
            Kind::Typedef(inner)
            | Kind::Volatile(inner)
            | Kind::Const(inner)
            | Kind::Restrict(inner)
            | Kind::TypeTag { target: inner, .. }
            | Kind::Variable { type_id: inner, .. } => Some(inner),
            _ => None,
        }
    }
}

/// The numbers that stand for each kind in the encoding.
pub(super) mod code {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const DATA_SECTION: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;

    /// The first bytes of `.BTF` and `.BTF.ext`: the magic number, then version 1.
    pub const SIGNATURE: [u8; 3] = [0x9f, 0xeb, 1];
    pub const INT_SIGNED: u32 = 1 << 24;
    pub const INT_BOOLEAN: u32 = 4 << 24;
}
