//! rbpf's JIT, which checks nothing, with our maps behind plain helpers.

#![allow(unsafe_code)]

mod adapt;
mod helpers;

use anyhow::{Context, Result};
use rbpf::EbpfVmRaw;

use self::helpers::Handle;
use super::{Runtime, Setup};
use crate::report;

pub const IS_AVAILABLE: bool = cfg!(target_arch = "x86_64");

pub fn explain() {
    report::note(match IS_AVAILABLE {
        true => {
            "rbpf runs the same bytecode with 64-bit context fields and, as it has no atomics,\n  \
             a plain load, add and store for each atomic add. It checks no access."
        }
        false => "rbpf is left out: its JIT is for x86-64 only.",
    });
}

/// `data` and `data_end`, as host addresses.
type PacketContext = [[u8; 8]; 2];

struct Rbpf {
    vm: EbpfVmRaw<'static>,
    /// Made ahead of time, as our own frames are.
    packets: Vec<(PacketContext, u32)>,
    /// The code holds their addresses.
    _handles: Vec<Handle>,
    setup: Setup,
}

pub fn load(setup: Setup) -> Result<Box<dyn Runtime>> {
    let host = |addr: u32| setup.arena.base() as u64 + u64::from(addr);
    let handles: Vec<_> = setup.maps.iter().map(|map| Handle::new(map, host(0))).collect();
    let code = adapt::for_rbpf(&setup.program.insns, &handles)?;

    // The VM borrows its code for as long as it lives.
    let mut vm = EbpfVmRaw::new(Some(code.leak()))?;
    vm.register_helper(helpers::LOOKUP, helpers::lookup)?;
    vm.register_helper(helpers::UPDATE, helpers::update)?;
    vm.jit_compile().context("rbpf cannot compile the program")?;

    let contexts = setup.frames.iter().map(|frame| [frame.data, frame.end].map(host));
    let packets = contexts.map(|context| (context.map(u64::to_ne_bytes), 0)).collect();
    Ok(Box::new(Rbpf { vm, packets, _handles: handles, setup }))
}

impl Runtime for Rbpf {
    fn lap(&mut self) {
        for (context, verdict) in &mut self.packets {
            // SAFETY: the program is a built-in that Linux's verifier accepts, so it stays within
            // the packet, its stack and its map values. `self` keeps all those alive.
            let result = unsafe { self.vm.execute_program_jit(context.as_flattened_mut()) };
            *verdict = result.map_or(0, |code| code as u32);
        }
    }

    fn verdicts(&self) -> Vec<u32> {
        self.packets.iter().map(|&(_, verdict)| verdict).collect()
    }

    fn setup(&self) -> &Setup {
        &self.setup
    }
}
