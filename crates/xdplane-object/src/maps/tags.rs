//! Tail calls that a function declares as Cilium's do: `btf_decl_tag("tail:MAP/KEY")`.

use std::collections::HashMap;

use super::{Maps, kind};
use crate::btf::{Btf, Kind};
use crate::{ProgramSpec, Slot};

impl Maps {
    pub(super) fn fill_tagged_tail_calls(&mut self, btf: &Btf, programs: &[ProgramSpec]) {
        let programs: HashMap<&str, usize> =
            programs.iter().map(|spec| spec.name.as_str()).zip(0..).collect();
        let arrays = self.specs.iter().zip(0..).filter(|(spec, _)| spec.kind == kind::PROG_ARRAY);
        let arrays: HashMap<String, usize> =
            arrays.map(|(spec, index)| (spec.name.clone(), index)).collect();
        let tagged = btf.iter().filter_map(|(_, tag)| {
            let Kind::DeclTag { target, .. } = tag.kind else { return None };
            let (array, key) = tag.name.strip_prefix("tail:")?.rsplit_once('/')?;
            let program = *programs.get(btf.get(target).name.as_str())?;
            Some((*arrays.get(array)?, key.parse().ok()?, program))
        });
        tagged.for_each(|(array, key, program)| {
            self.specs[array].slots.push((key, Slot::Program(program)))
        });
    }
}
