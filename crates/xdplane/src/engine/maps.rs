//! Finds an engine's maps by name, and fills those that hold programs, maps or redirect targets.

use crate::types::bail;
use xdplane_abi::map_type::{Class, Operation, TargetKind};
use xdplane_abi::remedy::Remedy;
use xdplane_object::{ProgramKind, Slot, XdpAttach};

use super::Runtime;
use super::transaction::Write;
use crate::map::split_inner_name;
use crate::object::{find_map, unknown_name};
use crate::{Engine, Error, ErrorKind, Map, Result};

/// The queue size of a cpumap entry in the kernel. The engine uses its ring size instead.
const CPU_QUEUE: u32 = 2048;

impl Engine {
    /// A map, by its name in the source. Global data has its section's name, such as `.bss`.
    /// `OUTER[KEY]` is the inner map that a map of maps holds under a key.
    ///
    /// If several programs of a chain use the name, prefix it with the [stage's
    /// name](crate::Stage::name) and a colon, as in `filter:stats`. This works wherever a map or a
    /// global is named.
    pub fn map(&self, name: &str) -> Result<Map> {
        self.find_any_map(name).map(|(_, map)| map)
    }

    /// The maps and sections of globals, except any that the backend cannot create.
    pub fn maps(&self) -> Vec<Map> {
        let own = 0..self.object.counters().unwrap_or(self.object.maps.len());
        own.filter_map(|index| self.map_at(index).ok()).collect()
    }

    /// The bytes that a global holds now.
    pub fn global(&self, name: &str) -> Result<Vec<u8>> {
        let globals = &self.object.globals;
        let names = globals.iter().map(|global| global.name.as_str());
        let global = self.object.global_index(name).map(|index| &globals[index]);
        let global = global.or_else(|| globals.iter().find(|global| global.name == name));
        let global = global.ok_or_else(|| unknown_name(&self.object, "global", name, names))?;
        let section = self.map_at(global.map)?.get([0; 4])?.unwrap_or_default();
        Ok(section.into_iter().skip(global.offset as usize).take(global.size as usize).collect())
    }

    pub(crate) fn find_map(&self, name: &str) -> Result<(usize, Map)> {
        let index = find_map(&self.object, name)?;
        Ok((index, self.map_at(index)?))
    }

    pub(crate) fn map_at(&self, index: usize) -> Result<Map> {
        let Map { store, declared } = self.runtime.map(&self.object, index)?;
        Ok(Map { store, declared: self.map_types.get(&index).cloned().unwrap_or(declared) })
    }

    /// As [`map`](Self::map), but where `OUTER[KEY]` holds no inner map yet, it gets an empty one.
    pub fn map_or_insert(&mut self, name: &str) -> Result<Map> {
        if let Some((outer, key)) = self.slot_named(name)?
            && self.inner_map(outer, &key)?.is_none()
        {
            return self.insert_inner_map(outer, key);
        }
        self.map(name)
    }

    /// One of the object's maps, or an inner one.
    pub(crate) fn find_any_map(&self, name: &str) -> Result<(usize, Map)> {
        let Some((outer, key)) = self.slot_named(name)? else { return self.find_map(name) };
        let (index, outer) = self.find_map(outer)?;
        match self.runtime.slot(index, &key)? {
            Some(Slot::Map(inner)) => Ok((inner, self.map_at(inner)?)),
            _ => Err(outer.no_inner_map(&key)),
        }
    }

    fn slot_named<'a>(&self, name: &'a str) -> Result<Option<(&'a str, Vec<u8>)>> {
        let Some((outer, key)) = split_inner_name(name) else { return Ok(None) };
        Ok(Some((outer, self.find_map(outer)?.1.inner_key(key)?)))
    }

    /// The object's maps that have contents to save or compare, sorted by name.
    pub(crate) fn stateful_maps(&self) -> Result<Vec<(usize, Map)>> {
        let (in_use, mut maps) = (self.runtime.maps_in_use(), Vec::new());
        // No loaded program can reach a map that could not be created.
        let own = (0..self.object.maps.len()).filter(|&at| !self.object.is_generated(at));
        let made = own.filter_map(|at| Some((at, self.map_at(at).ok()?)));
        for (index, map) in made {
            let has_state = match map.class() {
                Class::Events => false,
                // As in Linux, it can be reached only through a socket.
                _ if map.kind().allows(Operation::SocketStorage) => false,
                Class::Programs | Class::Maps if !in_use.contains(&index) => {
                    !map.keys()?.is_empty()
                }
                _ => map.kind().is_supported(),
            };
            maps.extend(has_state.then_some((index, map)));
        }
        maps.sort_by(|(_, a), (_, b)| a.name().cmp(b.name()));
        Ok(maps)
    }

    /// Applies [`Map::with_type`] to a map wherever this engine returns or shows it. `field` starts
    /// with the map's name, as in `flows.key.source`.
    pub fn set_map_type(&mut self, field: &str, type_name: &str) -> Result<()> {
        let starts_side = |&at: &usize| {
            matches!(field[at + 1..].split('.').next(), Some("key" | "value")) && at > 0
        };
        let Some(dot) = field.match_indices('.').map(|(at, _)| at).find(starts_side) else {
            bail!(BadArgument, "`{field}` is not MAP.key, MAP.value or a member of either");
        };
        let (index, map) = self.find_any_map(&field[..dot])?;
        self.map_types.insert(index, map.with_type(&field[dot + 1..], type_name)?.declared);
        self.settings.add_type(&self.object, index, &field[dot + 1..], type_name);
        Ok(())
    }

    /// Applies the map types that were inherited from the previous engine.
    pub(crate) fn apply_map_types(&mut self) {
        for index in 0..self.object.maps.len() {
            let types = self.settings.types_of(&self.object, index);
            if let Some(map) = (!types.is_empty()).then(|| self.map_at(index).ok()).flatten() {
                self.map_types.insert(index, map.with_types(&types).declared);
            }
        }
    }

    /// Puts another function of the object into a program array, for `bpf_tail_call` to find.
    /// [`Map::remove`] takes it out again. After an error the array is as it was.
    pub fn insert_program(&mut self, array: &str, index: u32, function: &str) -> Result<()> {
        let (array, map) = self.find_map(array)?;
        if !map.kind().holds_programs() {
            return Err(map.wrong_type("a prog_array"));
        }
        let size = map.definition().max_entries;
        if index >= size {
            let problem = format!(
                "index {index} is past its end: its max_entries is {size}; {} raises that",
                Remedy::MapSize
            );
            return Err(map.error(ErrorKind::Limit, problem));
        }
        let program = self.function_for(array, function)?;
        self.runtime.set_programs(&self.object, array, &[(index, program)])
    }

    /// The map that a map of maps holds under a key.
    pub fn inner_map(&self, outer: &str, key: impl AsRef<[u8]>) -> Result<Option<Map>> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        match self.runtime.slot(outer, key.as_ref())? {
            Some(Slot::Map(inner)) => self.map_at(inner).map(Some),
            _ => Ok(None),
        }
    }

    /// Puts a new, empty map under a key of a map of maps, and returns it.
    ///
    /// Its memory is freed with the engine, not when it is replaced or removed.
    pub fn insert_inner_map(&mut self, outer: &str, key: impl AsRef<[u8]>) -> Result<Map> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        let inner = self.runtime.add_inner_map(outer)?;
        self.runtime.set_slot(&self.object, outer, key.as_ref(), Slot::Map(inner))?;
        self.map_at(inner)
    }

    /// Finds a function for a map's entry. In a chain, the map's own object is searched first.
    pub(crate) fn function_for(&self, array: usize, name: &str) -> Result<usize> {
        let mut owners = self.object.members.iter().filter(|member| member.maps.contains(&array));
        let own = owners.find_map(|member| self.source.choose(&member.qualify(name)).ok());
        own.map_or_else(|| self.source.choose(name), Ok)
    }

    fn find_outer_map(&self, name: &str, key: &[u8]) -> Result<usize> {
        let (index, map) = self.find_map(name)?;
        map.check_holds_maps()?;
        map.key(key).map(|_| index)
    }

    /// Sets an entry of a devmap to the interface with that index. `function`, which must be in
    /// `SEC("xdp/devmap")`, then runs on each packet before it leaves.
    pub fn insert_interface(
        &mut self,
        devmap: &str,
        key: u32,
        interface: u32,
        function: Option<&str>,
    ) -> Result<()> {
        let (index, map) = self.find_map(devmap)?;
        if map.kind().targets() != Some(TargetKind::Interface) {
            return Err(map.wrong_type("a devmap"));
        }
        let function = function.map(|name| self.function_for(index, name)).transpose()?;
        self.set_target(index, key, interface, function)
    }

    /// Sets the entry of a cpumap for a CPU, which in the engine is a worker. `function`, which
    /// must be in `SEC("xdp/cpumap")`, then runs there on each packet. Without one, packets are
    /// passed.
    pub fn insert_cpu(&mut self, cpumap: &str, cpu: u32, function: Option<&str>) -> Result<()> {
        let (index, map) = self.find_map(cpumap)?;
        if map.kind().targets() != Some(TargetKind::Cpu) {
            return Err(map.wrong_type("a cpumap"));
        }
        let function = function.map(|name| self.function_for(index, name)).transpose()?;
        self.set_target(index, cpu, CPU_QUEUE, function)
    }

    pub(crate) fn set_target(
        &mut self,
        index: usize,
        key: u32,
        number: u32,
        program: Option<usize>,
    ) -> Result<()> {
        let map = self.map_at(index)?;
        program.iter().try_for_each(|&program| self.check_suits(&map, program))?;
        self.workers.iter_mut().for_each(|worker| worker.has_second_programs |= program.is_some());
        let loader = match &mut self.runtime {
            Runtime::Vm(loader) => loader,
            Runtime::Kernel(kernel) => {
                return kernel
                    .loaded()
                    .set_target(index, &key.to_ne_bytes(), number, program)
                    .map_err(Error::from_kernel);
            }
        };
        let program = program.map(|program| loader.program(&self.object, program)).transpose()?;
        // See `Target::with_program_of`.
        let value = [number, program.map_or(0, |program| program.id() + 1)].map(u32::to_ne_bytes);
        let bytes = value.as_flattened()[..map.value_size()].to_vec();
        match map.store.may_name_programs() {
            true => map.store.write(&key.to_ne_bytes(), &bytes),
            false => self.write_or_defer(index, Write { map, key, offset: 0, bytes }),
        }
    }

    /// The entries of a devmap or cpumap in the VM: key, value and function. A map in the kernel is
    /// reused as it is, so none are listed for it.
    pub(crate) fn targets(&self, map: &Map) -> Result<Vec<(u32, u32, Option<&str>)>> {
        let (Runtime::Vm(loader), Some(entries)) = (&self.runtime, map.store.vm()) else {
            return Ok(Vec::new());
        };
        let mut targets = Vec::new();
        map.store.for_each(|key, value| {
            let [key, number] = [key, value]
                .map(|bytes| bytes.first_chunk().map_or(0, |word| u32::from_ne_bytes(*word)));
            let id = entries.target(key).program();
            let program = loader.programs().find(|(_, program)| Some(program.id()) == id);
            targets.push((
                key,
                number,
                program.map(|(index, _)| &*self.object.programs[index].name),
            ));
        })?;
        Ok(targets)
    }

    fn check_suits(&self, map: &Map, program: usize) -> Result<()> {
        let (wanted, sort) = match map.kind().targets() {
            Some(TargetKind::Cpu) => (XdpAttach::Cpumap, "cpumap"),
            _ => (XdpAttach::Devmap, "devmap"),
        };
        let spec = &self.object.programs[program];
        let problem = if !map.store.may_name_programs() {
            format!("its values have no room for a program; declare them as struct bpf_{sort}_val")
        } else if !matches!(spec.kind, ProgramKind::Xdp { attach, .. } if attach == wanted) {
            format!("`{}` cannot run from a {sort}; put it in SEC(\"xdp/{sort}\")", spec.name)
        } else {
            return Ok(());
        };
        Err(map.error(ErrorKind::BadArgument, problem))
    }

    /// Writes a value now, or when the engine is attached if live programs may be using the map.
    fn write_or_defer(&mut self, index: usize, write: Write) -> Result<()> {
        match self.pending.get_mut() {
            Some(pending) if self.reused_maps.contains(&index) => pending.writes.push(write),
            _ => _ = write.apply(&self.environment.arena)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, ErrorKind, Object, Verdict};

    #[test]
    fn a_dispatcher_that_cannot_be_made_changes_nothing() {
        let source = r#"#include <linux/bpf.h>
            #include <bpf/bpf_helpers.h>
            struct {
                __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
                __uint(max_entries, 2);
                __type(key, __u32);
                __type(value, __u32);
            } jumps SEC(".maps");
            SEC("xdp") int entry(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return XDP_PASS; }
            SEC("xdp") int old(void *ctx) { return XDP_TX; }
            SEC("xdp") int new(void *ctx) { return XDP_DROP; }"#;
        let Some(object) = xdplane_testkit::compile(source, &[]) else { return };
        let object = Object::from_bytes(&object).unwrap();
        let mut engine = Engine::builder(&object).program("entry").build().unwrap();
        let jumps = engine.map("jumps").unwrap();
        engine.insert_program("jumps", 0, "old").unwrap();

        engine.environment.limit_dispatcher(1);
        let replaced = engine.insert_program("jumps", 0, "new");
        let added = engine.insert_program("jumps", 1, "new");
        for error in [replaced, added, jumps.remove([0; 4]).map(drop)].map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
        }
        assert_eq!(jumps.keys().unwrap(), [[0; 4]]);
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Tx);

        // The next generation is made from the array, so it shows what that holds.
        engine.environment.limit_dispatcher(usize::MAX);
        engine.insert_program("jumps", 1, "new").unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Tx);
        engine.insert_program("jumps", 0, "new").unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Drop);
    }
}
