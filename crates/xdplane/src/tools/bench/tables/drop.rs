//! Four places in Linux to drop a packet, from the earliest to the latest.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::UdpSocket;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::datapath::kernel_drop;
use crate::tools::bench::veth::{self, Counter, Receiver, Traffic, Veth};
use crate::tools::bench::{Report, fixtures};

pub fn measure(report: &mut Report) -> Result<()> {
    let receivers: [Receiver<'_>; _] = [
        ("XDP native", &|veth| kernel_drop(veth, true)),
        ("XDP generic", &|veth| kernel_drop(veth, false)),
        ("nftables, at ingress", &nftables),
        ("UDP socket", &|veth| veth.in_receiver(udp_socket)),
    ];
    let rates = veth::compare(report, report.sampling.for_network(), Traffic::Stream, &receivers)?;
    report.add(&veth::stream_section("Drop on veth, 64-byte UDP", &rates))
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
    let output = veth.in_receiver(|| Ok(Command::new("nft").arg(command).output()?));
    let output = output.context("cannot run nft; install nftables, and put it on the PATH")?;
    ensure!(output.status.success(), "nft: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn udp_socket() -> Result<Counter> {
    let (socket, mut buffer) = (UdpSocket::bind(fixtures::DESTINATION)?, [0; 2048]);
    socket.set_read_timeout(Some(veth::RECEIVE_TIMEOUT))?;
    veth::spawn(move || match socket.recv(&mut buffer) {
        Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Ok(0),
        received => Ok(received.map(|_| 1)?),
    })
}
