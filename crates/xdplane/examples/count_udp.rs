//! Runs a program on a few packets, then reads its map.
//!
//! `cargo run -p xdplane --example count_udp`

use xdplane::{Engine, Object};

const TCP: u8 = 6;
const UDP: u8 = 17;

fn main() -> xdplane::Result<()> {
    // For a program of your own: Object::open("filter.o")?
    let object = Object::builtin("count")?;
    let mut engine = Engine::builder(&object).build()?;

    for outcome in engine.run_batch([UDP, TCP, UDP].map(ipv4_frame))? {
        println!("{}", outcome.verdict());
    }
    let counted = engine.map("protocols")?.sum(u32::from(UDP).to_ne_bytes())?;
    println!("{} UDP packets", counted.unwrap_or(0));
    Ok(())
}

fn ipv4_frame(protocol: u8) -> [u8; 60] {
    let mut frame = [0; 60];
    frame[12..15].copy_from_slice(&[0x08, 0x00, 0x45]);
    frame[23] = protocol;
    frame
}
