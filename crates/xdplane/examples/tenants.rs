//! Two tenants share an interface, each with a queue of its own. One may use only port 443, and
//! the other's socket runs no filter at all.
//!
//!     cargo run --example tenants
//!
//! The interface is in memory, so this needs no privilege. `Plane::builder().interface("eth0")`
//! opens a real one instead.

use std::error::Error;
use std::time::Duration;

use etherparse::PacketBuilder;
use xdplane::groups::{Filter, Group, Sharing};
use xdplane::live::{MemoryInterface, Plane};
use xdplane::{Direction, Engine, ErrorKind, Object};

const PORTS: [u16; 2] = [443, 53];

fn main() -> Result<(), Box<dyn Error>> {
    let wire = MemoryInterface::new("shared0", 2)?;
    let plane = Plane::builder().memory(&wire).open()?;

    let root = Group::root();
    let (guest, owner) = (root.create("guest")?, root.create("owner")?);

    // tenants/one_port.c is its source.
    let object = Object::from_bytes(include_bytes!("tenants/one_port.o"))?;
    let filter = Filter::new(plane.load(Engine::builder(&object).set("port", 443))?)?;
    for direction in Direction::BOTH {
        // Exclusive: no group that the guest makes below its own can shed the filter.
        guest.attach(&filter, direction, Sharing::Exclusive)?;
    }

    for (queue, tenant) in [(0, &guest), (1, &owner)] {
        let mut socket = plane.socket("shared0", queue).group(tenant).bind()?;
        println!(
            "{}: {} ingress filter(s)",
            tenant.path(),
            tenant.effective(Direction::Ingress).len()
        );
        for port in PORTS {
            wire.inject(queue, udp(50_000, port)?);
            let received = !socket.receive(Duration::from_millis(100))?.is_empty();
            let sent = match socket.send([udp(port, 50_000)?]) {
                Ok(()) => "sent".into(),
                Err(error) if error.kind() == ErrorKind::Filtered => error.to_string(),
                Err(error) => return Err(error.into()),
            };
            println!("  port {port}: {}; {sent}", if received { "received" } else { "dropped" });
        }
    }
    Ok(())
}

fn udp(from: u16, to: u16) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2])
        .ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64)
        .udp(from, to)
        .write(&mut frame, b"hello")?;
    Ok(frame)
}
