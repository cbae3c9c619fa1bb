//! Finds the maps, helpers and kfuncs that the code names.

use xdplane_abi::helper::name_of;
use xdplane_abi::{Insn, MapType};

use super::flow::malformed;
use super::{Code, Managed, MapId, MapInfo, Op};
use crate::outcome::{Finding, Step};
use crate::tables::helpers::HELPERS;
use crate::tables::kfuncs::KFUNCS;
use crate::tables::{Hook, Prototype};

const MAX_MAPS: usize = 64;
const GPL_LICENCES: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

impl<'a> Code<'a> {
    /// Replaces the number of each thing that an operation names with the thing.
    pub(super) fn resolve(&mut self) -> Step {
        let mut used: Vec<(u32, MapId)> = Vec::new();
        let mut helpers = std::collections::BTreeMap::new();
        for pc in 0..self.ops.len() {
            self.ops[pc] = match self.ops[pc] {
                Op::Map { dst, index, offset } => {
                    Op::Map { dst, index: self.resolve_map(pc, index, offset, &mut used)?, offset }
                }
                op @ Op::Helper(number) => *helpers.entry(number).or_insert_with(|| {
                    let found = name_of(number).and_then(|name| self.available(HELPERS, &name));
                    found.map_or(op, Op::Kernel)
                }),
                op @ Op::Kfunc(index) => {
                    let name = self.kfunc(pc, index)?;
                    if self.has_kfunc(pc, index)? != Some(false) && !self.is_gpl() {
                        return Err(self.unlicensed(pc, name));
                    }
                    self.available(KFUNCS, name).map_or(op, Op::Kernel)
                }
                op @ Op::Symbol { dst, index } => match self.has_kfunc(pc, index)? {
                    Some(false) => Op::Constant { dst, number: 0 },
                    _ => op,
                },
                op => op,
            };
        }
        Ok(())
    }

    fn resolve_map(
        &mut self,
        pc: usize,
        index: u32,
        offset: Option<u32>,
        used: &mut Vec<(u32, MapId)>,
    ) -> Step<MapId> {
        let map = self.program.maps.get(index as usize);
        let map = map.ok_or_else(|| malformed(pc, "this names a map that does not exist"))?;
        let refuse = |message: String, help| Err(Finding::new(pc, "map-type", message, help));
        let id = match used.iter().find(|(known, _)| *known == index) {
            Some(&(_, id)) => id,
            None if used.len() == MAX_MAPS => {
                let message = format!("the program uses more than {MAX_MAPS} maps");
                return refuse(message, "merge some maps, or split the program with tail calls");
            }
            None if map.kind.is_cgroup_storage()
                && self.maps.iter().any(|it| it.kind == map.kind) =>
            {
                let message = format!("`{}` is the program's second {} map", map.name, map.kind);
                return refuse(message, "keep all of the program's storage in one value");
            }
            None => {
                used.push((index, MapInfo::add(map, self.rules, &mut self.maps)));
                used[used.len() - 1].1
            }
        };
        let info = self.map(id);
        if self.hook == Hook::SocketFilter && info.offset_of(Managed::Lock).is_some() {
            let message =
                format!("a socket filter cannot use `{}`, which has a spin lock", map.name);
            return refuse(message, "use atomic operations instead");
        }
        if map.kind == MapType::ARENA || map.kind.0 >= MapType::INSN_ARRAY.0 {
            return Err(Finding::unknown(
                pc,
                format!("the rules for the {} map `{}` are not known", map.kind, map.name),
            ));
        }
        if offset.is_some_and(|offset| !info.is_global_data() || offset >= map.value_size) {
            return Err(malformed(pc, "this names a place outside the program's global data"));
        }
        Ok(id)
    }

    fn available(&self, table: &'static [Prototype], name: &str) -> Option<&'static Prototype> {
        table
            .iter()
            .find(|it| it.name == name && it.serves(self.hook) && self.rules.is_at_least(it.since))
    }

    fn kfunc(&self, pc: usize, index: u32) -> Step<&'a str> {
        let kfunc = self.program.kfuncs.get(index as usize);
        Ok(&kfunc
            .ok_or_else(|| malformed(pc, "this names a kernel function that does not exist"))?
            .name)
    }

    /// Whether the kernel has a symbol, if that is known. Only a weak one may be missing, even in
    /// code that never runs.
    pub fn has_kfunc(&self, pc: usize, index: u32) -> Step<Option<bool>> {
        let name = self.kfunc(pc, index)?;
        let known = KFUNCS.iter().find(|it| it.name == name);
        let in_types = || self.program.kernel_btf.map(|btf| btf.find(name).next().is_some());
        match known.map(|it| self.rules.is_at_least(it.since)).or_else(in_types) {
            exists if exists == Some(true) || self.program.kfuncs[index as usize].weak => {
                Ok(exists)
            }
            _ => Err(self.missing_kfunc(pc, index)),
        }
    }

    pub fn is_gpl(&self) -> bool {
        GPL_LICENCES.contains(&self.program.license)
    }

    pub fn unlicensed(&self, pc: usize, name: &str) -> Box<Finding> {
        let message = format!("{name} is only for programs whose licence suits the GPL");
        let help = "if yours does, say so: `char LICENSE[] SEC(\"license\") = \"GPL\";`";
        Finding::new(pc, "licence", message, help)
    }

    /// Why the program cannot call a helper.
    pub fn missing_helper(&self, pc: usize, number: u32) -> Box<Finding> {
        match name_of(number) {
            Some(name) => self.missing(pc, HELPERS, &name),
            None if number == Insn::POISON.imm as u32 => {
                let message = "the program reaches an instruction that could not be relocated";
                Finding::new(
                    pc,
                    "relocation",
                    message,
                    "test first that the kernel has what it names",
                )
            }
            None => Finding::new(
                pc,
                "helper",
                format!("Linux has no helper number {number}"),
                "check its declaration",
            ),
        }
    }

    /// Why the program cannot call a kfunc.
    pub fn missing_kfunc(&self, pc: usize, index: u32) -> Box<Finding> {
        match self.kfunc(pc, index) {
            Ok(name) if KFUNCS.iter().any(|it| it.name == name) => self.missing(pc, KFUNCS, name),
            Ok(name) => {
                Finding::unknown(pc, format!("the rules for the kernel's `{name}` are not known"))
            }
            Err(finding) => finding,
        }
    }

    fn missing(&self, pc: usize, table: &[Prototype], name: &str) -> Box<Finding> {
        let (message, help) = match table.iter().find(|it| it.name == name && it.serves(self.hook))
        {
            Some(Prototype { since, .. }) => (
                format!(
                    "{name} needs Linux {since} in {}; this is {}",
                    self.hook.program(),
                    self.rules.linux
                ),
                "do without it, or use a newer kernel",
            ),
            None => (
                format!("{} cannot call {name}", self.hook.program()),
                "use a helper that this type of program has, or check the program's section",
            ),
        };
        Finding::new(pc, "helper", message, help)
    }
}
