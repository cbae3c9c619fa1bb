//! Takes a packet through what is attached to an interface.

use std::sync::Arc;

use xdplane_abi::verdict::{tc, xdp};
use xdplane_abi::{Errno, Hook};
use xdplane_maps::Target;
use xdplane_vm::skb::Owner;
use xdplane_vm::{Cpu, Frame};

use super::{Attachment, Form};
use crate::kernel::{Kernel, Packet};

const ALL_PROTOCOLS: u16 = 3;

impl Kernel {
    /// Returns the packet's XDP verdict. One that `is_outgoing` meets only tc egress, as does one of
    /// unknown direction if nothing else is attached.
    pub fn receive(
        &mut self,
        packet: &mut Packet,
        is_outgoing: Option<bool>,
    ) -> Result<u32, Errno> {
        let own = || self.hooks.all.iter().filter(|it| it.place.0 == packet.rx.interface);
        let egress = is_outgoing.unwrap_or_else(|| own().all(|it| it.place.1.is_egress()));
        let mut steps = Vec::from_iter(own().filter(|it| it.place.1.is_egress() == egress));
        steps.sort_by_key(|it| (it.place.1, it.form != Form::Tcx));
        let step = |Attachment { place, program, form, .. }: &Attachment| {
            let only = if let Form::Filter(filter) = form {
                filter.protocol.swap_bytes()
            } else {
                ALL_PROTOCOLS
            };
            (place.1, Arc::clone(program), only)
        };
        let mut earlier = (Vec::new(), Vec::new());
        packet.rx.room = Frame::room_for(packet.frame.size());
        for (hook, program, only) in Vec::from_iter(steps.into_iter().map(step)) {
            let protocol = (self.engine.arena.load(packet.frame.data + 12, 2) as u16).swap_bytes();
            if only != ALL_PROTOCOLS && only != protocol {
                continue;
            }
            let linear = if program.takes_fragments() { Frame::LINEAR } else { u32::MAX };
            packet.frame = Frame { target: Target::default(), ..packet.frame.split_at(linear) };
            let prepare = |worker: &mut Cpu| {
                let skb = &mut worker.skb;
                (skb.owner, skb.egress, skb.given) = (Owner::Flow, Some(egress), Vec::new());
                (skb.earlier, skb.earlier_fields) = std::mem::take(&mut earlier);
            };
            let is_traced = self.traces(self.report.packet.unwrap_or(0), &program.code.name);
            let worker = self.run(&program, packet, is_traced, prepare)?;
            let goes_on = match (hook, worker.skb.verdicts.first()) {
                (Hook::Xdp, _) => packet.frame.verdict == xdp::PASS,
                (_, result) => result.is_some_and(|it| it.code == tc::UNSPEC),
            };
            if hook.is_tc() {
                earlier = (worker.skb.verdicts.clone(), worker.skb.fields.clone());
            }
            if packet.frame.verdict == xdp::REDIRECT && packet.frame.target.program().is_some() {
                self.report.fail(
                    "unknown result: a replay does not run the program of a devmap or cpumap entry"
                        .into(),
                );
            }
            if !goes_on {
                return Ok(if packet.frame.verdict > xdp::REDIRECT {
                    xdp::ABORTED
                } else {
                    packet.frame.verdict
                });
            }
        }
        Ok(xdp::PASS)
    }
}
