//! One socket in a tree of groups, and the traffic that goes through it.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xdplane::groups::{Filter, Group, Sharing};
use xdplane::live::{MemoryInterface, Plane, Socket};
use xdplane::{Direction, Engine, Object};

/// Where the filters are.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Case {
    Nowhere,
    Elsewhere,
    Thousand,
    #[cfg(feature = "bench-slow-path")]
    SlowPath,
    Own,
}

impl Case {
    pub fn label(self) -> &'static str {
        match self {
            Self::Nowhere => "none anywhere",
            Self::Elsewhere => "in another group",
            Self::Thousand => "in 1,000 other groups",
            #[cfg(feature = "bench-slow-path")]
            Self::SlowPath => "in another group, fast path off",
            Self::Own => "in the socket's own group",
        }
    }
}

pub struct Rig {
    wire: MemoryInterface,
    socket: Socket,
    packet: [u8; 128],
}

impl Rig {
    pub fn new(case: Case) -> Result<Self> {
        let wire = MemoryInterface::new("mem0", 1)?;
        wire.keep_packets(false);
        let plane = Plane::builder().memory(&wire).open()?;
        let meter = Engine::builder(&Object::builtin("meter")?).program("meter_ingress");
        let ingress = Filter::new(plane.load(meter)?)?;
        let filters = [ingress.clone(), ingress.sibling("meter_egress")?];

        let root = Group::root();
        let own = root.create("own")?;
        let others = |count| (0..count).map(|number: u32| root.create(&number.to_string()));
        let filtered = match case {
            Case::Nowhere => Vec::new(),
            Case::Own => vec![own.clone()],
            Case::Thousand => others(1000).collect::<Result<_, _>>()?,
            _ => others(1).collect::<Result<_, _>>()?,
        };
        for group in filtered {
            for (filter, direction) in filters.iter().zip(Direction::BOTH) {
                group.attach(filter, direction, Sharing::Multi)?;
            }
        }
        #[cfg(feature = "bench-slow-path")]
        if case == Case::SlowPath {
            xdplane::bench::give_up_fast_path(&root);
        }

        let socket = plane.socket("mem0", 0).group(&own).bind()?;
        let mut packet = [0; 128];
        // IPv4 with no options, 114 bytes, UDP.
        packet[12..24].copy_from_slice(&[0x08, 0, 0x45, 0, 0, 114, 0, 0, 0, 0, 64, 17]);
        Ok(Self { wire, socket, packet })
    }

    /// Sends or receives `count` packets, and gives that back.
    pub fn run(&mut self, direction: Direction, count: usize) -> Result<usize> {
        if direction == Direction::Egress {
            self.socket.send(std::iter::repeat_n(&self.packet, count))?;
            return Ok(count);
        }
        self.wire.flood(0, self.packet, count as u64);
        let mut received = 0;
        while received < count {
            let more = self.socket.receive(Duration::from_secs(10))?.len();
            ensure!(more > 0, "{} packets never reached the socket", count - received);
            received += more;
        }
        Ok(count)
    }
}
