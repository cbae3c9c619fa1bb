//! Fault injection, for the tests of the packet loop.

use crate::live::MemoryInterface;

/// A way in which a [`MemoryInterface`] can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PortFault {
    /// Packets that arrive find no frame.
    Starved,
    /// Nothing leaves the transmit rings, so they fill up.
    TxStalled,
    /// The driver refuses to be woken for sending, as a zero-copy one does without a program.
    WakeUpRefused,
    /// The driver drops what it is given to send.
    TxDropping,
    /// Packets are sent, but their frames do not come back.
    CompletionsWithheld,
    /// The link is down.
    LinkDown,
    /// The host's stack takes nothing.
    HostRefusing,
}

/// Starts or ends a fault, on every queue. A plane notices the link's state within a second.
pub fn set_fault(interface: &MemoryInterface, fault: PortFault, on: bool) {
    let mut inner = interface.0.inner.lock();
    for wire in &interface.0.wires {
        let faults = &mut wire.traffic.lock().faults;
        *match fault {
            PortFault::Starved => &mut faults.starved,
            PortFault::TxStalled => &mut faults.stalled,
            PortFault::WakeUpRefused => &mut faults.refusing,
            PortFault::TxDropping => &mut faults.dropping,
            PortFault::CompletionsWithheld => &mut faults.withholding,
            PortFault::LinkDown => &mut inner.is_down,
            PortFault::HostRefusing => &mut inner.host_refuses,
        } = on;
    }
}
