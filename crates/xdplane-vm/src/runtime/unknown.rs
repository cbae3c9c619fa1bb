//! Results that depend on something that a replay does not have.
//!
//! The program runs on with a stand-in, such as zeroes or "not found", and the packet is marked. So
//! nobody takes its result for the one that a live host would give.

use std::fmt;

use xdplane_abi::remedy::Remedy;

use super::{CpuState, FaultKind, Machine, Origin};

/// What a packet's result depended on, and the engine lacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Unknown {
    /// Bytes that a capture's snap length cut off.
    TruncatedBytes,
    /// Bytes that a live host shows a program, and that Linux's test run puts in fragments.
    TestRunFragments,
    /// XDP's metadata, which Linux's test run cannot give a tc program.
    TestRunMetadata,
    /// A VLAN tag, which Linux's test run does not treat as a live host does.
    TestRunVlan,
    /// The host's interfaces and routes, of which none were given.
    Routes,
    /// Which path of a route Linux would pick.
    Multipath,
    /// A policy rule, or a route that is chosen by source address or TOS.
    RoutingPolicy,
    /// Whether a route's MTU is locked.
    RouteMtu,
    /// Which of several IPv6 addresses Linux would send from.
    SourceAddress,
    /// Which of the host's interfaces the packet arrived on.
    IngressInterface,
    /// The host's sockets.
    Sockets,
    /// The program that a devmap or cpumap entry names.
    SecondProgram,
    /// Memory that the program does not own, or an address in the kernel.
    KernelMemory,
    /// How Linux would cut a frame that is longer than the MTU into segments.
    Segmentation,
    /// The outer headers that a tunnel device had removed before the capture was made.
    TunnelKey,
    /// How often Linux would fire a timer that callbacks keep starting again.
    TimerRate,
    /// What the callback of a timer that has expired would have done in the kernel.
    KernelTimers,
    /// The connections that the host tracks, of which none were given.
    Connections,
    /// What Linux does once its table of connections is full.
    ConnectionLimit,
    /// Which other port Linux would give a connection whose own is taken.
    NatPort,
}

impl Unknown {
    /// Whether the stand-in is right for a host that is no router, has no sockets or connections, and receives
    /// on loopback.
    pub fn suits_bare_host(self) -> bool {
        matches!(self, Self::Routes | Self::Sockets | Self::Connections | Self::IngressInterface)
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TruncatedBytes => {
                "the program uses bytes that the capture's snap length cut off, which were not \
                 saved; capture whole packets, as with tcpdump -s 0"
            }
            Self::TestRunFragments => {
                "the kernel's test run shows the program only the first 3,520 bytes of this frame \
                 (3,712 for tc), where a live host shows all; use the jit backend"
            }
            Self::TestRunMetadata => {
                "the kernel's test run cannot give a tc program the metadata that XDP has left; use \
                 the jit backend"
            }
            Self::TestRunVlan => {
                "a live host keeps a frame's outer VLAN tag apart from its bytes, and the kernel's \
                 test run of a tc program does not; use the jit backend"
            }
            Self::Routes => {
                return write!(
                    f,
                    "the answer depends on the host's interfaces and routes; give them with \
                         {}",
                    Remedy::Routes.with("FILE")
                );
            }
            Self::Multipath => {
                "the route has several paths, and Linux picks one by a hash with a secret seed; \
                 keep one nexthop in the routes file"
            }
            Self::RoutingPolicy => {
                "the answer depends on a rule, or a route with `from` or `tos`, that cannot be \
                 followed; give `ip route show table all`, or remove that line from the routes file"
            }
            Self::RouteMtu => {
                "the route's MTU counts only if it is locked, which `ip -j` does not show; give \
                 the routes as `ip route` prints them without -j"
            }
            Self::SourceAddress => {
                "Linux may send from any of several IPv6 addresses; add `src ADDRESS` to the route \
                 in the routes file"
            }
            Self::IngressInterface => {
                return write!(
                    f,
                    "the answer depends on the interface that the packet arrived on; give its \
                         index with {}",
                    Remedy::Ifindex.with("N")
                );
            }
            Self::SecondProgram => {
                "the packet is redirected to a devmap or cpumap program, which runs only on live \
                 traffic; leave the function out of the entry, and replay it as FILE:FUNCTION"
            }
            Self::Segmentation => {
                return write!(
                    f,
                    "the frame is longer than the MTU, and a capture does not show the size of its \
                     segments; turn GRO and TSO off while capturing, or give the MTU with {}",
                    Remedy::Routes.with("FILE")
                );
            }
            Self::TunnelKey => {
                "the program asks for the tunnel that the packet came through, which a capture does \
                 not show; test it on a tunnel device"
            }
            Self::KernelMemory => {
                "the answer depends on the kernel's memory or addresses, which the engine does not \
                 have; read only within the stack, the packet and map values, and end each string \
                 with a zero"
            }
            Self::TimerRate => {
                "callbacks start the timer again without a delay, or millions of times between two \
                 packets, so how often it fires depends on the host's speed; give it a longer delay"
            }
            Self::KernelTimers => {
                "a timer may have expired by now, but the kernel's timers cannot follow the \
                 packets' clock, so its callback has not run there; use the jit or interp backend"
            }
            Self::Connections => {
                return write!(
                    f,
                    "the answer depends on the connections that the host tracks; give the output \
                     of `conntrack -L`, or an empty file, with {}",
                    Remedy::Conntrack.with("FILE")
                );
            }
            Self::ConnectionLimit => {
                "programs have added 262,144 connections that have not expired; Linux may have \
                 another limit, and drops some to make room; give them shorter timeouts"
            }
            Self::NatPort => {
                "another connection has that address and port, so Linux picks a port at random; \
                 give the function a port"
            }
            Self::Sockets => {
                return write!(
                    f,
                    "the answer depends on the host's sockets, which a replay does not have; \
                         give {} if the host has none for these packets",
                    Remedy::NoSockets
                );
            }
        })
    }
}

/// A note that an instruction's result was unknown. Generated code writes these too.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Mark {
    pub frame: u32,
    pub program: u32,
    pub pc: u32,
    pub what: Unknown,
}

impl Default for Mark {
    fn default() -> Self {
        Self { frame: 0, program: 0, pc: 0, what: Unknown::Routes }
    }
}

impl CpuState {
    #[inline]
    pub(crate) fn mark(&mut self, frame: u32, Origin { program, pc }: Origin, what: Unknown) {
        // A loop must not fill the log.
        let mut own = self.marks.iter().rev().take_while(|mark| mark.frame == frame);
        if own.all(|mark| mark.what != what) {
            self.marked = frame;
            self.marks.extend(1, 0)[0] = Mark { frame, program, pc: pc as u32, what };
        }
    }

    /// Turns the batch's marks into [`unknowns`](Self::unknowns).
    #[inline]
    pub(crate) fn end_batch(&mut self) {
        if self.marks.len > 0 {
            self.collect_marks();
        }
    }

    #[inline(never)]
    fn collect_marks(&mut self) {
        self.unknowns.extend(self.marks.iter().map(|&Mark { frame, program, pc, what }| {
            Origin { program, pc: pc as usize }.fault(frame as usize, FaultKind::unknown(what))
        }));
        // A socket buffer is marked when it is made, which may be before earlier packets have run.
        self.unknowns.sort_by_key(|entry| entry.frame);
        (self.marks.len, self.marked) = (0, u32::MAX);
    }
}

impl Machine<'_> {
    /// Marks the packet. The helper that calls this must be one that `logs`.
    #[inline]
    pub(crate) fn depends_on(&mut self, what: Unknown) {
        self.cpu.mark(self.cpu.packet, self.origin, what);
    }
}
