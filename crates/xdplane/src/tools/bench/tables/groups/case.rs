//! One socket in a tree of groups, and the traffic that goes through it.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::groups::{Filter, Group, Sharing};
use crate::live::{MemoryInterface, Plane, Socket};
use crate::{Direction, Engine, Object};

pub const DIRECTIONS: [Direction; 2] = [Direction::Egress, Direction::Ingress];

/// The packets of one call: enough to make the clock's cost negligible.
pub const PACKETS: usize = 1 << 12;

/// Where the programs are attached.
pub struct Case {
    pub label: &'static str,
    /// Returns the groups that get programs, given the root and the socket's own group.
    groups: fn(&Group, &Group) -> crate::Result<Vec<Group>>,
}

pub const CASES: &[Case] = &[
    Case { label: "none anywhere", groups: |_, _| Ok(Vec::new()) },
    Case { label: "in another group", groups: |root, _| children(root, 1) },
    Case { label: "in 1,000 other groups", groups: |root, _| children(root, 1000) },
    #[cfg(feature = "bench-slow-path")]
    Case {
        label: "in another group, fast path off",
        groups: |root, _| children(root, 1).inspect(|_| root.give_up_fast_path()),
    },
    Case { label: "in the socket's own group", groups: |_, own| Ok(vec![own.clone()]) },
];

fn children(root: &Group, count: u32) -> crate::Result<Vec<Group>> {
    (0..count).map(|number| root.create(&number.to_string())).collect()
}

pub struct Fixture {
    interface: MemoryInterface,
    socket: Socket,
    packet: [u8; 128],
}

impl Fixture {
    pub fn new(case: &Case) -> Result<Self> {
        let interface = MemoryInterface::new("mem0", 1)?;
        interface.keep_packets(false);
        let plane = Plane::builder().memory(&interface).open()?;
        let meter = Engine::builder(&Object::builtin("meter")?).program("meter_ingress");
        let ingress = Filter::new(plane.load(meter)?)?;
        let filters = [ingress.clone(), ingress.sibling("meter_egress")?];

        let root = Group::root();
        let own = root.create("own")?;
        for group in (case.groups)(&root, &own)? {
            for (filter, direction) in filters.iter().zip(Direction::BOTH) {
                group.attach(filter, direction, Sharing::Multi)?;
            }
        }

        let socket = plane.socket("mem0", 0).group(&own).bind()?;
        let mut packet = [0; 128];
        // IPv4 with no options, 114 bytes, UDP.
        packet[12..24].copy_from_slice(&[0x08, 0, 0x45, 0, 0, 114, 0, 0, 0, 0, 64, 17]);
        Ok(Self { interface, socket, packet })
    }

    /// Sends or receives [`PACKETS`] packets, and returns that number.
    pub fn run(&mut self, direction: Direction) -> Result<usize> {
        if direction == Direction::Egress {
            self.socket.send(std::iter::repeat_n(&self.packet, PACKETS))?;
            return Ok(PACKETS);
        }
        self.interface.flood(0, self.packet, PACKETS as u64);
        let mut received = 0;
        while received < PACKETS {
            let more = self.socket.receive(Duration::from_secs(10))?.len();
            ensure!(more > 0, "{} packets never reached the socket", PACKETS - received);
            received += more;
        }
        Ok(PACKETS)
    }
}
