//! Makes the kernel's time, random numbers and CPU number the same as the engine's.
//!
//! Each call of such a helper is replaced by instructions that read a hidden map. They use only
//! registers that a call may change and no stack, so neither the frame nor the call depth grows.

mod metadata;
mod redirect;
mod sequences;
mod skb_calls;
mod timers;

use std::collections::BTreeSet;

use xdplane_abi::asm::assemble;
use xdplane_abi::helper::Effect;
use xdplane_abi::map_type::flags::MMAPABLE;
use xdplane_abi::{Helper, MapType};
use xdplane_object::{Insn, LinkedProgram, MapSpec, jiffies};

pub use redirect::{Redirect, Through};
use skb_calls::CallLog;
pub use skb_calls::SkbCall;

use crate::host::cpus::Cpu;
use crate::rewrite::metadata::Function;
use crate::rewrite::splice;
use crate::sys::{self, Mapping};
use crate::{Map, Result};

/// The words of the hidden map's one value, by byte offset.
const TIME: usize = 0;
const JIFFIES: usize = 8;
const RANDOM_STATE: usize = 16;
const REDIRECT_MAP: usize = 24;
const REDIRECT_KEY: usize = 32;
const REDIRECT_FLAGS: usize = 40;
const TAI_TIME: usize = 48;
const FIRST_EXPIRY: usize = 56;
/// Three words each.
const RX_HASH: usize = 64;
const RX_VLAN_TAG: usize = 88;
const VALUE_BYTES: u32 = 112;

/// Asks for programs to see what they would in the engine.
///
/// | Helper | Result |
/// |---|---|
/// | `bpf_ktime_get_ns`, `_boot_ns`, `_coarse_ns`, `_tai_ns` | The time given to [`Batch::run`](crate::Batch::run) |
/// | `bpf_jiffies64` | That time, at the object's `CONFIG_HZ` |
/// | `bpf_get_smp_processor_id`, `bpf_get_numa_node_id` | 0 |
/// | `bpf_get_prandom_u32` | The high half of SplitMix64, carried from packet to packet |
/// | In a filter: the cgroup ids, cookies, class id and user | Those of one socket in the root cgroup |
/// | `bpf_xdp_metadata_rx_*` | That time, or what [`Batch::set_metadata`](crate::Batch::set_metadata) was given |
/// | `bpf_timer_start` | The same, but the timer never fires: see [`Loaded::first_expiry`](crate::Loaded::first_expiry) |
/// | `bpf_clone_redirect` | The clone is only [logged](SkbCall), and is not sent |
/// | `bpf_get_local_storage` | A value that lasts from run to run |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SharedClock {
    /// The first state of the random numbers.
    pub seed: u64,
}

#[derive(Debug)]
pub struct Clock {
    map: Map,
    value: Mapping,
    hz: u32,
    /// When the clocks that count from boot read zero.
    pub boot_time: u64,
    /// Present if there are tc programs.
    pub calls: Option<CallLog>,
}

impl Clock {
    pub fn new(
        SharedClock { seed }: SharedClock,
        hz: u32,
        has_tc: bool,
        cpu: Cpu,
    ) -> Result<Clock> {
        let spec = MapSpec {
            name: "xdplane_clock".into(),
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: VALUE_BYTES,
            max_entries: 1,
            // This saves a system call for each packet.
            flags: MMAPABLE,
            ..MapSpec::default()
        };
        let map = Map::create(&spec, None, cpu)?;
        let value = Mapping::new(map.raw().fd(), 0, sys::page_size(), true);
        let mut value = value.map_err(|errno| map.failed("share the memory of", errno))?;
        value.store(RANDOM_STATE, seed);
        value.store(FIRST_EXPIRY, u64::MAX);
        let calls = has_tc.then(|| CallLog::new(cpu)).transpose()?;
        Ok(Clock { map, value, hz, boot_time: 0, calls })
    }

    /// Starts a run.
    pub fn set(&mut self, nanoseconds: u64) {
        self.value.store(REDIRECT_MAP, i64::from(redirect::NO_CALL) as u64);
        let uptime = nanoseconds.saturating_sub(self.boot_time);
        self.value.store(TAI_TIME, nanoseconds);
        self.value.store(TIME, uptime);
        self.value.store(JIFFIES, jiffies(uptime, self.hz));
    }

    /// Sets the numbers that the functions for the hash and the VLAN tag store.
    pub fn set_metadata(&mut self, answers: [Option<[u64; 2]>; 2]) {
        for (start, numbers) in [RX_HASH, RX_VLAN_TAG].into_iter().zip(answers) {
            let words = (start..).step_by(8).zip(metadata::words(numbers));
            words.for_each(|(offset, word)| self.value.store(offset, word));
        }
    }

    /// Replaces the `calls` that a program made before it was bound.
    pub fn answer_metadata(
        &self,
        program: &mut LinkedProgram,
        calls: &[Option<Function>],
    ) -> Result<()> {
        let map = self.map.raw().fd().number();
        splice::replace(program, |at, _| {
            calls[at].map(|it| assemble(|asm| metadata::answer(asm, it, map)))
        })
    }

    pub fn first_expiry(&self) -> u64 {
        self.value.load(FIRST_EXPIRY)
    }

    pub fn set_first_expiry(&mut self, nanoseconds: u64) {
        self.value.store(FIRST_EXPIRY, nanoseconds);
    }

    /// Where the latest run last asked for its packet to go.
    pub fn redirect(&self) -> Option<Redirect> {
        let words = [REDIRECT_MAP, REDIRECT_KEY, REDIRECT_FLAGS];
        Redirect::from_words(words.map(|offset| self.value.load(offset)))
    }

    /// Rewrites a program whose maps are already descriptors, and names the helpers that it had.
    /// `targets` has the index and the descriptor of each map that it can redirect through.
    pub fn rewrite(
        &self,
        program: &mut LinkedProgram,
        targets: &[(usize, u32)],
    ) -> Result<BTreeSet<&'static str>> {
        let (map, mut names) = (self.map.raw().fd().number(), BTreeSet::new());
        let program_type = program.kind.program_type();
        let calls = self.calls.as_ref().filter(|_| program.kind.is_tc());
        splice::replace(program, |_, insn: Insn| {
            let helper = Helper::called_by(insn).filter(|helper| program_type.may_call(helper))?;
            if let Some(logged) = calls.and_then(|calls| calls.replacement(helper)) {
                return Some(logged);
            }
            if helper.effect == Some(Effect::Redirect) {
                return Some(assemble(|asm| redirect::record_call(asm, helper, map, targets)));
            }
            if helper.effect == Some(Effect::StartTimer) {
                return Some(assemble(|asm| timers::hold_back(asm, helper, map)));
            }
            sequences::replacement(helper, map).inspect(|_| _ = names.insert(helper.name))
        })?;
        Ok(names)
    }
}
