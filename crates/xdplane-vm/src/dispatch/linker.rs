//! Lays functions end to end, and fills their holes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::x86::{self, Route, Strategy};
use crate::jit::{Executable, Function, Hole, Symbol};
use crate::{Environment, LoadError};

/// Where each slot's program starts, by array and index.
type Targets = BTreeMap<(u32, u32), usize>;

#[derive(Clone)]
pub(super) struct Linker<'a> {
    environment: &'a Environment,
    strategy: Strategy,
    bytes: Vec<u8>,
    holes: Vec<Hole>,
    /// Where each program lies, for profilers.
    names: Vec<(Range<usize>, &'a str)>,
    /// The words that are to hold an address within the code, each with its offset.
    pointers: Vec<(usize, usize)>,
    /// By array.
    tables: BTreeMap<u32, usize>,
    routes: BTreeMap<u32, Route>,
}

impl<'a> Linker<'a> {
    pub fn new(environment: &'a Environment, strategy: Strategy) -> Self {
        let (bytes, holes, names, pointers, tables, routes) = Default::default();
        Self { environment, strategy, bytes, holes, names, pointers, tables, routes }
    }

    /// Returns where it starts.
    pub fn place(&mut self, program: u32, function: &Function) -> usize {
        let start = self.align();
        self.bytes.extend(&function.bytes);
        let name = self.environment.program(program).map_or("", |body| body.name());
        self.names.push((start..self.bytes.len(), name));
        let moved = |hole: &Hole| Hole { offset: start + hole.offset, ..*hole };
        self.holes.extend(function.holes.iter().map(moved));
        start
    }

    /// A copy that makes indirect calls, if this one would make a tree.
    pub fn without_trees(&self, targets: &Targets) -> Option<Self> {
        let gets_tree = |hole: &Hole| match hole.symbol {
            Symbol::Choice(array) => {
                (2..=x86::TREE_LIMIT).contains(&filled(array, targets).count())
            }
            _ => false,
        };
        let has_tree = self.strategy == Strategy::Engine && self.holes.iter().any(gets_tree);
        has_tree.then(|| Self { strategy: Strategy::Indirect, ..self.clone() })
    }

    pub fn finish(mut self, targets: &Targets, most_bytes: usize) -> Result<Executable, LoadError> {
        let programs_end = self.bytes.len();
        std::mem::take(&mut self.holes).into_iter().for_each(|hole| self.fill(hole, targets));
        if self.bytes.len() > most_bytes {
            return Err(LoadError::Limit(format!(
                "the programs that tail calls join would have {} bytes of machine code, and the \
                 limit is {most_bytes}; take some out of their arrays",
                self.bytes.len()
            )));
        }
        let code = Executable::new(&self.bytes, &self.pointers)?;
        self.names.push((programs_end..self.bytes.len(), "(dispatcher)"));
        crate::perf_map::add(code.address(), self.names);
        Ok(code)
    }

    fn fill(&mut self, Hole { offset, symbol, is_branch }: Hole, targets: &Targets) {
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
                Route::To(target) => self.aim(offset, target),
                Route::ByAddress => x86::make_indirect(&mut self.bytes, offset),
            },
        }
    }

    fn table(&mut self, array: u32, targets: &Targets) -> usize {
        if let Some(&start) = self.tables.get(&array) {
            return start;
        }
        let len = self.environment.map(array).map_or(0, |map| map.definition().max_entries);
        let start = self.align();
        self.bytes.resize(start + 8 * len as usize, 0);
        let entry = |(index, target)| (start + 8 * index as usize, target);
        self.pointers.extend(filled(array, targets).map(entry));
        self.tables.insert(array, start);
        start
    }

    fn route(&mut self, array: u32, targets: &Targets) -> Route {
        if let Some(&route) = self.routes.get(&array) {
            return route;
        }
        self.align();
        let route =
            self.strategy.emit(&mut self.bytes, &filled(array, targets).collect::<Vec<_>>());
        self.routes.insert(array, route);
        route
    }

    /// Makes the call or jump whose operand is at `hole` go to `target`.
    fn aim(&mut self, hole: usize, target: usize) {
        if cfg!(target_arch = "x86_64") {
            return x86::aim(&mut self.bytes, hole, target);
        }
        // On aarch64 the low 26 bits of `b` and `bl` count instructions. They start as zero.
        let distance = (target.wrapping_sub(hole) >> 2) as u32 & 0x03ff_ffff;
        let instruction = self.bytes[hole..].iter_mut().zip(distance.to_le_bytes());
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
