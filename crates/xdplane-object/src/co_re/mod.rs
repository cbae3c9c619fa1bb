//! CO-RE relocations: questions about a kernel type, asked in terms of the object's own
//! declaration of it and answered from the target's.
//!
//! The target is a real kernel's BTF, or else the built-in layouts in [`linux`]. Those cover only
//! the types that a packet program can touch, so any other keeps the compiler's own answers.

mod compare;
mod field;
mod linux;
mod patch;

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;

use crate::Insn;
use crate::btf::ext::CoreNote;
use crate::btf::{Btf, TypeId, without_flavour};
use crate::limits::MAX_TYPE_DEPTH;
use compare::Comparison;
use field::{Access, FieldQuestion};
use patch::{Answer, patch};

/// The steps that comparing types may take for one program. Real ones take a few hundred.
const COMPARISON_STEPS: usize = 2_000_000;

#[derive(Copy, Clone, PartialEq, Eq)]
enum Question {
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
const QUESTIONS: [Question; 13] = [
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

/// Applies the CO-RE relocations of one program.
pub struct Relocator<'a> {
    local: &'a Btf,
    kernel: Option<&'a Btf>,
    /// `None` keeps the compiler's answer.
    answers: HashMap<CoreNote, Option<Answer>>,
    assumed: BTreeSet<TypeId>,
    steps: usize,
}

impl<'a> Relocator<'a> {
    pub fn new(local: &'a Btf, kernel: Option<&'a Btf>) -> Self {
        let (answers, assumed) = Default::default();
        Relocator { local, kernel, answers, assumed, steps: COMPARISON_STEPS }
    }

    /// Rewrites the first of `insns`, or says why it has to be poisoned.
    pub fn apply(&mut self, note: &CoreNote, insns: &mut [Insn]) -> Result<(), String> {
        let answer = match self.answers.get(note) {
            Some(&known) => known,
            None => self.answer(note)?,
        };
        self.answers.insert(*note, answer);
        answer.map_or(Ok(()), |answer| patch(insns, answer))
    }

    /// The names of the types whose own layout was used.
    pub fn assumed_types(self) -> Vec<String> {
        let names: BTreeSet<_> = self.assumed.iter().map(|&id| self.local.type_name(id)).collect();
        names.into_iter().collect()
    }

    fn answer(&mut self, note: &CoreNote) -> Result<Option<Answer>, String> {
        let question = *QUESTIONS.get(note.question as usize).ok_or_else(|| {
            format!("CO-RE relocations of kind {} are not supported", note.question)
        })?;
        let own_id = Answer::from(u64::from(note.type_id.0));
        if question == Question::LocalTypeId {
            return Ok(Some(own_id));
        }
        let target = self.kernel.unwrap_or_else(|| linux::types());
        let root = self.local.get(note.type_id);
        let namesakes = target.find(without_flavour(&root.name));
        let candidates: Vec<TypeId> = namesakes
            .filter(|(_, ty)| discriminant(&ty.kind) == discriminant(&root.kind))
            .map(|(id, _)| id)
            .collect();
        if self.kernel.is_none() && candidates.is_empty() {
            self.assumed.insert(note.type_id);
            return Ok((question == Question::TargetTypeId).then_some(own_id));
        }
        let comparison = Comparison { local: self.local, target, steps: &mut self.steps };
        let mut inquiry = Inquiry { comparison, root: note.type_id, candidates: &candidates };
        let answer = inquiry.ask(question, note)?;
        if self.steps == 0 {
            return Err(format!(
                "`{}` is too intricate to compare",
                self.local.type_name(note.type_id)
            ));
        }
        // The ids of the built-in types mean nothing outside this module.
        let has_no_id = self.kernel.is_none() && question == Question::TargetTypeId;
        Ok(Some(if has_no_id && answer.value != 0 { own_id } else { answer }))
    }
}

/// One relocation, and the target's types of the same name. The first that can answer does.
struct Inquiry<'a> {
    comparison: Comparison<'a>,
    root: TypeId,
    candidates: &'a [TypeId],
}

impl Inquiry<'_> {
    fn ask(&mut self, question: Question, note: &CoreNote) -> Result<Answer, String> {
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
            Question::TypeExists => self.counterpart().is_some().into(),
            Question::TypeSize => {
                let size = self.counterpart().and_then(|id| self.comparison.target.size_of(id));
                size.unwrap_or(0).into()
            }
            Question::TargetTypeId => self.counterpart().unwrap_or(TypeId::VOID).0.into(),
            Question::LocalTypeId => self.root.0.into(),
        };
        Ok(Answer { value, resize: None })
    }

    fn field(&mut self, question: FieldQuestion, indices: &[u32]) -> Result<Answer, String> {
        let Comparison { local, target, .. } = self.comparison;
        let access = Access::read(local, self.root, indices).ok_or_else(|| self.malformed())?;
        match self.candidates.iter().find_map(|&id| access.locate(&mut self.comparison, id)) {
            Some(found) => {
                access.answer(question, local, target, found).ok_or_else(|| self.malformed())
            }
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

    fn counterpart(&mut self) -> Option<TypeId> {
        self.candidates.iter().copied().find(|&id| self.comparison.same_sort(self.root, id))
    }

    fn malformed(&self) -> String {
        let name = self.comparison.local.type_name(self.root);
        format!("a CO-RE relocation for `{name}` is malformed; rebuild the object")
    }

    fn lacks(&self, part: &str) -> String {
        let name = self.comparison.local.type_name(self.root);
        format!(
            "Linux's `{}` has no `{part}` of that type; test for it with bpf_core_field_exists() \
             or bpf_core_enum_value_exists()",
            without_flavour(&name)
        )
    }
}

/// The numbers of an access string such as `0:2:1`; there is at least one.
fn indices(btf: &Btf, note: &CoreNote) -> Option<Vec<u32>> {
    let numbers = btf.string(note.access_offset)?.split(':').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<u32>>>().filter(|indices| indices.len() <= MAX_TYPE_DEPTH)
}
