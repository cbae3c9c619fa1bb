//! Native XDP programs that netlink attaches. No process holds them, so they stay until removed.

use std::io;

use super::link::structure;
use super::netlink::{self, Request, Socket};
use super::{Link, XdpMode};

const DESCRIPTOR: u16 = 1;
const FLAGS: u16 = 3;
const IF_VACANT: u32 = 1;
const NATIVE: u32 = 1 << 2;

impl Link {
    /// The id of its program in a mode.
    pub fn program(&self, mode: XdpMode) -> Option<u32> {
        self.xdp.iter().find(|program| program.mode == mode).map(|program| program.id)
    }

    /// Attaches the program that has this file descriptor, unless there is one.
    pub fn attach_native(&self, program: u32) -> io::Result<()> {
        self.set_native(program as i32, NATIVE | IF_VACANT)
    }

    /// Removes the program, unless a bpf_link holds it.
    pub fn detach_native(&self) -> io::Result<()> {
        self.set_native(-1, NATIVE)
    }

    /// Linux's message for refusing a program that it has just refused to a bpf_link.
    pub fn why_not_native(&self, program: u32) -> Option<String> {
        let attached = self.attach_native(program).and_then(|()| self.detach_native());
        netlink::reason(&attached.err()?)
    }

    fn set_native(&self, program: i32, flags: u32) -> io::Result<()> {
        let fill = |xdp: Request| {
            xdp.with(DESCRIPTOR, &program.to_ne_bytes()).with(FLAGS, &flags.to_ne_bytes())
        };
        let request = Request::get(libc::RTM_SETLINK, &structure(self.index, 0));
        Socket::new()?.execute(request.with_nested(libc::IFLA_XDP, fill))
    }
}
