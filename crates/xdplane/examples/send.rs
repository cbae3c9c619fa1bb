//! Sends numbered frames out of an interface, and leaves its incoming traffic alone.
//!
//!     sudo send eth0 1000000

use xdplane::live::Plane;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (interface, count) =
        arguments.next().zip(arguments.next()).ok_or("usage: send IFACE COUNT")?;

    let plane = Plane::builder().interface(&interface).open()?;
    let socket = plane.socket(&interface, 0).send_only().bind()?;
    socket.send((0..count.parse::<u64>()?).map(|number| {
        let mut frame = [0; 60];
        frame[..6].fill(0xff); // To everyone,
        frame[6] = 0x02; // from a made-up address,
        frame[12..14].copy_from_slice(&[0x88, 0xb5]); // with an EtherType for experiments.
        frame[14..22].copy_from_slice(&number.to_be_bytes());
        frame
    }))?;
    println!("{} packets sent", plane.close().sent());
    Ok(())
}
