//! Receives and drops the packets of one queue, and prints how many came each second.
//!
//!     sudo receive eth0 0

use std::time::{Duration, Instant};

use xdplane::live::Socket;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let interface = arguments.next().ok_or("usage: receive IFACE [QUEUE]")?;
    let queue = arguments.next().map_or(Ok(0), |queue| queue.parse())?;

    let mut socket = Socket::bind(&interface, queue)?;
    eprintln!("ready: {}", socket.mode());
    loop {
        let (start, mut packets, mut bytes) = (Instant::now(), 0, 0);
        while let Some(left) = Duration::from_secs(1).checked_sub(start.elapsed()) {
            let batch = socket.receive(left)?;
            packets += batch.len();
            bytes += batch.iter().map(<[u8]>::len).sum::<usize>();
        }
        println!("{packets} packets, {bytes} bytes");
    }
}
