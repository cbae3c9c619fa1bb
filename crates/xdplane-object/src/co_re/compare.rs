//! How alike a type in the object and one in the target are, in three degrees.

use std::mem::discriminant;

use crate::btf::{Btf, Kind, TypeId, without_flavour};
use crate::limits::MAX_TYPE_DEPTH;

pub struct Comparison<'a> {
    pub local: &'a Btf,
    pub target: &'a Btf,
    /// The work that is still allowed. At zero every answer is no.
    pub steps: &'a mut usize,
}

#[derive(Copy, Clone, PartialEq, Eq)]
enum Degree {
    Field,
    Sort,
    /// Behind a pointer, a structure's name is enough.
    Match {
        behind_pointer: bool,
    },
}

impl Comparison<'_> {
    /// Whether a field declared as `local` may be used for one that is really `target`.
    pub fn can_stand_for(&mut self, local: TypeId, target: TypeId) -> bool {
        self.alike(local, target, Degree::Field, 0)
    }

    /// Whether the types are built the same way, whatever their sizes and members.
    pub fn same_sort(&mut self, local: TypeId, target: TypeId) -> bool {
        self.alike(local, target, Degree::Sort, 0)
    }

    /// Whether all that `local` declares is in `target`, with the same sizes and signs.
    pub fn matches(&mut self, local: TypeId, target: TypeId) -> bool {
        self.alike(local, target, Degree::Match { behind_pointer: false }, 0)
    }

    fn alike(&mut self, local: TypeId, target: TypeId, degree: Degree, depth: usize) -> bool {
        if depth == MAX_TYPE_DEPTH || !self.spend(1) {
            return false;
        }
        let (local, target) = (self.local.resolve(local), self.target.resolve(target));
        let (ours, theirs) = (self.local.get(local), self.target.get(target));
        let is_exact = matches!(degree, Degree::Match { .. });
        let same_name = ours.name.is_empty()
            || theirs.name.is_empty()
            || without_flavour(&ours.name) == without_flavour(&theirs.name);
        let depth = depth + 1;
        match (&ours.kind, &theirs.kind) {
            (&Kind::Pointer(a), &Kind::Pointer(b)) => match degree {
                Degree::Field => true,
                Degree::Sort => self.alike(a, b, degree, depth),
                Degree::Match { .. } => {
                    self.alike(a, b, Degree::Match { behind_pointer: true }, depth)
                }
            },
            (&Kind::Array { element: a, len: m, .. }, &Kind::Array { element: b, len: n, .. }) => {
                (!is_exact || m == n) && self.alike(a, b, degree, depth)
            }
            (
                Kind::Prototype { returns: a, params: p },
                Kind::Prototype { returns: b, params: q },
            ) => {
                let mut pairs =
                    p.iter().zip(q).map(|(p, q)| (p.type_id, q.type_id)).chain([(*a, *b)]);
                p.len() == q.len() && pairs.all(|(a, b)| self.alike(a, b, degree, depth))
            }
            (Kind::Int { size: m, signed: s, .. }, Kind::Int { size: n, signed: t, .. }) => {
                !is_exact || (m, s) == (n, t)
            }
            (Kind::Enum { size: m, .. }, Kind::Enum { size: n, .. }) => {
                (degree == Degree::Sort || same_name)
                    && (!is_exact || (m == n && self.has_enumerators(local, target)))
            }
            (a, b) => match (is_union(a), is_union(b), degree) {
                (Some(_), Some(_), Degree::Field) => true,
                (Some(a), Some(b), Degree::Match { behind_pointer }) => {
                    a == b && same_name && (behind_pointer || self.has_fields(local, target, depth))
                }
                _ => discriminant(a) == discriminant(b),
            },
        }
    }

    fn has_fields(&mut self, local: TypeId, target: TypeId, depth: usize) -> bool {
        let theirs = self.target.fields(target);
        let degree = Degree::Match { behind_pointer: false };
        self.local.members(local).iter().all(|member| {
            if member.name.is_empty() {
                return depth < MAX_TYPE_DEPTH
                    && self.spend(theirs.len() + 1)
                    && self.has_fields(member.type_id, target, depth + 1);
            }
            let namesake = theirs.iter().find(|field| field.name == without_flavour(&member.name));
            namesake.is_some_and(|field| self.alike(member.type_id, field.type_id, degree, depth))
        })
    }

    fn has_enumerators(&mut self, local: TypeId, target: TypeId) -> bool {
        let (ours, theirs) = (self.local.enumerators(local), self.target.enumerators(target));
        self.spend(ours.len())
            && ours.iter().all(|a| theirs.iter().any(|b| b.name == without_flavour(&a.name)))
    }

    fn spend(&mut self, steps: usize) -> bool {
        *self.steps = self.steps.saturating_sub(steps);
        *self.steps > 0
    }
}

/// Whether a structure, a union or a declaration of one is a union; `None` for other kinds.
fn is_union(kind: &Kind) -> Option<bool> {
    match *kind {
        Kind::Struct { .. } => Some(false),
        Kind::Union { .. } => Some(true),
        Kind::Forward { union } => Some(union),
        _ => None,
    }
}
