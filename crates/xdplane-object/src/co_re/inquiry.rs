//! One relocation, put to one set of types.

use xdplane_abi::remedy::Remedy;

use super::compare::Comparison;
use super::field::{Access, FieldQuestion};
use super::patch::Answer;
use crate::btf::ext::CoreNote;
use crate::btf::{Btf, TypeId, without_flavour};
use crate::limits::MAX_TYPE_DEPTH;

#[derive(Copy, Clone, PartialEq, Eq)]
pub enum Question {
    Field(FieldQuestion),
    LocalTypeId,
    TargetTypeId,
    TypeExists,
    TypeSize,
    TypeMatches,
    EnumeratorExists,
    EnumeratorValue,
}

/// The questions, in the order of their numbers in `.BTF.ext`.
pub const QUESTIONS: [Question; 13] = [
    Question::Field(FieldQuestion::ByteOffset),
    Question::Field(FieldQuestion::ByteSize),
    Question::Field(FieldQuestion::Exists),
    Question::Field(FieldQuestion::Signed),
    Question::Field(FieldQuestion::LeftShift),
    Question::Field(FieldQuestion::RightShift),
    Question::LocalTypeId,
    Question::TargetTypeId,
    Question::TypeExists,
    Question::TypeSize,
    Question::EnumeratorExists,
    Question::EnumeratorValue,
    Question::TypeMatches,
];

/// One relocation, and the target's types of the same name. Those that can answer must agree.
pub struct Inquiry<'a> {
    pub comparison: Comparison<'a>,
    pub root: TypeId,
    pub candidates: &'a [TypeId],
}

impl Inquiry<'_> {
    pub fn ask(&mut self, question: Question, note: &CoreNote) -> Result<Answer, String> {
        let indices = indices(self.comparison.local, note).ok_or_else(|| self.malformed())?;
        let value = match question {
            Question::Field(question) => return self.field(question, &indices),
            Question::EnumeratorExists => self.enumerator(indices[0])?.1.is_some().into(),
            Question::EnumeratorValue => {
                let (name, value) = self.enumerator(indices[0])?;
                value.ok_or_else(|| self.lacks(name))? as u64
            }
            Question::TypeMatches => {
                self.candidates.iter().any(|&id| self.comparison.matches(self.root, id)).into()
            }
            Question::TypeExists => (!self.counterparts().is_empty()).into(),
            Question::TypeSize => {
                let (alike, target) = (self.counterparts(), self.comparison.target);
                let sizes = alike.iter().filter_map(|&id| target.size_of(id));
                let sizes = sizes.map(|size| u64::from(size).into()).collect();
                return Ok(self.agreed(sizes)?.unwrap_or(0.into()));
            }
            Question::TargetTypeId => self.counterparts().first().map_or(0, |id| id.0.into()),
            Question::LocalTypeId => self.root.0.into(),
        };
        Ok(Answer { value, resize: None })
    }

    fn field(&mut self, question: FieldQuestion, indices: &[u32]) -> Result<Answer, String> {
        let Comparison { local, target, .. } = self.comparison;
        let access = Access::read(local, self.root, indices).ok_or_else(|| self.malformed())?;
        let places =
            self.candidates.iter().filter_map(|&id| access.locate(&mut self.comparison, id));
        let answers: Option<_> =
            places.map(|found| access.answer(question, local, target, found)).collect();
        match self.agreed(answers.ok_or_else(|| self.malformed())?)? {
            Some(answer) => Ok(answer),
            None if question == FieldQuestion::Exists => Ok(0.into()),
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
pub fn indices(btf: &Btf, note: &CoreNote) -> Option<Vec<u32>> {
    let numbers = btf.string(note.access_offset)?.split(':').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<u32>>>().filter(|indices| indices.len() <= MAX_TYPE_DEPTH)
}
