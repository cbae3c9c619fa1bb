//! Checks that real protocols get through.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use super::{Namespace, PATIENCE};

impl Namespace {
    /// Whether the address answers a ping. Keeps trying, so "no" takes all of [`PATIENCE`].
    #[must_use]
    pub fn ping(&self, address: Ipv4Addr) -> bool {
        self.ping_within(address, PATIENCE)
    }

    /// Whether the address answers a ping within the time, which counts in whole seconds.
    #[must_use]
    pub fn ping_within(&self, address: Ipv4Addr, limit: Duration) -> bool {
        let (seconds, address) = (limit.as_secs().max(1).to_string(), address.to_string());
        let output =
            self.command("ping").args(["-nqc1", "-i.2", "-w", &seconds, &address]).output();
        output.expect("ping is installed").status.success()
    }

    /// Sends `len` random bytes over TCP to an address of `to`, and checks what arrives.
    pub fn transfer(&self, to: &Namespace, address: Ipv4Addr, len: usize) -> io::Result<()> {
        let listener = to.run(|| TcpListener::bind((address, 0)))?;
        let address = listener.local_addr()?;
        let mut client = self.run(|| TcpStream::connect_timeout(&address, PATIENCE))?;
        let (mut sent, mut received) = (vec![0; len], Vec::new());
        fastrand::Rng::with_seed(len as u64).fill(&mut sent);
        client.set_write_timeout(Some(PATIENCE))?;
        // Accepted sockets inherit it, and it limits `accept` too.
        let reading = rustix::net::sockopt::Timeout::Recv;
        rustix::net::sockopt::set_socket_timeout(&listener, reading, Some(PATIENCE))?;
        std::thread::scope(|scope| {
            let sent = &sent;
            scope.spawn(move || client.write_all(sent));
            listener.accept()?.0.read_to_end(&mut received)
        })?;
        let problem = || format!("the {} bytes that came are not the {len} sent", received.len());
        if received == sent { Ok(()) } else { Err(io::Error::other(problem())) }
    }
}
