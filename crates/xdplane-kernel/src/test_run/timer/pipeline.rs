//! Times tc programs, and any XDP program before them, with a test run for each program and packet.
//!
//! Linux reads the clock just around the program, so the system call and the making of the socket
//! buffer are not counted. The same runs of an empty program are the harness.

use std::ops::Range;
use std::time::Duration;

use xdplane_abi::helper;
use xdplane_abi::program_type::Buffer;
use xdplane_abi::verdict::{tc, xdp};
use xdplane_object::LinkedProgram;

use super::{calls, reload_targets};
use crate::events::Events;
use crate::host::privilege;
use crate::load::program::Program;
use crate::rewrite::metadata;
use crate::sys::{self, Fd, ProgramRequest};
use crate::test_run::SkbContext;
use crate::test_run::batch::{OUTPUT_PAGES, not_run};
use crate::test_run::place::Place;
use crate::{Error, Event, Loaded, Result};

/// The programs of a pipeline, in the kernel.
#[derive(Debug)]
pub struct PipelineTimer {
    /// For ingress and for egress, each program with an empty one of its type.
    steps: [Vec<(Program, Fd)>; 2],
    packets: Vec<Packet>,
    place: Place,
    events: Events,
    /// The latest packet as the programs left it, and room for the next result.
    buffers: [Vec<u8>; 2],
}

#[derive(Debug)]
struct Packet {
    bytes: Vec<u8>,
    is_egress: bool,
    /// How many programs it met the last time.
    steps: usize,
}

impl PipelineTimer {
    /// Loads the `programs` for ingress and for egress again, as [`Timer::new`](super::Timer::new)
    /// does. Each packet comes with whether it is outgoing.
    pub fn new<'a>(
        loaded: &Loaded,
        programs: [Vec<usize>; 2],
        packets: impl Iterator<Item = (&'a [u8], bool)>,
    ) -> Result<Self> {
        let reload = |index: usize| {
            let mut code = loaded.source.code(index, None)?;
            check_sends_nothing(&code.linked)?;
            metadata::stand_in(&mut code.linked)?;
            let (insns, load_type) = (&privilege::returning(0), Some(code.load_type()));
            let empty = sys::load_program(
                &ProgramRequest { insns, load_type, ..Default::default() },
                &mut [],
            );
            let empty = empty.map_err(|errno| Error::system("load an empty program", errno))?;
            Ok((Program::load(code, &loaded.maps, loaded.btf.as_ref(), None, None)?, empty))
        };
        let [ingress, egress] =
            programs.map(|it| it.into_iter().map(reload).collect::<Result<_>>());
        let steps = [ingress?, egress?];
        reload_targets(loaded)?;
        let mut events = Events::default();
        events.listen(&loaded.maps, loaded.cpu.number, &[loaded.cpu.number])?;
        let packets =
            packets.map(|(bytes, is_egress)| Packet { bytes: bytes.into(), is_egress, steps: 1 });
        let buffers = [(); 2].map(|()| vec![0; OUTPUT_PAGES * sys::page_size()]);
        Ok(Self { steps, packets: packets.collect(), place: loaded.place(), events, buffers })
    }

    /// Runs the programs on these packets, and returns the time that they took.
    pub fn run(&mut self, packets: Range<usize>) -> Result<Duration> {
        let _visit = self.place.enter()?;
        packets.map(|index| Ok(self.run_packet(index)?.2)).sum()
    }

    /// Runs an empty program wherever the last [`run`](Self::run) ran a real one.
    pub fn run_harness(&mut self, packets: Range<usize>) -> Result<Duration> {
        let (_visit, mut total) = (self.place.enter()?, 0);
        for Packet { bytes, is_egress, steps } in &self.packets[packets] {
            for (program, empty) in self.steps[usize::from(*is_egress)].iter().take(*steps) {
                let ran = sys::timed_test_run(empty, 1, bytes, &mut self.buffers[1], &[], &mut []);
                total += u64::from(ran.map_err(|errno| not_run(&program.name, bytes, errno))?.1);
            }
        }
        Ok(Duration::from_nanos(total))
    }

    /// Runs one packet. Gives the XDP verdict with the same effect, the bytes and the events.
    pub fn result(
        &mut self,
        packet: usize,
    ) -> Result<(u32, &[u8], impl Iterator<Item = Event<'_>>)> {
        let _visit = self.place.enter()?;
        let (verdict, len, _) = self.run_packet(packet)?;
        Ok((verdict, &self.buffers[0][..len], self.events.iter()))
    }

    /// Returns the verdict, the packet's length afterwards, and the time.
    fn run_packet(&mut self, index: usize) -> Result<(u32, usize, Duration)> {
        let (packet, [input, output]) = (&mut self.packets[index], &mut self.buffers);
        let (mut verdict, mut len, mut nanos) = (xdp::PASS, packet.bytes.len(), 0);
        input.resize(input.len().max(len), 0);
        input[..len].copy_from_slice(&packet.bytes);
        let mut skb = SkbContext::default().words();
        packet.steps = 0;
        for (program, _) in &self.steps[usize::from(packet.is_egress)] {
            let is_xdp = program.program_type.buffer == Buffer::Xdp;
            let (given, words) =
                (SkbContext::from_words(&skb).words(), if is_xdp { 0 } else { skb.len() });
            let ran = sys::timed_test_run(
                &program.fd,
                1,
                &input[..len],
                output,
                &given[..words],
                &mut skb[..words],
            );
            let ((code, new_len), time) =
                ran.map_err(|errno| not_run(&program.name, &input[..len], errno))?;
            std::mem::swap(input, output);
            (len, nanos, packet.steps) = (new_len, nanos + u64::from(time), packet.steps + 1);
            verdict = if is_xdp { code } else { tc::action(code as i32) };
            if code != if is_xdp { xdp::PASS } else { tc::UNSPEC as u32 } {
                break;
            }
        }
        self.events.drain();
        Ok((verdict, len, Duration::from_nanos(nanos)))
    }
}

pub(super) fn check_sends_nothing(program: &LinkedProgram) -> Result<()> {
    match calls(program, |called| called == &helper::CLONE_REDIRECT) {
        true => Err(Error::Unsupported(format!(
            "`{}` calls bpf_clone_redirect, which in a test run would send each clone out of one of \
             this host's interfaces",
            program.name
        ))),
        false => Ok(()),
    }
}
