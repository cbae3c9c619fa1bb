//! One relocation, put to one set of types.

use xdplane_abi::remedy::Remedy;

use super::compare::Comparison;
use super::field::{Access, FieldReloKind};
use super::patch::Answer;
use crate::btf::ext::CoreRelo;
use crate::btf::{Btf, TypeId, without_flavour};
use crate::limits::MAX_TYPE_DEPTH;

#[derive(Copy, Clone, PartialEq, Eq)]
pub enum ReloKind {
    Field(FieldReloKind),
    LocalTypeId,
    TargetTypeId,
    TypeExists,
    TypeSize,
    TypeMatches,
    EnumeratorExists,
    EnumeratorValue,
}

/// The kinds, in the order of their numbers in `.BTF.ext`.
pub const RELO_KINDS: [ReloKind; 13] = [
    ReloKind::Field(FieldReloKind::ByteOffset),
    ReloKind::Field(FieldReloKind::ByteSize),
    ReloKind::Field(FieldReloKind::Exists),
    ReloKind::Field(FieldReloKind::Signed),
    ReloKind::Field(FieldReloKind::LeftShift),
    ReloKind::Field(FieldReloKind::RightShift),
    ReloKind::LocalTypeId,
    ReloKind::TargetTypeId,
    ReloKind::TypeExists,
    ReloKind::TypeSize,
    ReloKind::EnumeratorExists,
    ReloKind::EnumeratorValue,
    ReloKind::TypeMatches,
];

/// One relocation, and the target's types of the same name. Those that can answer must agree.
pub struct Relocation<'a> {
    pub comparison: Comparison<'a>,
    pub root: TypeId,
    pub candidates: &'a [TypeId],
}

impl Relocation<'_> {
    pub fn resolve(&mut self, relo_kind: ReloKind, relo: &CoreRelo) -> Result<Answer, String> {
        let indices = indices(self.comparison.local, relo).ok_or_else(|| self.malformed())?;
        let value = match relo_kind {
            ReloKind::Field(relo_kind) => return self.field(relo_kind, &indices),
            ReloKind::EnumeratorExists => self.enumerator(indices[0])?.1.is_some().into(),
            ReloKind::EnumeratorValue => {
                let (name, value) = self.enumerator(indices[0])?;
                value.ok_or_else(|| self.lacks(name))? as u64
            }
            ReloKind::TypeMatches => {
                self.candidates.iter().any(|&id| self.comparison.matches(self.root, id)).into()
            }
            ReloKind::TypeExists => (!self.counterparts().is_empty()).into(),
            ReloKind::TypeSize => {
                let (alike, target) = (self.counterparts(), self.comparison.target);
                let sizes = alike.iter().filter_map(|&id| target.size_of(id));
                let sizes = sizes.map(|size| u64::from(size).into()).collect();
                return Ok(self.agreed(sizes)?.unwrap_or(0.into()));
            }
            ReloKind::TargetTypeId => self.counterparts().first().map_or(0, |id| id.0.into()),
            ReloKind::LocalTypeId => self.root.0.into(),
        };
        Ok(Answer { value, resize: None })
    }

    fn field(&mut self, relo_kind: FieldReloKind, indices: &[u32]) -> Result<Answer, String> {
        let Comparison { local, target, .. } = self.comparison;
        let access = Access::read(local, self.root, indices).ok_or_else(|| self.malformed())?;
        let places =
            self.candidates.iter().filter_map(|&id| access.locate(&mut self.comparison, id));
        let answers: Option<_> =
            places.map(|found| access.answer(relo_kind, local, target, found)).collect();
        match self.agreed(answers.ok_or_else(|| self.malformed())?)? {
            Some(answer) => Ok(answer),
            None if relo_kind == FieldReloKind::Exists => Ok(0.into()),
            None => Err(self.lacks(&access.path())),
        }
    }

    /// The name of one of the root's enumerators, and its value in the target.
    fn enumerator(&self, index: u32) -> Result<(&str, Option<i64>), String> {
        let Comparison { local, target, .. } = self.comparison;
        let ours = local.enumerators(self.root).get(index as usize);
        let name = without_flavour(&ours.ok_or_else(|| self.malformed())?.name);
        let mut theirs = self.candidates.iter().flat_map(|&id| target.enumerators(id));
        Ok((name, theirs.find(|found| found.name == name).map(|found| found.value)))
    }

    fn counterparts(&mut self) -> Vec<TypeId> {
        let candidates = self.candidates.iter().copied();
        candidates.filter(|&id| self.comparison.same_sort(self.root, id)).collect()
    }

    /// The one answer of all the candidates, if any has one.
    fn agreed(&self, answers: Vec<Answer>) -> Result<Option<Answer>, String> {
        if answers.iter().all(|answer| answer.value == answers[0].value) {
            return Ok(answers.first().copied());
        }
        let name = self.comparison.local.type_name(self.root);
        Err(format!("Linux has several types called `{name}`, and their layouts differ"))
    }

    fn malformed(&self) -> String {
        let name = self.comparison.local.type_name(self.root);
        format!("a CO-RE relocation for `{name}` is malformed; rebuild the object")
    }

    fn lacks(&self, part: &str) -> String {
        let name = self.comparison.local.type_name(self.root);
        if self.candidates.is_empty() {
            return format!(
                "the kernel has no `{}`; test for it with bpf_core_type_exists(), or name another \
                 kernel's types with {}",
                without_flavour(&name),
                Remedy::Btf.with("FILE")
            );
        }
        format!(
            "Linux's `{}` has no `{part}` of that type; test for it with bpf_core_field_exists() \
             or bpf_core_enum_value_exists()",
            without_flavour(&name)
        )
    }
}

/// The numbers of an access string such as `0:2:1`; there is at least one.
pub fn indices(btf: &Btf, relo: &CoreRelo) -> Option<Vec<u32>> {
    let numbers = btf.string(relo.access_offset)?.split(':').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<u32>>>().filter(|indices| indices.len() <= MAX_TYPE_DEPTH)
}
