//! A lookup in a map that is chosen as the program runs, such as an inner map. Its shape is known,
//! and the rest comes from its record in the [`Directory`].

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value, condcodes::IntCC};

use super::Exits;
use super::table::Table;
use crate::analysis::Shape;
use crate::jit::translator::Translator;
use crate::machine::directory::{Directory, Part, Sort};
use crate::machine::pointer;

const INDEX_SIZE: u32 = 4;

impl Translator<'_> {
    /// Continues with the value's address. `directory` is the address of the first record.
    pub(super) fn find_in_listed(
        &mut self,
        directory: usize,
        (handle, shape): (Value, Shape),
        key: &[Value],
        exits: Exits,
    ) -> Value {
        let index = self.b.ins().iadd_imm_s(handle, pointer::map_handle(0).wrapping_neg() as i64);
        let is_listed =
            self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, i64::from(Directory::MAPS));
        self.go_on_if(is_listed, exits.unsure);
        let record = self.element(directory, index, Directory::RECORD_SIZE);
        let class = self.shared_word((record, 8 * Part::Class as i32));
        let is = |this: &mut Self, sort: Sort| {
            this.b.ins().icmp_imm_s(IntCC::Equal, class, sort.class(shape) as i64)
        };
        let found = self.b.create_block();
        let addr = self.b.append_block_param(found, I64);

        if shape.key_size == INDEX_SIZE {
            let (is_array, not_array) = (is(self, Sort::Array), self.b.create_block());
            self.go_on_if(is_array, not_array);
            let len = self.part(record, Part::Len);
            let exists = self.b.ins().icmp(IntCC::UnsignedLessThan, key[0], len);
            self.go_on_if(exists, exits.miss);
            let addr = self.listed_address(record, key[0]);
            self.b.ins().jump(found, &[addr.into()]);
            self.enter(not_array);
        }

        let is_table = is(self, Sort::Table);
        self.go_on_if(is_table, exits.unsure);
        let table = Table::Listed(record);
        let hash = self.hash(table, key);
        let address = |this: &mut Self, link| this.listed_address(record, link);
        let (link, in_table) = self.find(table, key, hash, exits, address);
        if self.route.is_none() {
            let (marks, has_marks) = (self.part(record, Part::Marks), self.b.create_block());
            self.b.ins().brif(marks, has_marks, &[], found, &[in_table.into()]);
            self.enter(has_marks);
            let mark = self.b.ins().iadd(marks, link);
            self.mark_used(mark);
        }
        self.b.ins().jump(found, &[in_table.into()]);
        self.enter(found);
        addr
    }

    pub(super) fn part(&mut self, record: Value, part: Part) -> Value {
        self.read((record, 8 * part as i32), 8)
    }

    /// `start + index * stride`, both from a record.
    pub(super) fn listed_element(
        &mut self,
        record: Value,
        [start, stride]: [Part; 2],
        index: Value,
    ) -> Value {
        let [start, stride] = [start, stride].map(|part| self.part(record, part));
        let offset = self.b.ins().imul(index, stride);
        self.b.ins().iadd(start, offset)
    }

    fn listed_address(&mut self, record: Value, index: Value) -> Value {
        let mut addr = self.listed_element(record, [Part::Values, Part::Stride], index);
        if self.analysis.environment.workers > 1 {
            let stride = self.part(record, Part::WorkerStride);
            let copy = self.b.ins().imul(self.worker, stride);
            addr = self.b.ins().iadd(addr, copy);
        }
        self.truncate(addr, 32)
    }
}
