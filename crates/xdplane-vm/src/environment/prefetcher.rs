//! A second compilation of a program, which runs ahead over a batch to learn the keys that the
//! program will look up in large maps. The maps then fetch for all of them at once.
//!
//! The passes `note_keys` and `drop_effects` make the code.

use std::cmp::Reverse;

use xdplane_abi::program_type::Buffer;
use xdplane_maps::Footprint;

use super::compiler::Compiler;
use super::{Environment, LoadedProgram, Prefetch};
use crate::error::LoadError;
use crate::ir::Form;
use crate::ir::passes::Purpose;
use crate::ir::passes::note_keys::{KeyBuffer, MOST_MAPS};
use crate::link::Executable;
use crate::runtime::{CpuState, Frame};

/// The most instructions of IR that are worth compiling, and running twice.
const LONGEST: usize = 4000;

pub(crate) type KeyBuffers = [KeyBuffer; MOST_MAPS];

#[derive(Debug)]
pub(crate) struct Prefetcher {
    code: Executable,
    maps: Vec<u32>,
    /// Whether it serves small maps too.
    serves_all: bool,
}

impl Prefetcher {
    /// `None` where it could do no good, or would take long to compile.
    pub(super) fn new(
        compiler @ Compiler { analysis, info, options }: Compiler<'_>,
    ) -> Result<Option<Self>, LoadError> {
        let serves_all = options.prefetch == Prefetch::Always;
        let searched =
            info.searched_maps.iter().filter_map(|&it| Some((it, analysis.resources.map(it)?)));
        let mut maps: Vec<_> =
            searched.filter(|(_, map)| serves_all || map.footprint() != Footprint::Small).collect();
        maps.sort_by_key(|(_, map)| Reverse(map.definition().max_entries));
        let maps: Vec<_> = maps.into_iter().map(|(index, _)| index).take(MOST_MAPS).collect();
        if maps.is_empty()
            || options.prefetch == Prefetch::Never
            || analysis.code.program_type().buffer != Buffer::Xdp
        {
            return Ok(None);
        }
        let function = compiler.optimised(Form::Batch, Purpose::Prefetch(&maps));
        if !(1..=LONGEST).contains(&function.insts().count()) {
            return Ok(None);
        }
        let code = Executable::of(&compiler.lower(function, " (prefetch)")?)?;
        Ok(Some(Self { code, maps, serves_all }))
    }

    fn wants(&self, environment: &Environment, map: u32) -> bool {
        self.serves_all
            || environment.map(map).is_some_and(|map| map.footprint() == Footprint::Large)
    }

    /// Whether any of its maps is large by now.
    pub(crate) fn has_work(&self, environment: &Environment) -> bool {
        self.maps.iter().any(|&map| self.wants(environment, map))
    }

    /// Has the maps fetch what `program`, whose prefetcher this is, will want for these frames.
    pub(crate) fn run(
        &self,
        program: &LoadedProgram,
        environment: &Environment,
        cpu: &mut CpuState,
        frames: &mut [Frame],
        buffers: &mut KeyBuffers,
    ) {
        for (buffer, &map) in buffers.iter_mut().zip(&self.maps) {
            (buffer.is_wanted, buffer.len) = (self.wants(environment, map).into(), 0);
        }
        let mut session = program.session(environment, cpu, frames);
        session.keys = buffers.as_mut_ptr();
        self.code.run(0, session, frames);
        for (buffer, &map) in buffers.iter().zip(&self.maps) {
            if let Some(map) = environment.map(map).filter(|_| buffer.len > 0) {
                map.prefetch(&buffer.bytes[..buffer.len as usize], cpu.index());
            }
        }
    }
}
