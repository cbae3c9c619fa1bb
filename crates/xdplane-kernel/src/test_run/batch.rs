//! Runs packets one at a time, and collects what the program did with each.

use xdplane_abi::program_type::Buffer;
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_object::XdpAttach;

use super::place::Visit;
use super::{SkbContext, shortest_skb};
use crate::events::Events;
use crate::{Errno, Error, Event, Loaded, Redirect, Result, SkbCall, sys};

/// More than the pages of any packet: a first one and at most 45 fragments.
pub(super) const OUTPUT_PAGES: usize = 48;
const ETHERNET_HEADER_BYTES: usize = 14;

/// A series of test runs. The thread stays on [`Loaded::cpu`] while this lives, so that per-CPU
/// maps keep one state, and then gets its affinity back.
#[derive(Debug)]
pub struct Batch<'a> {
    loaded: &'a mut Loaded,
    _visit: Visit,
}

/// What a program did with one packet.
#[derive(Debug)]
pub struct Run<'a> {
    /// What it returned.
    pub code: u32,
    /// The packet as it left it.
    pub data: &'a [u8],
    /// What an XDP program put in front of it. Before Linux 5.14 that is part of `data`.
    pub metadata: &'a [u8],
    /// `skb->mark` afterwards.
    pub mark: u32,
    /// `skb->priority` afterwards.
    pub priority: u32,
    /// Those, and the other fields of the socket buffer that a later program can be given.
    pub skb: SkbContext,
    /// An XDP program's last call of a redirect helper, where there is a shared clock to record that.
    pub redirect: Option<Redirect>,
    /// What a tc program asked for, likewise.
    pub calls: Vec<SkbCall>,
    events: &'a Events,
}

impl Loaded {
    /// Sets the time of a run at which a shared clock that counts from boot reads zero.
    pub fn set_boot_time(&mut self, nanoseconds: u64) {
        self.clock.iter_mut().for_each(|clock| clock.boot_time = nanoseconds);
    }

    /// Under a shared clock no timer fires. None should have before this time of a run.
    pub fn first_expiry(&self) -> u64 {
        self.clock.as_ref().map_or(u64::MAX, |clock| clock.first_expiry())
    }

    /// Sets that time, for the timers that other programs have left in reused maps.
    pub fn set_first_expiry(&mut self, nanoseconds: u64) {
        self.clock.iter_mut().for_each(|clock| clock.set_first_expiry(nanoseconds));
    }

    /// Moves the calling thread to the program's CPU for some test runs.
    pub fn batch(&mut self) -> Result<Batch<'_>> {
        self.check_test_run()?;
        // Under a shared clock, a program that picks its perf event by CPU number picks 0.
        let cpu = self.cpu.number;
        let perf_keys = if self.clock.is_some() { &[cpu, 0][..] } else { &[cpu] };
        self.events.listen(&self.maps, cpu, perf_keys)?;
        if self.output.is_empty() {
            self.output = vec![0; OUTPUT_PAGES * sys::page_size()];
        }
        Ok(Batch { _visit: self.place().enter()?, loaded: self })
    }

    /// Fails with [`Error::NoTestRun`] for a type of program that the kernel does not test-run.
    pub fn check_test_run(&self) -> Result<()> {
        let program = &self.programs[&self.entry];
        let map_type = match program.attach {
            XdpAttach::Device => return Ok(()),
            XdpAttach::Devmap => "devmap",
            XdpAttach::Cpumap => "cpumap",
        };
        Err(Error::NoTestRun { program: program.name.clone(), map_type })
    }
}

impl Batch<'_> {
    /// Under a shared clock, sets what the driver reports for later runs: the hash and its type, and
    /// the VLAN tag's EtherType and control information.
    pub fn set_metadata(&mut self, hash: Option<[u32; 2]>, vlan_tag: Option<[u16; 2]>) {
        let vlan_tag = vlan_tag.map(|[protocol, tag]| [protocol.to_be(), tag].map(u64::from));
        let answers = [hash.map(|words| words.map(u64::from)), vlan_tag];
        self.loaded.clock.iter_mut().for_each(|clock| clock.set_metadata(answers));
    }

    /// Runs the program on a packet, from ifindex 1 and queue 0. `time` is what a
    /// [`SharedClock`](crate::SharedClock) shows, in nanoseconds; without one it is unused.
    ///
    /// With 4 KiB pages a packet has 14 to 73,152 bytes, and those after 3,520 are in fragments.
    pub fn run(&mut self, packet: &[u8], time: u64) -> Result<Run<'_>> {
        self.run_program(self.loaded.entry, packet, time, SkbContext::default())
    }

    /// As [`run`](Self::run), for any program that has been loaded. If it sees a socket buffer, that
    /// starts with the fields of `skb`.
    pub fn run_program(
        &mut self,
        index: usize,
        packet: &[u8],
        time: u64,
        skb: SkbContext,
    ) -> Result<Run<'_>> {
        let Loaded { programs, clock, events, output, .. } = &mut *self.loaded;
        if let Some(clock) = clock {
            clock.set(time);
        }
        let (program, skb, mut context) = (&programs[&index], skb.words(), [0; _]);
        // An `xdp_md` of offsets: `data`, `data_end`, and zeros.
        let xdp = [0, packet.len() as u32, 0, 0, 0, 0];
        let is_xdp = program.program_type.buffer == Buffer::Xdp;
        let given = if is_xdp { &xdp[..] } else { &skb[..] };
        let mut outcome = sys::test_run(&program.fd, packet, output, given, &mut context);
        if outcome == Err(Errno::EINVAL) && is_xdp {
            // Before Linux 5.14 an XDP program takes no context, so it has not run.
            outcome = sys::test_run(&program.fd, packet, output, &[], &mut []);
        }
        events.drain();
        let calls = clock.as_mut().and_then(|clock| clock.calls.as_mut()).map(|log| log.take());
        let (code, len) = outcome.map_err(|errno| not_run(&program.name, packet, errno))?;
        let field = |offset: u32| context[offset as usize / 4];
        let (metadata, data) =
            output[..len].split_at(if is_xdp { field(xdp_md::DATA) as usize } else { 0 });
        let redirect = clock.as_ref().and_then(|clock| clock.redirect());
        let (skb, calls) =
            (SkbContext::from_words(&context), calls.transpose()?.unwrap_or_default());
        let SkbContext { mark, priority, .. } = skb;
        Ok(Run { code, data, metadata, mark, priority, skb, redirect, calls, events })
    }

    /// The program and its maps, for a look between runs.
    pub fn loaded(&self) -> &Loaded {
        self.loaded
    }
}

pub(super) fn not_run(program: &str, packet: &[u8], errno: Errno) -> Error {
    let len = packet.len();
    match errno {
        Errno::EINVAL if len < ETHERNET_HEADER_BYTES => Error::PacketSize { len, errno },
        Errno::EINVAL if len < shortest_skb(packet) => Error::Unsupported(format!(
            "the kernel does not test-run `{program}` on a frame of {len} bytes, which ends inside \
             its IP header; use the jit backend"
        )),
        // A kernel without multi-buffer XDP gives EINVAL for what does not fit most of a page.
        Errno::EINVAL | Errno::ENOMEM if len > sys::page_size() / 2 => {
            Error::PacketSize { len, errno }
        }
        _ => Error::system(format!("test-run `{program}`"), errno),
    }
}

impl<'a> Run<'a> {
    /// What the run wrote to ring buffers and perf event arrays: map by map, and within a map in
    /// order. The kernel keeps no order between maps.
    pub fn events(&self) -> impl Iterator<Item = Event<'a>> + use<'a> {
        self.events.iter()
    }
}
