//! What an interface can do with XDP, from the generic netlink family `netdev`.

use super::Link;
use super::netlink::{Request, Socket, bytes_at};

/// A command and a version, in a `struct genlmsghdr`.
const GET_FAMILY: [u8; 4] = [libc::CTRL_CMD_GETFAMILY as u8, 1, 0, 0];
const GET_DEVICE: [u8; 4] = [1, 1, 0, 0];
const INDEX: u16 = 1;
const XDP_FEATURES: u16 = 3;
const BASIC: u64 = 1;
const SENDS_XDP_FRAMES: u64 = 1 << 2;
const ZERO_COPY: u64 = 1 << 3;

impl Link {
    /// Whether its driver has native XDP. Linux before 6.3 does not say.
    pub fn has_native_xdp(&self) -> Option<bool> {
        self.has_feature(BASIC)
    }

    /// Whether native XDP can send frames out of it. A veth can only while its peer has GRO or an
    /// XDP program. Linux before 6.3 does not say.
    pub fn takes_redirects(&self) -> Option<bool> {
        self.has_feature(SENDS_XDP_FRAMES)
    }

    /// Whether its driver has zero-copy AF_XDP. Linux before 6.3 does not say.
    pub fn has_zero_copy(&self) -> Option<bool> {
        self.has_feature(ZERO_COPY)
    }

    fn has_feature(&self, feature: u64) -> Option<bool> {
        let mut socket = Socket::generic().ok()?;
        let family = Request::get(libc::GENL_ID_CTRL as u16, &GET_FAMILY)
            .with_text(libc::CTRL_ATTR_FAMILY_NAME as u16, "netdev");
        let family = attribute(&mut socket, family, libc::CTRL_ATTR_FAMILY_ID as u16)?;
        let device = Request::get(u16::from_ne_bytes(family), &GET_DEVICE)
            .with(INDEX, &self.index.to_ne_bytes());
        let features = u64::from_ne_bytes(attribute(&mut socket, device, XDP_FEATURES)?);
        Some(features & feature != 0)
    }
}

fn attribute<const N: usize>(socket: &mut Socket, request: Request, kind: u16) -> Option<[u8; N]> {
    let mut value = None;
    let asked = socket.ask(request, |reply| {
        value = reply.attributes(GET_DEVICE.len()).get(kind).and_then(|bytes| bytes_at(bytes, 0));
    });
    asked.ok().and(value)
}
