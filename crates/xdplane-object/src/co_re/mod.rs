//! CO-RE relocations: questions about a kernel type, asked in terms of the object's own
//! declaration of it and answered from the target's.
//!
//! The target is a real kernel's BTF. The built-in layouts in [`linux`] spare most programs the
//! reading of that, and stand in where there is none. A question that neither answers is poisoned.

mod compare;
mod field;
mod linux;
mod patch;
mod relocation;
mod target;

use std::collections::HashMap;
use std::mem::discriminant;

use xdplane_abi::remedy::Remedy;

use crate::Insn;
use crate::btf::ext::CoreRelo;
use crate::btf::{Btf, TypeId, without_flavour};
use compare::Comparison;
use field::FieldReloKind;
use patch::{Answer, patch};
use relocation::{RELO_KINDS, ReloKind, Relocation, indices};
pub use target::{Features, KernelTypes, Target};

/// The steps that comparing types may take for one program. Real ones take a few hundred.
const COMPARISON_STEPS: usize = 2_000_000;

/// Applies the CO-RE relocations of one program.
pub struct Relocator<'a> {
    local: &'a Btf,
    target: &'a Target,
    answers: HashMap<CoreRelo, Answer>,
    steps: usize,
}

impl<'a> Relocator<'a> {
    pub fn new(local: &'a Btf, target: &'a Target) -> Self {
        Relocator { local, target, answers: HashMap::new(), steps: COMPARISON_STEPS }
    }

    /// Rewrites the first of `insns`, or says why it has to be poisoned.
    pub fn apply(&mut self, relo: &CoreRelo, insns: &mut [Insn]) -> Result<(), String> {
        let answer = match self.answers.get(relo) {
            Some(&known) => known,
            None => self.answer(relo)?,
        };
        self.answers.insert(*relo, answer);
        patch(insns, answer)
    }

    fn answer(&mut self, relo: &CoreRelo) -> Result<Answer, String> {
        let relo_kind = *RELO_KINDS
            .get(relo.kind as usize)
            .ok_or_else(|| format!("CO-RE relocations of kind {} are not supported", relo.kind))?;
        if relo_kind == ReloKind::LocalTypeId {
            return Ok(u64::from(relo.type_id.0).into());
        }
        if relo_kind == ReloKind::EnumeratorExists
            && let Some(exists) = self.has_feature(relo)
        {
            return Ok(u64::from(exists).into());
        }
        let name = without_flavour(&self.local.get(relo.type_id).name);
        let is_engines = self.target.features.is_some()
            && relo_kind != ReloKind::TargetTypeId
            && !self.candidates(linux::engine_types(), relo).is_empty();
        if is_engines {
            return self.resolve(linux::engine_types(), relo_kind, relo).map_err(|_| {
                format!(
                    "a field of `{name}` that xdplane lacks; a connection has only timeout, zone, \
                     tuplehash[].tuple, status, mark and proto.tcp.state"
                )
            });
        }
        let kernel = match &self.target.types {
            KernelTypes::Given(types) => Some(types.clone()),
            KernelTypes::Host(types_with) => {
                // No kernel moves a field of these types, so most programs need no more.
                if relo_kind == ReloKind::Field(FieldReloKind::ByteOffset)
                    && let Ok(answer) = self.resolve(linux::types(), relo_kind, relo)
                {
                    return Ok(answer);
                }
                types_with(name)
            }
            KernelTypes::Unknown => None,
        };
        // The ids of the built-in types mean nothing outside this module.
        let is_built_in = || {
            relo_kind != ReloKind::TargetTypeId && !self.candidates(linux::types(), relo).is_empty()
        };
        match kernel {
            Some(kernel) => self.resolve(&kernel, relo_kind, relo),
            None if is_built_in() => self.resolve(linux::types(), relo_kind, relo),
            None => Err(format!(
                "the kernel's `{}` for CO-RE, and this host has no BTF; name a kernel's types \
                 with {}",
                without_flavour(&self.local.type_name(relo.type_id)),
                Remedy::Btf.with("FILE")
            )),
        }
    }

    /// Whether the backend has the helper or map type that an enumerator stands for. A kernel that
    /// the user has named must have it too.
    fn has_feature(&self, relo: &CoreRelo) -> Option<bool> {
        let list = without_flavour(&self.local.get(relo.type_id).name);
        let index = indices(self.local, relo)?[0] as usize;
        let name = without_flavour(&self.local.enumerators(relo.type_id).get(index)?.name);
        if self.target.absent.iter().any(|absent| absent == name) {
            return Some(false);
        }
        let is_ruled_out = match &self.target.types {
            KernelTypes::Given(kernel) => self
                .candidates(kernel, relo)
                .first()
                .is_some_and(|&id| kernel.enumerators(id).iter().all(|theirs| theirs.name != name)),
            _ => false,
        };
        Some(self.target.features?(list, name)? && !is_ruled_out)
    }

    /// The target's types of the same name and kind as the one that is asked about.
    fn candidates(&self, target: &Btf, relo: &CoreRelo) -> Vec<TypeId> {
        let root = self.local.get(relo.type_id);
        let namesakes = target.find(without_flavour(&root.name));
        let alike = namesakes.filter(|(_, ty)| discriminant(&ty.kind) == discriminant(&root.kind));
        alike.map(|(id, _)| id).collect()
    }

    fn resolve(
        &mut self,
        target: &Btf,
        relo_kind: ReloKind,
        relo: &CoreRelo,
    ) -> Result<Answer, String> {
        let candidates = self.candidates(target, relo);
        let comparison = Comparison { local: self.local, target, steps: &mut self.steps };
        let mut relocation = Relocation { comparison, root: relo.type_id, candidates: &candidates };
        let answer = relocation.resolve(relo_kind, relo)?;
        if self.steps == 0 {
            let name = self.local.type_name(relo.type_id);
            return Err(format!("`{name}` is too intricate to compare"));
        }
        Ok(answer)
    }
}
