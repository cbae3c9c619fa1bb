//! The search of a map that is chosen as the program runs, such as an inner map. Its shape is known,
//! and the rest comes from its record in the [`Directory`].

use super::hash::{self, HashTable};
use super::{Exits, KEY, element};
use crate::ir::{Block, Builder, CallSite, Input, Order, Space, Value};
use crate::isa::Cond;
use crate::pointer;
use crate::runtime::directory::{Directory, Part, Structure};
use crate::runtime::{Resources, Shape};

const INDEX_SIZE: u32 = 4;

/// The host address of a map's record.
#[derive(Clone, Copy)]
pub(in crate::ir::passes) struct DirectoryRecord(Value);

/// Continues with the value's arena address.
pub(super) fn search(
    site: CallSite<'_>,
    resources: &Resources,
    (directory, shape): (usize, Shape),
    exits: Exits,
) -> Value {
    let (b, key) = (site.b, site.load_words(KEY, 0, shape.key_size));
    let (record, class) = DirectoryRecord::of(b, directory, site.args[0], exits.unsure);
    let is = |structure: Structure| b.compare(Cond::Eq, class, structure.class(shape));
    let address = |slot| {
        let mut addr = record.element(b, [Part::Values, Part::Stride], slot);
        if resources.workers > 1 {
            addr = b.add(addr, b.mul(b.input(Input::Worker), record.part(b, Part::WorkerStride)));
        }
        b.truncate(addr, 32)
    };
    let found = b.block();

    if shape.key_size == INDEX_SIZE {
        let not_array = b.block();
        b.guard(is(Structure::Array), not_array);
        b.guard(b.compare(Cond::Lt, key[0], record.part(b, Part::Len)), exits.miss);
        b.jump(found.with(&[address(key[0])]));
        b.enter(not_array);
    }

    b.guard(is(Structure::HashTable), exits.unsure);
    let link = HashTable::Listed(record).search(b, resources, &key, exits.miss);
    let (addr, marks) = (address(link), record.part(b, Part::Marks));
    b.guard(marks, found.with(&[addr]));
    let mark = b.add(marks, b.shr(link, record.part(b, Part::LinkShift)));
    hash::mark_used(b, resources.workers, mark);
    b.jump(found.with(&[addr]));
    b.enter(found);
    b.parameter(found)
}

impl DirectoryRecord {
    /// The record and the class of the map with this handle, unless it is beyond the directory.
    pub(in crate::ir::passes) fn of(
        b: &Builder,
        directory: usize,
        handle: Value,
        beyond: Block,
    ) -> (Self, Value) {
        let index = b.sub(handle, pointer::map_handle(0));
        b.guard(b.compare(Cond::Lt, index, Directory::MAPS), beyond);
        let directory = b.host_address("directory".into(), directory);
        let record = element(b, directory, index, Directory::RECORD_SIZE);
        (Self(record), b.load_shared(Order::Atomic, (record, 8 * Part::Class as i32)))
    }

    pub(in crate::ir::passes) fn part(self, b: &Builder, part: Part) -> Value {
        b.load(Space::Host, (self.0, 8 * part as i32), 8)
    }

    /// `start + index * stride`
    pub(super) fn element(self, b: &Builder, [start, stride]: [Part; 2], index: Value) -> Value {
        b.add(self.part(b, start), b.mul(index, self.part(b, stride)))
    }
}
