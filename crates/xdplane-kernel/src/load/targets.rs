//! Entries of devmaps and cpumaps, which may name a program.

use xdplane_abi::map_type::TargetKind;
use xdplane_object::XdpAttach;

use crate::{Error, Loaded, Reference, Result};

impl Loaded {
    /// The interfaces that its devmaps will name once the [pending](Self::take_pending) entries
    /// have been written.
    pub fn pending_interfaces(&self) -> Vec<u32> {
        self.pending.values().flatten().filter_map(Reference::interface).collect()
    }

    /// Sets an entry of a devmap to the interface `number`, or of a cpumap to a queue of `number`
    /// frames. `program`, which is loaded if need be, then runs on each frame sent there.
    pub fn set_target(
        &mut self,
        map: usize,
        key: &[u8],
        number: u32,
        program: Option<usize>,
    ) -> Result<()> {
        let (at, map) = (map, self.map(map)?.clone());
        let (attach, kind) = match map.kind().targets() {
            Some(TargetKind::Interface) => (XdpAttach::Devmap, "devmap"),
            Some(TargetKind::Cpu) => (XdpAttach::Cpumap, "cpumap"),
            _ => return Err(map.bad("it is neither a devmap nor a cpumap")),
        };
        let mut value = number.to_ne_bytes().to_vec();
        if let Some(index) = program {
            if map.value_len() == value.len() {
                return Err(map.bad(format!(
                    "its values have no room for a program; declare them as struct bpf_{kind}_val"
                )));
            }
            self.load_program(index)?;
            let program = &self.programs[&index];
            if program.attach != attach {
                return Err(Error::BadArgument(format!(
                    "`{}` cannot run from a {kind}; put it in SEC(\"xdp/{kind}\")",
                    program.name
                )));
            }
            value.extend(program.fd.number().to_ne_bytes());
        }
        value.resize(map.value_len(), 0);
        self.write_reference(at, key, &value)
    }
}
