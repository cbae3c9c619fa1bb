//! Attaching through `bpf(2)`: links, and tcx.

use std::sync::Arc;

use parking_lot::Mutex;
use xdplane_abi::program_type::{TC, XDP};
use xdplane_abi::{Errno, Hook};

use super::{ATTACH_TYPES, Attachment, Form, Hooks, Link, Place};
use crate::caller::Caller;
use crate::kernel::attr::{Attr, require, require_or};
use crate::kernel::objects::{Access, Object};
use crate::kernel::program::Program;
use crate::kernel::{Answer, Kernel};

/// The bits that say where a tcx program goes.
const REPLACE: u32 = 1 << 2;
const BEFORE: u32 = 1 << 3;
const AFTER: u32 = 1 << 4;
const BY_ID: u32 = 1 << 5;
const BY_LINK: u32 = 1 << 13;
const MOST_TCX_PROGRAMS: usize = 63;
const ESTALE: Errno = Errno(libc::ESTALE);

/// What a query reports of each program.
type Column = fn(&Attachment) -> u32;

/// Where among the programs of a tcx hook a call points.
#[derive(Clone, Copy)]
struct Position {
    flags: u32,
    /// A program or a link, by descriptor or by id.
    relative: u32,
    /// The revision that the hook must have, or zero.
    revision: u64,
}

impl Hooks {
    /// The indices of a place's tcx programs.
    fn tcx(&self, place: Place) -> Vec<usize> {
        let all = self.all.iter().enumerate();
        all.filter(|(_, it)| it.place == place && it.form == Form::Tcx).map(|(at, _)| at).collect()
    }

    fn revision(&self, place: Place) -> u64 {
        self.changes.get(&place).map_or(1, |changes| changes + 1)
    }
}

fn type_for(hook: Hook) -> u32 {
    if hook.is_tc() { TC.number } else { XDP.number }
}

impl Kernel {
    /// The hook for an attach type. Any other has a descriptor as its target, which probes leave bad.
    fn hook(
        &mut self,
        caller: &mut dyn Caller,
        attach_type: u32,
        target: u32,
    ) -> Result<Hook, Errno> {
        if let Some((_, hook)) = ATTACH_TYPES.iter().find(|(number, _)| *number == attach_type) {
            return Ok(*hook);
        }
        caller.file(target as i32).ok_or(Errno::EBADF)?;
        Err(self.report.lacks("hooks other than XDP and tc", Errno::EINVAL))
    }

    pub(in crate::kernel) fn create_link(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(60)?;
        let [descriptor, interface, attach_type, flags, relative] =
            std::array::from_fn(|at| attr.u32(4 * at));
        self.descriptors.program(caller, descriptor)?;
        let hook = self.hook(caller, attach_type, interface)?;
        let program = self.program_of_type(caller, descriptor, type_for(hook))?;
        let missing = if hook.is_tc() { Errno::ENODEV } else { Errno::EINVAL };
        require_or(caller.has_interface(interface), missing)?;
        let own = Mutex::new(Arc::clone(&program));
        let link = self.links.add(Link { id: self.links.unused(), hook, program: own });
        if hook.is_tc() {
            require(flags & REPLACE == 0)?;
            let position = Position { flags, relative, revision: attr.u64(24) };
            self.add_tcx(caller, (interface, hook), (program, Some(&link)), position)?;
        } else {
            self.set_xdp(interface, (Some(program), Some(&link)), flags, 0)?;
        }
        let opened = self.descriptors.open(caller, Object::Link(link), Access::ALL);
        opened.inspect_err(|_| self.drop_closed_links())
    }

    pub(in crate::kernel) fn update_link(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(16)?;
        let [link, new, flags, old] = std::array::from_fn(|at| attr.u32(4 * at));
        require(flags & !REPLACE == 0)?;
        let link = self.descriptors.link(caller, link)?;
        let program = self.program_of_type(caller, new, type_for(link.hook))?;
        require(flags != 0 || old == 0)?;
        let expected = (flags != 0).then(|| self.descriptors.program(caller, old)).transpose()?;
        let index = self.hooks.all.iter().position(|it| it.link_id() == Some(link.id));
        let (index, current) = (index.ok_or(Errno::ENOLINK)?, Arc::clone(&link.program.lock()));
        require_or(expected.is_none_or(|it| it.id == current.id), Errno::EPERM)?;
        if link.hook.is_tc() {
            let place = self.hooks.all[index].place;
            require_or(
                program.id == current.id || self.find_tcx(place, &program).is_none(),
                Errno::EEXIST,
            )?;
        } else {
            require(program.load_type.attach_type == current.load_type.attach_type)?;
        }
        if program.id != current.id {
            self.replace(index, Arc::clone(&program))?;
            *link.program.lock() = program;
        }
        Ok(0)
    }

    pub(in crate::kernel) fn detach_link(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(4)?;
        let link = self.descriptors.link(caller, attr.u32(0))?;
        self.remove(|it| it.link_id() == Some(link.id));
        Ok(0)
    }

    /// The place in `BPF_PROG_ATTACH`, `BPF_PROG_DETACH` or `BPF_PROG_QUERY`.
    fn tcx_place(
        &mut self,
        caller: &mut dyn Caller,
        target: u32,
        attach_type: u32,
    ) -> Result<Place, Errno> {
        let hook = self.hook(caller, attach_type, target)?;
        require(hook.is_tc())?;
        require_or(caller.has_interface(target), Errno::ENODEV).map(|()| (target, hook))
    }

    pub(in crate::kernel) fn attach_program(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(32)?;
        let [target, program, attach_type, flags, replaced, relative] =
            std::array::from_fn(|at| attr.u32(4 * at));
        let place = self.tcx_place(caller, target, attach_type)?;
        let program = self.program_of_type(caller, program, TC.number)?;
        let position = Position { flags, relative, revision: attr.u64(24) };
        if flags & REPLACE == 0 {
            return self.add_tcx(caller, place, (program, None), position).map(|()| 0);
        }
        let replaced = self.program_of_type(caller, replaced, TC.number)?;
        self.check_position(place, position)?;
        require_or(self.find_tcx(place, &program).is_none(), Errno::EEXIST)?;
        let index = self.find_tcx(place, &replaced).ok_or(Errno::ENOENT)?;
        require_or(self.hooks.all[index].link.is_none(), Errno::EBUSY)?;
        self.replace(index, program).map(|()| 0)
    }

    pub(in crate::kernel) fn detach_program(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(32)?;
        let [target, program, attach_type, flags, _, relative] =
            std::array::from_fn(|at| attr.u32(4 * at));
        let place = self.tcx_place(caller, target, attach_type)?;
        let position = Position { flags, relative, revision: attr.u64(24) };
        require(flags & REPLACE == 0)?;
        self.check_position(place, position)?;
        let all = self.hooks.tcx(place);
        let named =
            (program != 0).then(|| self.program_of_type(caller, program, TC.number)).transpose()?;
        let named = named.map(|it| self.find_tcx(place, &it).ok_or(Errno::ENOENT)).transpose()?;
        let pointed = match (self.relative(caller, &all, position)?, flags & (BEFORE | AFTER)) {
            (None, 0) => named.or(all.last().copied()),
            (None, BEFORE) => all.first().copied(),
            (None, _) => all.last().copied(),
            (Some(at), BEFORE) => all.get(at.wrapping_sub(1)).copied(),
            (Some(at), _) => all.get(at + 1).copied(),
        };
        let index =
            pointed.filter(|&it| named.is_none_or(|named| named == it)).ok_or(Errno::ENOENT)?;
        require_or(self.hooks.all[index].link.is_none(), Errno::EBUSY)?;
        let id = self.hooks.all[index].program.id;
        self.remove(|it| it.place == place && it.form == Form::Tcx && it.program.id == id);
        Ok(0)
    }

    pub(in crate::kernel) fn query(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(64)?;
        // Nothing can be attached to any other hook.
        if ATTACH_TYPES.iter().all(|(number, _)| *number != attr.u32(4)) {
            caller.file(attr.u32(0) as i32).ok_or(Errno::EBADF)?;
            return attr.put(caller, 12, 0).and(attr.put(caller, 24, 0)).map(|()| 0);
        }
        let place = self.tcx_place(caller, attr.u32(0), attr.u32(4))?;
        require(attr.u64(8) == 0)?;
        let (all, room) = (self.hooks.tcx(place), attr.u32(24) as usize);
        attr.put(caller, 24, all.len() as u32)?;
        if attr.given >= 64 {
            attr.put(caller, 56, self.hooks.revision(place) as u32)?;
            attr.put(caller, 60, 0)?;
        }
        if room == 0 || attr.u64(16) == 0 {
            return Ok(0);
        }
        let columns: [(usize, Column); 4] = [
            (16, |it| it.program.id),
            (32, |_| 0),
            (40, |it| it.link_id().unwrap_or(0)),
            (48, |_| 0),
        ];
        for (field, word) in columns.into_iter().filter(|&(field, _)| attr.u64(field) != 0) {
            let words = all.iter().take(room).map(|&at| word(&self.hooks.all[at]));
            caller.write(attr.u64(field), &Vec::from_iter(words.flat_map(u32::to_ne_bytes)))?;
        }
        require_or(room >= all.len(), Errno::ENOSPC).map(|()| 0)
    }

    fn find_tcx(&self, place: Place, program: &Program) -> Option<usize> {
        self.hooks.tcx(place).into_iter().find(|&at| self.hooks.all[at].program.id == program.id)
    }

    fn check_position(
        &self,
        place: Place,
        Position { flags, revision, .. }: Position,
    ) -> Result<(), Errno> {
        require(flags & !(REPLACE | BEFORE | AFTER | BY_ID | BY_LINK) == 0)?;
        require_or(revision == 0 || revision == self.hooks.revision(place), ESTALE)
    }

    /// Which of a hook's programs a position is relative to, if any.
    fn relative(
        &self,
        caller: &mut dyn Caller,
        all: &[usize],
        Position { flags, relative, .. }: Position,
    ) -> Result<Option<usize>, Errno> {
        let id = match (flags & BY_ID != 0, flags & BY_LINK != 0) {
            (false, false) if relative == 0 => return Ok(None),
            (true, _) => relative,
            (_, true) => self.descriptors.link(caller, relative)?.id,
            _ => self.descriptors.program(caller, relative)?.id,
        };
        require(flags & (BEFORE | AFTER) != 0)?;
        let id_of =
            |it: &Attachment| if flags & BY_LINK == 0 { Some(it.program.id) } else { it.link_id() };
        all.iter()
            .position(|&at| id_of(&self.hooks.all[at]) == Some(id))
            .map(Some)
            .ok_or(Errno::ENOENT)
    }

    fn add_tcx(
        &mut self,
        caller: &mut dyn Caller,
        place: Place,
        (program, link): (Arc<Program>, Option<&Arc<Link>>),
        position: Position,
    ) -> Result<(), Errno> {
        self.check_position(place, position)?;
        require_or(self.find_tcx(place, &program).is_none(), Errno::EEXIST)?;
        let (all, sides) = (self.hooks.tcx(place), position.flags & (BEFORE | AFTER));
        let relative = self.relative(caller, &all, position)?;
        require_or(
            all.len() < MOST_TCX_PROGRAMS && (sides != BEFORE | AFTER || all.is_empty()),
            Errno::ERANGE,
        )?;
        let index = match relative {
            Some(at) => all[at] + usize::from(sides == AFTER),
            None if sides == BEFORE => 0,
            None => self.hooks.all.len(),
        };
        let link = link.map(|link| (Arc::downgrade(link), link.id));
        self.insert(index, Attachment { place, program, link, form: Form::Tcx })
    }
}
