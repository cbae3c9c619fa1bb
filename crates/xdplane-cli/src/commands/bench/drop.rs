//! Four places in Linux to drop a packet, from the earliest to the latest.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::UdpSocket;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xdplane::bench::{self, DESTINATION, Veth};

use super::background::{Background, PATIENCE};
use super::veth::{self, Counter};
use super::{Effort, Report};

pub fn measure(report: &mut Report, effort: Effort) -> Result<()> {
    let rates = veth::race(
        report,
        effort,
        Veth::stream,
        &[
            ("XDP native", &|veth| xdp(veth, true)),
            ("XDP generic", &|veth| xdp(veth, false)),
            ("nftables, at ingress", &nftables),
            ("UDP socket", &udp_socket),
        ],
    )?;
    report.add(&veth::streamed("Drop on veth, 64-byte UDP", &rates))
}

pub fn xdp(veth: &Veth, native: bool) -> Result<Counter> {
    let program = veth.attach(&bench::programs()?, "mirror", native)?;
    Ok(Box::new(move |_| Ok(program.packets()?)))
}

/// The earliest hook that nftables has.
fn nftables(veth: &Veth) -> Result<Counter> {
    let rules = format!(
        "table netdev bench {{ chain ingress {{ type filter hook ingress device {} priority 0; \
         counter drop; }}; }}",
        Veth::INTERFACE
    );
    nft(veth, &rules)?;
    Ok(Box::new(|veth| {
        let listing = nft(veth, "list table netdev bench")?;
        let count = listing.split_whitespace().skip_while(|&word| word != "packets").nth(1);
        count.and_then(|count| count.parse().ok()).context("nft lists no counter")
    }))
}

fn nft(veth: &Veth, command: &str) -> Result<String> {
    let output = veth.inside(|| Command::new("nft").arg(command).stdin(Stdio::null()).output())?;
    let output = output.context("cannot run nft; install nftables, and put it on the PATH")?;
    ensure!(output.status.success(), "nft: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn udp_socket(veth: &Veth) -> Result<Counter> {
    let mut receiver = veth.inside(|| {
        let (socket, mut buffer) = (UdpSocket::bind(DESTINATION)?, [0; 2048]);
        socket.set_read_timeout(Some(PATIENCE))?;
        Background::start(move || match socket.recv(&mut buffer) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Ok(0),
            received => Ok(received.map(|_| 1)?),
        })
    })??;
    Ok(Box::new(move |_| receiver.packets()))
}
