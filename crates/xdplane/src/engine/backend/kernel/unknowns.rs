//! The packets for which a test run may not give a live host's result.
//!
//! Nothing shows what a program touches in the kernel, so this goes by what it can touch.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use xdplane_arena::Arena;
use xdplane_object::{Object, ProgramKind};
use xdplane_vm::{Backend, Environment, Fault, FaultKind, Frame, Options, Unknown};

use crate::engine::backend::vm::Loader;

#[derive(Debug)]
pub(super) struct Unknowns {
    pub object: Object,
    program: usize,
    /// Worked out for the first cut packet.
    reach: OnceLock<u32>,
}

impl Unknowns {
    pub fn new(object: &Object, program: usize) -> Self {
        Self { object: object.clone(), program, reach: OnceLock::new() }
    }

    /// The entries for the frame with this index, which has `len` bytes and lacks the last `missing`.
    pub fn of(&self, frame: usize, len: u32, missing: u32) -> impl Iterator<Item = Fault> {
        let kind = self.object.programs[self.program].kind;
        let is_split = len > Frame::LINEAR && matches!(kind, ProgramKind::Xdp { frags: false, .. });
        let is_cut = missing > 0 && len - missing < *self.reach.get_or_init(|| self.analyse());
        let causes = [(is_cut, Unknown::UnsavedBytes), (is_split, Unknown::TestRunFragments)];
        let entry = move |what| Fault { frame, program: 0, pc: 0, kind: FaultKind::unknown(what) };
        causes.into_iter().filter(|(holds, _)| *holds).map(move |(_, what)| entry(what))
    }

    fn analyse(&self) -> u32 {
        let Ok(arena) = Arena::new() else { return u32::MAX };
        let options = Options { backend: Backend::Interpreter, ..Options::default() };
        Loader::new(&self.object, Environment::new(arena, 1), options, &BTreeMap::new())
            .program(&self.object, self.program)
            .map_or(u32::MAX, |program| program.reach())
    }
}
