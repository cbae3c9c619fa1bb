//! Takes an analysed program through the IR to machine code.

use super::Options;
use crate::analysis::{Analysis, ProgramInfo};
use crate::codegen::{self, MachineCode};
use crate::error::LoadError;
use crate::ir::frontend::{self, Settings};
use crate::ir::passes::{self, Context, Purpose};
use crate::ir::{Form, Function};

/// A stage of compilation that can be shown as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// The IR after all its passes.
    Ir,
    /// The machine code, as assembly.
    Assembly,
}

/// A key that takes a long loop to find is not worth finding twice.
const PREFETCH_FUEL: u32 = 64;

#[derive(Clone, Copy)]
pub(super) struct Compiler<'a> {
    pub analysis: &'a Analysis<'a>,
    pub info: &'a ProgramInfo,
    pub options: Options,
}

impl Compiler<'_> {
    pub(super) fn compile(
        self,
        form: Form,
        purpose: Purpose<'_>,
    ) -> Result<MachineCode, LoadError> {
        self.lower(self.optimised(form, purpose), "")
    }

    pub(super) fn optimised(self, form: Form, purpose: Purpose<'_>) -> Function {
        let Self { analysis, info, options } = self;
        let is_prefetch = matches!(purpose, Purpose::Prefetch(_));
        let settings = Settings {
            form,
            fuel: if is_prefetch { options.fuel.min(PREFETCH_FUEL) } else { options.fuel },
            cleans_up: purpose == Purpose::Run && info.needs_cleanup && !info.makes_tail_calls,
            counts_packets: form == Form::Batch && !is_prefetch && info.counts_packets,
            // Prefetching changes nothing, wherever its pointers lead.
            tracks_origins: !is_prefetch,
        };
        let mut function = frontend::translate(analysis, settings);
        passes::optimise(&mut function, Context { resources: analysis.resources, purpose });
        function
    }

    /// Profilers show the program's name, followed by `suffix`.
    pub(super) fn lower(self, function: Function, suffix: &str) -> Result<MachineCode, LoadError> {
        let name = format!("{}{suffix}", self.analysis.code.source.name);
        codegen::compile(function, name, self.analysis.resources)
    }

    /// The batch loop, as text.
    pub(super) fn list(self, listing: Listing) -> Result<String, LoadError> {
        let function = self.optimised(Form::Batch, Purpose::Run);
        match listing {
            Listing::Ir => Ok(function.text(|site| self.analysis.code.place(site.pc as usize))),
            Listing::Assembly => codegen::assembly(function, self.analysis.resources),
        }
    }
}
