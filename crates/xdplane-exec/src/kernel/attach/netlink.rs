//! Attaching through netlink: which requests the engine answers, and those that concern XDP.

use xdplane_abi::Errno;
use xdplane_abi::program_type::XDP;

use super::message::{self, Message, REQUEST, attribute, find, word};
use super::{Form, REPLACE};
use crate::caller::Caller;
use crate::kernel::Kernel;
use crate::kernel::attr::{require, require_or};

const NEW_LINK: u16 = 16;
const GET_LINK: u16 = 18;
const SET_LINK: u16 = 19;
/// The size of `struct ifinfomsg`.
const LINK_BYTES: usize = 16;
const IFLA_IFNAME: u16 = 3;
const IFLA_XDP: u16 = 43;
const XDP_FD: u16 = 1;
const XDP_ATTACHED: u16 = 2;
const XDP_FLAGS: u16 = 3;
const XDP_PROG_ID: u16 = 4;
const XDP_DRV_PROG_ID: u16 = 5;
const XDP_SKB_PROG_ID: u16 = 6;
const XDP_EXPECTED_FD: u16 = 8;

impl Kernel {
    /// The messages that answer a request. `None` leaves it to Linux.
    pub fn netlink(&mut self, caller: &mut dyn Caller, request: Message<'_>) -> Option<Vec<u8>> {
        (request.flags() & REQUEST != 0).then_some(())?;
        self.free_unused();
        if !matches!(request.kind(), NEW_LINK | SET_LINK) {
            return self.traffic_control(caller, request);
        }
        let (link, attributes) = request.body(LINK_BYTES)?;
        let xdp = find(attributes, IFLA_XDP)?;
        let changes_more = word(link, 12) != 0
            || message::attributes(attributes)
                .any(|(kind, _)| !matches!(kind, IFLA_XDP | IFLA_IFNAME));
        let result = match word(link, 4) {
            interface if interface == 0 || changes_more => {
                let what = "netlink requests that attach by name, or change the interface too";
                Err(self.report.lacks(what, Errno::EOPNOTSUPP))
            }
            interface => self.change_xdp(caller, interface, xdp),
        };
        Some(request.acknowledgement(result))
    }

    fn change_xdp(
        &mut self,
        caller: &mut dyn Caller,
        interface: u32,
        xdp: &[u8],
    ) -> Result<(), Errno> {
        require_or(caller.has_interface(interface), Errno::ENODEV)?;
        let number = |kind| find(xdp, kind).map(|payload| word(payload, 0));
        let (Some(new), flags) = (number(XDP_FD), number(XDP_FLAGS).unwrap_or(0)) else {
            return Ok(());
        };
        let expected = number(XDP_EXPECTED_FD).filter(|_| flags & REPLACE != 0);
        require(flags & REPLACE == 0 || expected.is_some())?;
        let mut program = |descriptor: Option<u32>| {
            let descriptor = descriptor.filter(|&it| it as i32 >= 0);
            descriptor.map(|it| self.program_of_type(caller, it, XDP.number)).transpose()
        };
        let (new, expected) = (program(Some(new))?, program(expected)?);
        self.set_xdp(interface, (new, None), flags, expected.map_or(0, |it| it.id))
    }

    /// Whether Linux's answer to a request lacks something that is attached in the engine.
    pub fn amends_answer_to(&self, request: Message<'_>) -> bool {
        request.kind() == GET_LINK && self.hooks.all.iter().any(|it| !it.place.1.is_tc())
    }

    /// A message from Linux, with the engine's XDP program if it describes an interface that has one.
    pub fn amend(&self, message: Message<'_>) -> Vec<u8> {
        let body = message.body(LINK_BYTES).filter(|_| message.kind() == NEW_LINK);
        let attached = body.and_then(|(link, _)| self.hooks.xdp(word(link, 4)));
        let mut bytes = Vec::new();
        let (Some((link, attributes)), Some(attached)) = (body, attached) else {
            message::append(&mut bytes, message.bytes());
            return bytes;
        };
        let is_generic = attached.form == Form::Xdp { is_generic: true };
        let (mode, by_mode) = if is_generic { (2, XDP_SKB_PROG_ID) } else { (1, XDP_DRV_PROG_ID) };
        let id = attached.program.id.to_ne_bytes();
        let xdp = [
            attribute(by_mode, &id),
            attribute(XDP_ATTACHED, &[mode]),
            attribute(XDP_PROG_ID, &id),
        ];
        bytes.extend(link);
        bytes.extend(message::without(attributes, IFLA_XDP));
        bytes.extend(attribute(IFLA_XDP, &xdp.concat()));
        message.like(NEW_LINK, message.flags(), &bytes)
    }
}
