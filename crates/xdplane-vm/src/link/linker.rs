//! Lays functions end to end, and resolves their relocations.

use std::collections::BTreeMap;
use std::ops::Range;

use super::x86::{self, Router};
use super::{Executable, perf_map};
use crate::codegen::{MachineCode, Relocation};
use crate::error::LoadError;
use crate::ir::Symbol;
use crate::runtime::Resources;

/// Where each slot's program starts, by array and index.
type Targets = BTreeMap<(u32, u32), usize>;

#[derive(Clone)]
pub(super) struct Linker<'a> {
    resources: &'a Resources,
    pub router: Router,
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
    /// Where each program lies, for profilers.
    names: Vec<(Range<usize>, &'a str)>,
    /// The words that are to hold an address within the code, each with its offset.
    pointers: Vec<(usize, usize)>,
    /// Where the table of each array is, and what the router has made for it.
    tables: BTreeMap<u32, usize>,
    routes: BTreeMap<u32, Option<usize>>,
}

impl<'a> Linker<'a> {
    pub fn new(resources: &'a Resources, router: Router) -> Self {
        let (bytes, relocations, names, pointers, tables, routes) = Default::default();
        Self { resources, router, bytes, relocations, names, pointers, tables, routes }
    }

    /// Returns where it starts.
    pub fn place(&mut self, code: &'a MachineCode) -> usize {
        let start = self.align();
        self.bytes.extend(&code.bytes);
        self.names.push((start..self.bytes.len(), &code.name));
        let moved = |it: &Relocation| Relocation { offset: start + it.offset, ..*it };
        self.relocations.extend(code.relocations.iter().map(moved));
        start
    }

    /// Whether the engine's own router would make a tree for some array.
    pub fn has_tree(&self, targets: &Targets) -> bool {
        self.relocations.iter().any(|relocation| match relocation.symbol {
            Symbol::Choice(array) => {
                (2..=x86::TREE_LIMIT).contains(&filled(array, targets).count())
            }
            _ => false,
        })
    }

    pub fn finish(mut self, targets: &Targets, most_bytes: usize) -> Result<Executable, LoadError> {
        let programs_end = self.bytes.len();
        std::mem::take(&mut self.relocations).into_iter().for_each(|it| self.resolve(it, targets));
        if self.bytes.len() > most_bytes {
            return Err(LoadError::Limit(format!(
                "the programs that tail calls join would have {} bytes of machine code, and the \
                 limit is {most_bytes}; take some out of their arrays",
                self.bytes.len()
            )));
        }
        let code = Executable::new(&self.bytes, &self.pointers)?;
        self.names.push((programs_end..self.bytes.len(), "(dispatcher)"));
        perf_map::add(code.address(), self.names);
        Ok(code)
    }

    fn resolve(&mut self, Relocation { offset, symbol, is_branch }: Relocation, targets: &Targets) {
        match symbol {
            // An empty slot's address stays zero, which keeps control from its branch.
            Symbol::Slot(array, index) => match targets.get(&(array, index)) {
                Some(&target) if is_branch => self.aim(offset, target),
                Some(&target) => self.pointers.push((offset, target)),
                None => {}
            },
            Symbol::Table(array) => {
                let table = self.table(array, targets);
                self.pointers.push((offset, table));
            }
            Symbol::Choice(array) => match self.route(array, targets) {
                Some(target) => self.aim(offset, target),
                None => x86::make_indirect(&mut self.bytes, offset),
            },
        }
    }

    fn table(&mut self, array: u32, targets: &Targets) -> usize {
        if let Some(&start) = self.tables.get(&array) {
            return start;
        }
        let len = self.resources.map(array).map_or(0, |map| map.definition().max_entries);
        let start = self.align();
        self.bytes.resize(start + 8 * len as usize, 0);
        let entry = |(index, target)| (start + 8 * index as usize, target);
        self.pointers.extend(filled(array, targets).map(entry));
        self.tables.insert(array, start);
        start
    }

    fn route(&mut self, array: u32, targets: &Targets) -> Option<usize> {
        if let Some(&route) = self.routes.get(&array) {
            return route;
        }
        self.align();
        let route = (self.router)(&mut self.bytes, &filled(array, targets).collect::<Vec<_>>());
        self.routes.insert(array, route);
        route
    }

    /// Makes the call or jump whose operand is at `operand` go to `target`.
    fn aim(&mut self, operand: usize, target: usize) {
        if cfg!(target_arch = "x86_64") {
            return x86::aim(&mut self.bytes, operand, target);
        }
        // On aarch64 the low 26 bits of `b` and `bl` count instructions. They start as zero.
        let distance = (target.wrapping_sub(operand) >> 2) as u32 & 0x03ff_ffff;
        let instruction = self.bytes[operand..].iter_mut().zip(distance.to_le_bytes());
        instruction.for_each(|(byte, bits)| *byte |= bits);
    }

    fn align(&mut self) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(Executable::ALIGNMENT), 0);
        self.bytes.len()
    }
}

/// An array's filled slots in order, each with where its program starts.
fn filled(array: u32, targets: &Targets) -> impl Iterator<Item = (u32, usize)> {
    targets.range((array, 0)..=(array, u32::MAX)).map(|(&(_, index), &start)| (index, start))
}
