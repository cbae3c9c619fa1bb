//! A loaded program, ready for any worker.

mod arrivals;
mod cpu;
mod run;
mod timers;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use xdplane_abi::helper::{Effect, PacketEffect, Source};
use xdplane_abi::program_type::Buffer;
use xdplane_abi::{Helper, ProgramType};
use xdplane_object::{Line, LinkedProgram, ProgramKind};

pub use cpu::Cpu;
pub use timers::Firing;

use crate::analysis::unwritten::UnwrittenUse;
use crate::environment::{Environment, Listing, LoadedProgram, Options};
use crate::error::LoadError;
use crate::isa::Op;
use crate::runtime::timers::Callback;
use crate::runtime::unwritten::Sink;
use crate::runtime::{Fault, FaultKind};

/// A program that has been decoded, analysed and, for the JIT, compiled.
#[derive(Debug)]
pub struct Program {
    loaded: Arc<LoadedProgram>,
    environment: Arc<Environment>,
}

impl Program {
    /// Loads a program into an environment, which keeps it. Frozen maps must have their final
    /// contents.
    pub fn load(
        source: LinkedProgram,
        environment: Arc<Environment>,
        options: Options,
    ) -> Result<Self, LoadError> {
        let loaded = LoadedProgram::load(source, &environment, options, true)?;
        Ok(Self { loaded, environment }.ask_for_arrivals())
    }

    /// As [`load`](Self::load), for a program that only tail calls will lead to. It is compiled
    /// when it goes into an array.
    pub fn load_target(
        source: LinkedProgram,
        environment: Arc<Environment>,
        options: Options,
    ) -> Result<Self, LoadError> {
        let loaded = LoadedProgram::load(source, &environment, options, false)?;
        Ok(Self { loaded, environment }.ask_for_arrivals())
    }

    /// Lets a program from [`load_target`](Self::load_target) [`run`](Self::run) at full speed.
    pub fn prepare(&self) -> Result<(), LoadError> {
        self.loaded.prepare(&self.environment)
    }

    /// What a program array holds to lead here.
    pub fn id(&self) -> u32 {
        self.loaded.id
    }

    /// Another program of the same environment, by its [`id`](Self::id).
    pub fn sibling(&self, id: u32) -> Option<Self> {
        let loaded = Arc::clone(self.environment.program(id)?);
        Some(Self { loaded, environment: Arc::clone(&self.environment) })
    }

    /// The ids of the programs that run the callbacks of its timers. They have the same code.
    pub fn callbacks(&self) -> impl Iterator<Item = u32> {
        self.own_callbacks().map(|callback| callback.program)
    }

    fn own_callbacks(&self) -> impl Iterator<Item = &Callback> {
        let timers = &self.environment.timers;
        let family = timers.family_of(self.id());
        timers.callbacks().filter(move |callback| Some(callback.family) == family)
    }

    fn with_callbacks(&self) -> impl Iterator<Item = &Arc<LoadedProgram>> {
        let callbacks = self.callbacks().filter_map(|id| self.environment.program(id));
        std::iter::once(&self.loaded).chain(callbacks)
    }

    /// The name of its function.
    pub fn name(&self) -> &str {
        &self.loaded.code.source.name
    }

    /// Whether its section declares that it copes with a packet in several buffers.
    pub fn takes_fragments(&self) -> bool {
        matches!(self.loaded.code.source.kind, ProgramKind::Xdp { frags: true, .. })
    }

    /// Where its maps are.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether the program may change a packet. If not, a packet can be run again as it lies.
    /// For any tc program, a VLAN tag is taken out for a while.
    pub fn writes_packets(&self) -> bool {
        self.packet_effect() >= PacketEffect::Writes || self.program_type().buffer == Buffer::Skb
    }

    /// Whether the program may move a packet's ends, and so needs frames with room around them.
    #[inline]
    pub fn resizes_packets(&self) -> bool {
        self.packet_effect() == PacketEffect::Resizes
    }

    /// With the targets of tail calls, so putting a program into an array can raise it.
    #[inline]
    fn packet_effect(&self) -> PacketEffect {
        match self.loaded.info.makes_tail_calls {
            true => self.loaded.info.packet.max(self.environment.dispatcher.packet_effect()),
            false => self.loaded.info.packet,
        }
    }

    /// Whether it may run another program, of which nothing else said here need hold.
    pub fn makes_tail_calls(&self) -> bool {
        self.loaded.info.makes_tail_calls
    }

    /// The offset past the last byte of a packet that it can access, tail calls included.
    #[inline]
    pub fn reach(&self) -> u32 {
        self.loaded.info.reach
    }

    /// Whether it may read a frame's `time`.
    pub fn reads_clock(&self) -> bool {
        let mut sources = self.helpers().filter_map(|helper| helper.reads);
        sources.any(|it| matches!(it, Source::Clock(_) | Source::Connections | Source::RxMetadata))
    }

    /// Whether it may set a frame's `target`.
    pub fn redirects(&self) -> bool {
        self.helpers().any(|helper| helper.effect == Some(Effect::Redirect))
    }

    /// Its type.
    pub fn program_type(&self) -> &'static ProgramType {
        self.loaded.code.program_type()
    }

    /// The helpers that the program or its callbacks can reach, not counting its tail calls.
    pub fn helpers(&self) -> impl Iterator<Item = &'static Helper> {
        let is_called = |name| self.with_callbacks().any(|it| it.info.helpers.contains(name));
        Helper::callable().filter(move |helper| is_called(helper.name))
    }

    /// Where stack that it has not written may matter without causing a fault.
    pub fn unwritten_leaks(&self) -> Vec<UnwrittenUse> {
        self.find_unwritten(if self.environment.is_live { |_| true } else { |sink| !sink.faults() })
    }

    /// Where such stack is a mistake, if some path really leaves it unwritten. That leaves out a
    /// branch whose sides may do the same, since clang makes those out of correct code.
    pub fn unwritten_mistakes(&self) -> Vec<UnwrittenUse> {
        self.find_unwritten(|sink| sink != Sink::Test)
    }

    /// What an instruction of the linked program has become, as a [`Fault`] counts instructions.
    pub fn pcs_of(&self, insn: usize) -> impl Iterator<Item = usize> {
        let origins = self.loaded.code.origins.iter().enumerate();
        origins.filter_map(move |(pc, &origin)| (origin == insn).then_some(pc))
    }

    /// The indices of the maps that the program can name.
    pub fn maps(&self) -> impl Iterator<Item = u32> {
        BTreeSet::from_iter(self.with_callbacks().flat_map(|it| &it.info.maps).copied()).into_iter()
    }

    /// What the JIT makes of it, as text.
    pub fn listing(&self, listing: Listing) -> Result<String, LoadError> {
        self.loaded.list(&self.environment, listing)
    }

    /// A callback is loaded for each map that it may serve, and is at fault only if it suits none.
    fn find_unwritten(&self, wanted: fn(Sink) -> bool) -> Vec<UnwrittenUse> {
        let find = |it: &LoadedProgram| it.analyse(&self.environment).unwritten_uses(wanted);
        let mut by_function = BTreeMap::<_, Vec<_>>::new();
        for callback in self.own_callbacks() {
            let uses = self.environment.program(callback.program).map(|loaded| find(loaded));
            by_function.entry(callback.function).or_default().extend(uses);
        }
        let fewest =
            by_function.into_values().filter_map(|all| all.into_iter().min_by_key(Vec::len));
        find(&self.loaded).into_iter().chain(fewest.flatten()).collect()
    }

    /// A fault in words: `file.c:LINE: what went wrong; what to do`.
    pub fn describe(&self, fault: &Fault) -> String {
        let code = &self.loaded_of(fault).code;
        let mut place = code.place(fault.pc);
        if code.entry != 0 {
            place += ": in a timer's callback";
        }
        match code.ops.get(fault.pc) {
            Some(Op::Helper(helper)) => format!("{place}: {}: {}", helper.name, fault.kind),
            _ => format!("{place}: {}", fault.kind),
        }
    }

    /// The source line of a fault, where the object has line information.
    pub fn line(&self, fault: &Fault) -> Option<&Line> {
        self.loaded_of(fault).code.line(fault.pc)
    }

    /// The function that a fault cut short. None was, where the program ended holding something.
    pub fn interrupted(&self, fault: &Fault) -> Option<&xdplane_object::Function> {
        let ended = [FaultKind::LOCK_KEPT, FaultKind::RECORD_KEPT, FaultKind::CONNECTION_KEPT]
            .contains(&fault.kind);
        self.loaded_of(fault).code.source_function(fault.pc).filter(|_| !ended)
    }

    fn loaded_of(&self, fault: &Fault) -> &LoadedProgram {
        self.environment.program(fault.program).unwrap_or(&self.loaded)
    }
}
