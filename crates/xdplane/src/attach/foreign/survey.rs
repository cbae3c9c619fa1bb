//! Asks the kernel for all that it keeps of some programs: their maps, names and types.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use xdplane_abi::program_type::TC;
use xdplane_kernel::{Link, LinkTarget, Map, ProgramHandle, ProgramInfo};
use xdplane_object::Object;
use xdplane_object::btf::Btf;
use xdplane_object::chain::{LoadedMap, LoadedProgram};

use super::PinnedMap;
use crate::engine::Installed;
use crate::{Error, Hook, Result};

/// libxdp's program, which only calls the extensions that are put into it.
const DISPATCHER: &str = "xdp_dispatcher";
/// `BPF_PROG_TYPE_EXT`
const EXTENSION: u32 = 28;

#[derive(Default)]
pub struct Survey {
    programs: Vec<LoadedProgram>,
    maps: Vec<LoadedMap>,
    handles: Vec<Map>,
    types: Vec<Btf>,
    /// Indices, by the kernel's ids.
    map_indices: HashMap<u32, usize>,
    type_indices: HashMap<u32, Option<usize>>,
    functions: BTreeMap<u32, String>,
}

impl Survey {
    /// `hook` is `None` if the program is on no interface of this namespace.
    pub fn add_program(&mut self, id: u32, hook: Option<Hook>) -> Result<()> {
        let (info, name) = self.describe(id)?;
        let usual = if info.kind == TC.number { Hook::TcIngress } else { Hook::Xdp };
        let hook = hook.unwrap_or(usual);
        let extensions = if name == DISPATCHER { extensions_of(id)? } else { Vec::new() };
        if !extensions.is_empty() {
            return extensions.into_iter().try_for_each(|id| self.add_program(id, Some(hook)));
        }
        let (mut maps, mut seen, mut pending) = (Vec::new(), BTreeSet::from([id]), vec![info]);
        while let Some(program) = pending.pop() {
            let user_types = self.types(program.types);
            for &map in &program.map_ids {
                let index =
                    self.add_map(Map::by_id(map).map_err(Error::from_kernel)?, user_types)?;
                maps.extend((!maps.contains(&index)).then_some(index));
                for held in
                    programs_in(&self.handles[index])?.into_iter().filter(|&it| seen.insert(it))
                {
                    // It may have been replaced since.
                    pending.extend(self.describe(held).ok().map(|(info, _)| info));
                }
            }
        }
        self.programs.push(LoadedProgram { name, source: format!("program {id}"), hook, maps });
        Ok(())
    }

    /// Adds those of the maps that none of the programs uses.
    pub fn add_pins(&mut self, pins: &[PinnedMap]) -> Result<()> {
        let first = self.maps.len();
        for (name, map) in pins {
            let index = self.add_map(map.clone(), None)?;
            let own = &mut self.maps[index].spec.name;
            if own.is_empty() {
                own.clone_from(name);
            }
        }
        if self.programs.is_empty() {
            let (name, source, hook, maps) =
                ("pinned".into(), String::new(), Hook::Xdp, Vec::new());
            self.programs.push(LoadedProgram { name, source, hook, maps });
        }
        self.programs[0].maps.extend(first..self.maps.len());
        Ok(())
    }

    pub fn finish(self) -> Result<Installed> {
        let mut object = Object::of_loaded(&self.programs, &self.maps, &self.types)
            .map_err(Error::from_object)?;
        let (mut names, mut maps) = (BTreeSet::new(), Vec::new());
        for (spec, map) in object.maps.iter_mut().zip(&self.handles) {
            if spec.name.is_empty() || !names.insert(spec.name.clone()) {
                spec.name += &format!("#{}", map.id().map_err(Error::from_kernel)?);
            }
            maps.push(Some(map.declared_as(spec).map_err(Error::from_kernel)?));
        }
        Ok(Installed::foreign(object, maps, self.functions))
    }

    /// With its whole name.
    fn describe(&mut self, id: u32) -> Result<(ProgramInfo, String)> {
        let program = ProgramHandle::by_id(id).map_err(Error::from_kernel)?;
        let info = program.info().map_err(Error::from_kernel)?;
        let name = match self.types(info.types).zip(program.function()) {
            Some((types, function)) => self.types[types].get(function).name.to_string(),
            None if info.name.is_empty() => format!("program_{id}"),
            None => info.name.clone(),
        };
        self.functions.insert(id, name.clone());
        Ok((info, name))
    }

    fn types(&mut self, id: u32) -> Option<usize> {
        *self.type_indices.entry(id).or_insert_with(|| {
            self.types.push(xdplane_kernel::loaded_types(id)?);
            Some(self.types.len() - 1)
        })
    }

    fn add_map(&mut self, map: Map, user_types: Option<usize>) -> Result<usize> {
        let id = map.id().map_err(Error::from_kernel)?;
        if let Some(&known) = self.map_indices.get(&id) {
            return Ok(known);
        }
        let mut typed = |map: &Map| {
            let (id, [key_type, value_type]) = map.type_ids().unwrap_or_default();
            let types = self.types(id);
            let [key_type, value_type] = [key_type, value_type].map(|it| types.and(it));
            (xdplane_object::MapSpec { key_type, value_type, ..map.spec().clone() }, types)
        };
        let (mut spec, mut types) = typed(&map);
        if let Some(inner) = first_inner_map(&map) {
            let template;
            (template, types) = typed(&inner);
            (spec.inner, spec.key_type, spec.value_type) = (Some(template.into()), None, None);
        }
        self.map_indices.insert(id, self.maps.len());
        self.maps.push(LoadedMap { id, spec, types, user_types });
        self.handles.push(map);
        Ok(self.maps.len() - 1)
    }
}

fn first_inner_map(outer: &Map) -> Option<Map> {
    let keys = outer.spec().kind.holds_maps().then(|| outer.keys().ok())??;
    outer.inner_map(keys.first()?).ok()?
}

/// The ids of the programs that a program array, a devmap or a cpumap leads to.
fn programs_in(map: &Map) -> Result<Vec<u32>> {
    let spec = map.spec();
    let ids = match spec.kind {
        kind if kind.holds_programs() => {
            map.program_ids().map(|all| all.into_iter().map(|(_, id)| id).collect())
        }
        kind if kind.holds_targets() && spec.value_size == 8 => map.entries().map(|all| {
            let ids = all.iter().filter_map(|(_, value)| value.last_chunk().copied());
            ids.map(u32::from_ne_bytes).filter(|&id| id != 0).collect()
        }),
        _ => Ok(Vec::new()),
    };
    ids.map_err(Error::from_kernel)
}

/// The programs that replace functions of another, in the order that they were attached.
fn extensions_of(id: u32) -> Result<Vec<u32>> {
    let links = Link::all_where(|info| info.target == LinkTarget::Function(id));
    let programs = links
        .map_err(Error::from_kernel)?
        .into_iter()
        .filter_map(|link| ProgramHandle::by_id(link.info().ok()?.program).ok()?.info().ok());
    Ok(programs.filter(|info| info.kind == EXTENSION).map(|info| info.id).collect())
}
