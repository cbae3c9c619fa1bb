//! Ids, and `BPF_OBJ_GET_INFO_BY_FD`.

use xdplane_abi::Errno;
use xdplane_abi::map_type::flags::DESCRIPTOR;

use super::attr::{Attr, require, require_or};
use super::map::Map;
use super::objects::{Access, Ids, Object};
use super::program::Program;
use super::types::Types;
use super::{Answer, Kernel};
use crate::caller::Caller;

const EBADFD: Errno = Errno(libc::EBADFD);

pub(super) fn next_id<T>(caller: &mut dyn Caller, attr: &Attr, ids: &Ids<T>) -> Answer {
    attr.ends_at(8)?;
    require(attr.u32(0) < i32::MAX as u32)?;
    attr.put(caller, 4, ids.after(attr.u32(0)).ok_or(Errno::ENOENT)?).map(|()| 0)
}

impl Kernel {
    pub(super) fn open_id(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
        find: fn(&Self, u32) -> Result<Object, Errno>,
    ) -> Answer {
        attr.ends_at(4)?;
        self.descriptors.open(caller, find(self, attr.u32(0))?, Access::ALL)
    }

    pub(super) fn open_map_id(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(12)?;
        require(attr.u32(8) & !DESCRIPTOR == 0)?;
        let access = Access::of(attr.u32(8))?;
        self.descriptors.open(caller, Object::Map(self.maps.get(attr.u32(0))?), access)
    }

    pub(super) fn describe(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(16)?;
        let found = self.descriptors.find(caller, attr.u32(0));
        let (object, _) = found.map_err(|it| if it == Errno::EBADF { EBADFD } else { it })?;
        let known = match object {
            Object::Map(_) => 88,
            Object::Program(_) => 232,
            Object::Types(_) => 32,
            Object::Link(_) => 64,
            Object::PerfEvent(_) => return Err(Errno::EINVAL),
        };
        let mut info = Attr::read(caller, attr.u64(8), attr.u32(4), known)?;
        match object {
            Object::Map(map) => of_map(map, &mut info),
            Object::Program(program) => of_program(caller, program, &mut info)?,
            Object::Types(types) => of_types(caller, types, &mut info)?,
            Object::Link(link) => {
                let (interface, kind) = (self.hooks.interface_of(link), link.kind());
                info.set_words(0, [kind, link.id, link.program.lock().id]);
                info.set_words(
                    16,
                    [interface, if link.hook.is_tc() { link.attach_type() } else { 0 }],
                );
            }
            Object::PerfEvent(_) => {}
        }
        info.write_back(caller)?;
        attr.put(caller, 4, info.given as u32).map(|()| 0)
    }
}

fn of_map(map: &Map, info: &mut Attr) {
    let own = &map.definition;
    info.set(0, &[0; 88]);
    info.set_words(
        0,
        [own.kind.0, map.id, own.key_size, own.value_size, own.max_entries, map.flags()],
    );
    info.set_name(24, &own.name);
    if let Some((types, key, value)) = &map.types {
        info.set_words(64, [types.id, key.0, value.0]);
    }
    info.set(80, &own.extra.to_ne_bytes());
}

/// Fills one of the caller's arrays as far as it has room, and says how long the whole is.
fn array(
    caller: &mut dyn Caller,
    info: &mut Attr,
    (count, address): (usize, usize),
    (bytes, unit): (&[u8], usize),
) -> Result<(), Errno> {
    let room = info.u32(count) as usize * unit;
    info.set_words(count, [(bytes.len() / unit) as u32]);
    caller.write(info.u64(address), &bytes[..bytes.len().min(room)])
}

/// It has no machine code to show, as in a kernel whose JIT is off.
fn of_program(caller: &mut dyn Caller, program: &Program, info: &mut Attr) -> Result<(), Errno> {
    info.set_words(0, [program.load_type.number, program.id]);
    info.set(8, &program.tag);
    info.set(40, &program.loaded_at.to_ne_bytes());
    info.set_words(48, [program.user]);
    info.set_name(64, &program.name);
    info.set_words(80, [0, program.is_gpl.into(), 0, 0, 0, 0, 0, 0]);
    info.set_words(128, [program.types.as_ref().map_or(0, |types| types.id)]);
    for (count, size, own) in [(144, 132, 8), (148, 172, 16), (168, 176, 8)] {
        require(info.u32(size) == own || info.u32(size) == 0 && info.u32(count) == 0)?;
        info.set_words(size, [own]);
    }
    info.set_words(16, [0]);
    info.set_words(168, [0]);
    info.set_words(192, [0, 0, 0, 0, 0, 0, program.verified_insns, 0, 0]);

    let ids = Vec::from_iter(program.all_maps().iter().flat_map(|map| map.id.to_ne_bytes()));
    array(caller, info, (52, 56), (&ids, 4))?;
    array(caller, info, (20, 32), (&program.listing(), 1))?;
    array(caller, info, (144, 136), (&program.function_records(), 8))?;
    array(caller, info, (148, 152), (&program.line_records(), 16))?;
    array(caller, info, (180, 184), (&program.tag, 8))
}

fn of_types(caller: &mut dyn Caller, types: &Types, info: &mut Attr) -> Result<(), Errno> {
    array(caller, info, (8, 0), (&types.bytes, 1))?;
    let (name, room) = (info.u64(16), info.u32(24));
    require_or((name == 0) == (room == 0), Errno::EINVAL)?;
    info.set_words(12, [types.id]);
    info.set_words(24, [0, 0]);
    if name == 0 { Ok(()) } else { caller.write(name, &[0]) }
}
