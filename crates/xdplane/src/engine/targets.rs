//! Filling devmaps and cpumaps, whose entries may name a program.

use xdplane_abi::map_type::TargetKind;
use xdplane_object::{ProgramKind, XdpAttach};

use super::backend::Runtime;
use super::replace::Write;
use crate::{Engine, Error, ErrorKind, Map, Result};

/// How many packets may wait for a CPU in the kernel. The engine goes by its ring size.
const CPU_QUEUE: u32 = 2048;

impl Engine {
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

    /// Sets the entry of a cpumap for a CPU, which in the engine is a worker. `function`, which must
    /// be in `SEC("xdp/cpumap")`, then runs there on each packet. Without one, packets are passed.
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
        match map.0.may_name_programs() {
            true => map.0.write(&key.to_ne_bytes(), &bytes),
            false => self.write_or_defer(index, Write { map, key, offset: 0, bytes }),
        }
    }

    /// Each key of one of the engine's own devmaps or cpumaps, with its number and its function.
    /// In the kernel such a map is shared as it is, so it has none to list.
    pub(crate) fn targets(&self, map: &Map) -> Result<Vec<(u32, u32, Option<&str>)>> {
        let (Runtime::Vm(loader), Some(entries)) = (&self.runtime, map.0.vm()) else {
            return Ok(Vec::new());
        };
        let mut targets = Vec::new();
        map.0.for_each(|key, value| {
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
        let problem = if !map.0.may_name_programs() {
            format!("its values have no room for a program; declare them as struct bpf_{sort}_val")
        } else if !matches!(spec.kind, ProgramKind::Xdp { attach, .. } if attach == wanted) {
            format!("`{}` cannot run from a {sort}; put it in SEC(\"xdp/{sort}\")", spec.name)
        } else {
            return Ok(());
        };
        Err(map.error(ErrorKind::BadArgument, problem))
    }
}
