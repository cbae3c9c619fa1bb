//! Where a redirected packet goes, in one word that generated code copies from a map to a frame.

/// A [`Destination`] and the program to run there. The default is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Target(pub u64);

/// What a [`Target`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// No helper chose anything, or the latest one failed.
    Nowhere,
    /// The interface with this index.
    Interface(u32),
    /// The worker that stands for this CPU.
    Cpu(u32),
    /// The socket on this queue.
    Socket(u32),
    /// Every interface in the devmap with this index.
    Broadcast(u32),
    /// The same, but for the one that the packet came in on.
    BroadcastToOthers(u32),
    /// The host's stack, as if the packet had arrived on the interface with this index.
    Ingress(u32),
    /// The other end of the veth or netkit pair whose near end has this index.
    Peer(u32),
    /// The interface with this index, once Linux has filled in the neighbour's MAC address.
    Neighbour(u32),
}

const TAG_SHIFT: u32 = 32;
const PROGRAM_SHIFT: u32 = 36;

impl Target {
    /// A target without a program.
    #[inline]
    pub fn new(destination: Destination) -> Self {
        let (tag, number) = match destination {
            Destination::Nowhere => (0, 0),
            Destination::Interface(number) => (1, number),
            Destination::Cpu(number) => (2, number),
            Destination::Socket(number) => (3, number),
            Destination::Broadcast(number) => (4, number),
            Destination::BroadcastToOthers(number) => (5, number),
            Destination::Ingress(number) => (6, number),
            Destination::Peer(number) => (7, number),
            Destination::Neighbour(number) => (8, number),
        };
        Self(tag << TAG_SHIFT | u64::from(number))
    }

    /// Adds the second half of a map's value: a program's id plus one, if it is above zero.
    pub fn with_program_of(self, value: u64) -> Self {
        Self(self.0 | ((value as i64 >> 32).max(0) as u64) << PROGRAM_SHIFT)
    }

    /// Where the packet goes.
    #[inline]
    pub fn destination(self) -> Destination {
        let number = self.0 as u32;
        match self.0 >> TAG_SHIFT & 0xf {
            1 => Destination::Interface(number),
            2 => Destination::Cpu(number),
            3 => Destination::Socket(number),
            4 => Destination::Broadcast(number),
            5 => Destination::BroadcastToOthers(number),
            6 => Destination::Ingress(number),
            7 => Destination::Peer(number),
            8 => Destination::Neighbour(number),
            _ => Destination::Nowhere,
        }
    }

    /// The id of the program that the entry names.
    #[inline]
    pub fn program(self) -> Option<u32> {
        ((self.0 >> PROGRAM_SHIFT) as u32).checked_sub(1)
    }
}
