//! Forwards what comes in on one interface's first queue out of another, except for IPv6.
//! The frames are not copied.
//!
//!     sudo forward eth0 eth1

use std::time::Duration;

use xdplane::live::Plane;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (from, to) = arguments.next().zip(arguments.next()).ok_or("usage: forward FROM TO")?;

    let plane = Plane::builder().interface(&from).interface(&to).open()?;
    let mut input = plane.socket(&from, 0).bind()?;
    let output = plane.socket(&to, 0).send_only().bind()?;
    eprintln!("ready: {}", input.mode());
    loop {
        let mut batch = input.receive(Duration::from_secs(1))?;
        batch.retain(|packet| packet.get(12..14) != Some(&[0x86, 0xdd]));
        batch.forward(&output)?;
    }
}
