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
        let answer = self.ask(question, note, target, &candidates)?;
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

    /// The answer of the first candidate that has one.
    fn ask(
        &mut self,
        question: Question,
        note: &CoreNote,
        target: &Btf,
        candidates: &[TypeId],
    ) -> Result<Answer, String> {
        let (local, root) = (self.local, note.type_id);
        let name = || local.type_name(root);
        let malformed =
            || format!("a CO-RE relocation for `{}` is malformed; rebuild the object", name());
        let lacks = |part: &str| {
            format!(
                "Linux's `{}` has no `{part}` of that type; test for it first with bpf_core_*_exists()",
                name()
            )
        };
        let indices = indices(local, note).ok_or_else(malformed)?;
        let mut comparison = Comparison { local, target, steps: &mut self.steps };
        let mut candidates = candidates.iter().copied();
        match question {
            Question::Field(question) => {
                let access = Access::read(local, root, &indices).ok_or_else(malformed)?;
                match candidates.find_map(|id| access.locate(&mut comparison, id)) {
                    Some(found) => {
                        access.answer(question, local, target, found).ok_or_else(malformed)
                    }
                    None if question == FieldQuestion::Exists => Ok(0.into()),
                    None => Err(lacks(&access.path())),
                }
            }
            Question::EnumeratorExists | Question::EnumeratorValue => {
                let wanted =
                    local.enumerators(root).get(indices[0] as usize).ok_or_else(malformed)?;
                let wanted = without_flavour(&wanted.name);
                let found =
                    candidates.flat_map(|id| target.enumerators(id)).find(|e| e.name == wanted);
                match question {
                    Question::EnumeratorExists => Ok(u64::from(found.is_some()).into()),
                    _ => {
                        found.map(|found| (found.value as u64).into()).ok_or_else(|| lacks(wanted))
                    }
                }
            }
            Question::TypeMatches => {
                Ok(u64::from(candidates.any(|id| comparison.matches(root, id))).into())
            }
            _ => {
                let found = candidates.find(|&id| comparison.same_sort(root, id));
                let value = found.and_then(|id| match question {
                    Question::TypeSize => target.size_of(id),
                    Question::TypeExists => Some(1),
                    _ => Some(id.0),
                });
                Ok(u64::from(value.unwrap_or(0)).into())
            }
        }
    }
}

/// The numbers of an access string such as `0:2:1`; there is at least one.
fn indices(btf: &Btf, note: &CoreNote) -> Option<Vec<u32>> {
    let numbers = btf.string(note.access_offset)?.split(':').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<u32>>>().filter(|indices| indices.len() <= MAX_TYPE_DEPTH)
}
