//! The JITs that check no access, with our maps behind helpers.

#![allow(unsafe_code)]

mod adapt;
mod dataflow;
mod dpdk;
mod helpers;
mod llvm;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use rbpf::EbpfVmRaw;
use xdplane::unstable::bench::{Layout, PacketLoop, PacketSet};
use xdplane::{Backend, Engine};
use xdplane_abi::helper::name_of;
use xdplane_object::Insn;
use xdplane_vm::Frame;

use self::helpers::Handle;
use super::peer::LoadedPeer;
use super::workloads::Workload;

/// `data` and `data_end` as host addresses, and what else the harness keeps for a packet.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Context {
    data: u64,
    end: u64,
    headroom: u32,
    verdict: u32,
}

/// A compiled program.
type Program = unsafe extern "C" fn(*mut Context) -> u64;

pub fn rbpf(workload: &Workload) -> Result<Box<dyn LoadedPeer>> {
    ensure!(cfg!(target_arch = "x86_64"), "its JIT is for x86-64 only");
    load(workload, |mut insns, _| {
        adapt::replace_atomic_adds(&mut insns)?;
        // The VM borrows its code for as long as it lives.
        let code = insns.iter().flat_map(|insn| insn.to_bytes()).collect::<Vec<_>>().leak();
        let mut vm = EbpfVmRaw::new(Some(code))?;
        for number in called(&insns) {
            vm.register_helper(number as u32, helpers::helper(number).for_rbpf)?;
        }
        vm.jit_compile().context("it cannot compile the program")?;
        Ok(move |context: &mut Context| {
            let bytes = std::ptr::from_mut(context).cast::<[u8; size_of::<Context>()]>();
            // SAFETY: a context has no padding. Linux's verifier accepts the program, so it stays
            // within the packet, its stack and its map values, which `Unchecked` keeps alive.
            unsafe { vm.execute_program_jit(&mut *bytes) }.unwrap_or(0) as u32
        })
    })
}

pub fn dpdk(workload: &Workload, is_fitted: bool) -> Result<Box<dyn LoadedPeer>> {
    let lookup = match (is_fitted, workload.builtin) {
        (false, _) => helpers::helper(helpers::LOOKUP),
        (true, Some("count")) => helpers::FITTED_TO_COUNT,
        (true, Some("flows")) => helpers::FITTED_TO_FLOWS,
        (true, _) => bail!("only the keys of `count` and `flows` have a fitted helper"),
    };
    load(workload, |insns, _| {
        let program = dpdk::compile(insns, lookup)?;
        // SAFETY: as for rbpf.
        Ok(move |context: &mut Context| unsafe { program(context) } as u32)
    })
}

pub fn llvm(workload: &Workload) -> Result<Box<dyn LoadedPeer>> {
    load(workload, |insns, maps| {
        let program = llvm::compile(workload.name, &llvm::translate(&insns, maps)?)?;
        // SAFETY: as for rbpf.
        Ok(move |context: &mut Context| unsafe { program(context) } as u32)
    })
}

/// The workload's program as LLVM's IR. Its maps are gone, so it is only good for compiling.
pub fn llvm_module(workload: &Workload) -> Result<String> {
    let Adapted { insns, handles, .. } = Adapted::new(workload)?;
    llvm::translate(&insns, &handles)
}

pub fn llvm_compile_time(module: &str) -> Result<Duration> {
    Ok(llvm::compile_to_object(module)?.1)
}

/// A program whose code has the host addresses of its maps.
struct Adapted {
    insns: Vec<Insn>,
    handles: Vec<Handle>,
    base: u64,
    engine: Engine,
}

impl Adapted {
    fn new(workload: &Workload) -> Result<Self> {
        let engine = workload.engine(Backend::Interpreter)?;
        let (linked, arena, maps) =
            xdplane::unstable::bench::parts(&engine).context("a map is missing")?;
        let base = arena.base() as u64;
        let handles: Vec<_> = maps.iter().map(|map| Handle::new(map, base)).collect();
        let insns = adapt::for_host(&linked.insns, &handles)?;
        // `block` names other helpers, but its settings keep it from calling them.
        let missing = called(&insns).into_iter().find(|&number| !helpers::exists(number));
        if let Some(number) = missing.filter(|_| workload.builtin != Some("block")) {
            bail!("it has no {}", name_of(number as u32).unwrap_or_default());
        }
        Ok(Self { insns, handles, base, engine })
    }
}

/// The numbers of the helpers that the code names.
fn called(insns: &[Insn]) -> BTreeSet<i32> {
    insns.iter().filter(|insn| insn.code == Insn::CALL).map(|insn| insn.imm).collect()
}

struct Unchecked<Code> {
    packet_set: PacketSet,
    runner: Runner<Code>,
    /// The code holds their addresses.
    _handles: Vec<Handle>,
    /// It runs nothing, and only holds the maps.
    engine: Engine,
}

struct Runner<Code> {
    program: Code,
    base: u64,
    /// Prepared ahead of time, as xdplane's descriptors are. There are none for copied packets.
    contexts: Option<Vec<Context>>,
}

fn load<Code: FnMut(&mut Context) -> u32 + 'static>(
    workload: &Workload,
    compile: impl FnOnce(Vec<Insn>, &[Handle]) -> Result<Code>,
) -> Result<Box<dyn LoadedPeer>> {
    let Adapted { insns, handles, base, engine } = Adapted::new(workload)?;
    let program = compile(insns, &handles)?;
    workload.fill(&engine)?;
    let packet_set = PacketSet::new(&engine, &workload.packets, workload.layout)?;
    let contexts = (packet_set.layout() != Layout::Copied)
        .then(|| packet_set.frames().iter().map(|frame| Context::of(frame, base)).collect());
    let runner = Runner { program, base, contexts };
    Ok(Box::new(Unchecked { packet_set, runner, _handles: handles, engine }))
}

impl Context {
    fn of(frame: &Frame, base: u64) -> Self {
        let [data, end] = [frame.data, frame.end].map(|addr| base + u64::from(addr));
        Self { data, end, headroom: frame.data - frame.head, verdict: 0 }
    }
}

impl<Code: FnMut(&mut Context) -> u32> Runner<Code> {
    #[inline]
    fn batch(&mut self, first: usize, frames: &mut [Frame]) {
        if let Some(contexts) = &mut self.contexts {
            for context in &mut contexts[first..][..frames.len()] {
                context.verdict = (self.program)(context);
            }
            return;
        }
        for frame in frames {
            let mut context = Context::of(frame, self.base);
            frame.verdict = (self.program)(&mut context);
            frame.data = (context.data - self.base) as u32;
        }
    }
}

impl<Code: FnMut(&mut Context) -> u32> PacketLoop for Unchecked<Code> {
    fn run(&mut self, packets: Range<usize>) -> xdplane::Result<Duration> {
        Ok(self.packet_set.run(packets, |first, frames| self.runner.batch(first, frames)))
    }

    fn run_harness(&mut self, packets: Range<usize>) -> xdplane::Result<Option<Duration>> {
        Ok(self.packet_set.run_harness(packets))
    }

    fn results(&mut self, packets: Range<usize>) -> xdplane::Result<Vec<(u32, Vec<u8>)>> {
        Ok(self.packet_set.results(packets, |first, frames| {
            self.runner.batch(first, frames);
            let contexts = self.runner.contexts.iter().flat_map(|all| &all[first..]);
            contexts.zip(frames).for_each(|(context, frame)| frame.verdict = context.verdict);
        }))
    }
}

impl<Code: FnMut(&mut Context) -> u32> LoadedPeer for Unchecked<Code> {
    fn values(&self, map: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        super::peer::values(&self.engine, map, keys)
    }
}
