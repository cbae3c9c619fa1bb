//! The causes for which a live packet can be lost.

use std::fmt;
use std::sync::LazyLock;

use xdplane_abi::remedy::Remedy;

/// The one cause under which a lost packet is counted.
///
/// The first five happen before a packet has a verdict, and the rest after. A packet that was
/// waiting for a socket, or to be sent, can also be [`Unread`](Self::Unread).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Loss {
    /// It arrived while the receive ring was full.
    RxRingFull,
    /// It arrived while the queue had no empty frame.
    NoFrame,
    /// It was longer than a frame.
    TooLong,
    /// It arrived on a queue that had just been added, and had no socket yet.
    UnboundQueue,
    /// It was still waiting when its socket or the run ended.
    Unread,
    /// The transmit ring was full.
    TxRingFull,
    /// The driver dropped it on its way out.
    TxDropped,
    /// The interface that it was to leave by was down.
    LinkDown,
    /// It was longer than the MTU of the interface that it was to leave by.
    OverMtu,
    /// It was redirected to an interface, worker or socket that is not there.
    NoTarget,
    /// The worker or socket that it was redirected to had too many waiting.
    TargetFull,
    /// The program of a devmap or cpumap entry did not pass it.
    TargetProgram,
    /// It was passed, and the host's stack did not take it.
    HostRefused,
    /// A filter of its socket's [group](crate::groups) refused it.
    Filtered,
    /// In the kernel, the driver could not send it back.
    TxFailed,
    /// In the kernel, the driver could not redirect it.
    RedirectFailed,
}

impl Loss {
    pub(crate) const ALL: [Self; 16] = [
        Self::RxRingFull,
        Self::NoFrame,
        Self::TooLong,
        Self::UnboundQueue,
        Self::Unread,
        Self::TxRingFull,
        Self::TxDropped,
        Self::LinkDown,
        Self::OverMtu,
        Self::NoTarget,
        Self::TargetFull,
        Self::TargetProgram,
        Self::HostRefused,
        Self::Filtered,
        Self::TxFailed,
        Self::RedirectFailed,
    ];

    /// Its key in JSON and in metrics, such as `rx_ring_full`.
    pub fn name(self) -> &'static str {
        match self {
            Self::RxRingFull => "rx_ring_full",
            Self::NoFrame => "no_frame",
            Self::TooLong => "too_long",
            Self::UnboundQueue => "unbound_queue",
            Self::Unread => "unread",
            Self::TxRingFull => "tx_ring_full",
            Self::TxDropped => "tx_dropped",
            Self::LinkDown => "link_down",
            Self::OverMtu => "over_mtu",
            Self::NoTarget => "no_target",
            Self::TargetFull => "target_full",
            Self::TargetProgram => "target_program",
            Self::Filtered => "filtered",
            Self::TxFailed => "tx_failed",
            Self::RedirectFailed => "redirect_failed",
            Self::HostRefused => "host_refused",
        }
    }

    /// What happened to such packets, and what to do about it.
    pub fn advice(self) -> &'static str {
        static ADVICE: LazyLock<[String; 16]> = LazyLock::new(|| Loss::ALL.map(Loss::explain));
        &ADVICE[self as usize]
    }

    fn explain(self) -> String {
        let advice: &str = match self {
            Self::RxRingFull => &format!(
                "packets came faster than they were taken; add queues (ethtool -L) or raise {}",
                Remedy::RingSize
            ),
            Self::NoFrame => &format!(
                "every frame was in use, waiting to be sent or read; raise {}",
                Remedy::RingSize
            ),
            Self::TooLong => &format!(
                "packets were longer than a frame; add {}, or turn off the offloads that join \
                 packets (ethtool -K IFACE gro off; on a veth's peer, tso off)",
                Remedy::MultiBuffer
            ),
            Self::UnboundQueue => {
                "packets came on a queue with no socket, and were dropped so that none went round \
                 the program"
            }
            Self::Unread => "packets were still waiting when their reader stopped",
            Self::TxRingFull => &format!(
                "packets came faster than the interface sent them; raise {} for bursts",
                Remedy::RingSize
            ),
            Self::TxDropped => {
                "the driver dropped packets on their way out; check the link and its other end"
            }
            Self::LinkDown => "packets were to leave by an interface that is down; set it up",
            Self::OverMtu => {
                "packets were too long for the interface that they were to leave by; raise its MTU"
            }
            Self::NoTarget => &format!(
                "packets were redirected to an interface, worker or socket that is not there; \
                 check the program's maps, and {} for a cpumap",
                Remedy::Workers
            ),
            Self::TargetFull => {
                "packets were redirected faster than their worker or socket took them"
            }
            Self::TargetProgram => "the program of a devmap or cpumap entry dropped packets",
            Self::Filtered => "the filters of a socket's group refused packets",
            Self::TxFailed => "the driver could not send packets back; check the link's other end",
            Self::RedirectFailed => {
                "the driver could not redirect packets; check that their target is up and takes \
                 XDP"
            }
            Self::HostRefused => {
                "the host's stack did not take passed packets; check that the TAP device is up"
            }
        };
        advice.into()
    }
}

/// Its [`name`](Self::name).
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
