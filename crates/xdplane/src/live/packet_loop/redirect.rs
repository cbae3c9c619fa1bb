//! `XDP_REDIRECT` to an interface, a whole devmap, another worker or a socket.

use std::sync::Arc;

use xdplane_io::port::{self, Descriptor};
use xdplane_maps::{Destination, Target};

use super::LiveWorker;
use super::cross_worker::{Message, Origin};
use super::program::{ProgramSlot, RunContext};
use crate::Loss;

impl LiveWorker {
    #[inline]
    pub(super) fn redirect(
        &mut self,
        cx: RunContext<'_>,
        target: Target,
        descriptors: &mut [Descriptor],
    ) {
        match (target.destination(), cx.slot) {
            (Destination::Socket(queue), ProgramSlot::Ingress(at)) if queue == cx.queue => {
                self.deliver(at, descriptors);
            }
            (Destination::Interface(index), _) => {
                self.send_to_interface(cx, index, target.program(), descriptors)
            }
            (Destination::Cpu(worker), _) => {
                self.redirect_to_cpu(cx, worker as usize, target.program(), descriptors)
            }
            (Destination::Broadcast(map), _) => self.broadcast(cx, map, None, descriptors),
            (Destination::BroadcastToOthers(map), _) => {
                self.broadcast(cx, map, Some(self.ifaces[cx.iface].index), descriptors);
            }
            // As in Linux, a socket gets only what came in on its own queue.
            _ => {
                self.discard(cx.iface, Loss::NoTarget, descriptors);
            }
        }
    }

    fn send_to_interface(
        &mut self,
        cx: RunContext<'_>,
        index: u32,
        program: Option<u32>,
        descriptors: &mut [Descriptor],
    ) {
        let Some(to) = self.ifaces.iter().position(|iface| iface.index == index) else {
            self.common.want_output(index);
            return self.discard(cx.iface, Loss::NoTarget, descriptors);
        };
        self.finish_checksums(cx.iface, descriptors);
        let runner = self.ifaces[cx.iface].runner.as_ref();
        match program.map(|id| runner.and_then(|runner| runner.vm.sibling(id))) {
            None => self.send_out(to, descriptors),
            Some(Some(program)) => {
                let cx = RunContext { slot: ProgramSlot::Egress(&program, to), ..cx };
                self.execute(cx, descriptors, port::measure(descriptors).0);
            }
            Some(None) => self.discard(cx.iface, Loss::NoTarget, descriptors),
        }
    }

    fn redirect_to_cpu(
        &mut self,
        cx: RunContext<'_>,
        worker: usize,
        program: Option<u32>,
        descriptors: &[Descriptor],
    ) {
        let runner = self.ifaces[cx.iface].runner.as_ref();
        let Some(runner) = runner.filter(|_| worker < self.common.inboxes.len()) else {
            return self.discard(cx.iface, Loss::NoTarget, descriptors);
        };
        let message = program.map_or(Message::Pass, |program| {
            let (vm, takes_fragments) = (Arc::clone(&runner.vm), runner.takes_fragments);
            Message::Run(Origin { vm, takes_fragments, queue: cx.queue, program })
        });
        self.send_to_worker(worker, cx.iface, &message, descriptors);
    }

    /// Each interface but the last gets copies, since its program may change them.
    fn broadcast(
        &mut self,
        cx: RunContext<'_>,
        map: u32,
        except: Option<u32>,
        descriptors: &mut [Descriptor],
    ) {
        let runner = self.ifaces[cx.iface].runner.as_ref();
        let map = runner.and_then(|runner| runner.vm.environment().map(map));
        let targets = map.into_iter().flat_map(|map| map.all_targets());
        let exits: Vec<_> = targets
            .filter_map(|target| match target.destination() {
                Destination::Interface(index) if Some(index) != except => {
                    Some((index, target.program()))
                }
                _ => None,
            })
            .collect();
        let Some((&(last, last_program), others)) = exits.split_last() else {
            return self.discard(cx.iface, Loss::NoTarget, descriptors);
        };
        for &(index, program) in others {
            let mut copies = self.borrow_descriptors();
            for packet in port::packets(descriptors) {
                self.scratch.clear();
                self.pool.gather(packet, &mut self.scratch);
                if !self.pool.copy_in(&self.scratch, &mut copies) {
                    self.ifaces[cx.iface].lose(Loss::NoFrame, 1);
                }
            }
            self.send_to_interface(cx, index, program, &mut copies);
            self.put_back(copies);
        }
        self.send_to_interface(cx, last, last_program, descriptors);
    }
}
