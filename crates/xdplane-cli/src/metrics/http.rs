//! As much of HTTP as a scraper needs: one `GET` for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use anyhow::{Context, Result};

use crate::process::console;
use crate::serve::Server;

const LONGEST_REQUEST: u64 = 16 << 10;

/// An address that has been claimed. Callers wait until it is served.
pub struct Endpoint(TcpListener);

impl Endpoint {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address);
        let listener =
            listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        listener.map(Self).with_context(|| format!("--metrics: cannot listen on {address}"))
    }

    /// Anyone may call, so no client gets to keep its place, and none is complained of.
    pub fn serve(
        self,
        page: impl Fn() -> Result<String> + Send + Sync + 'static,
    ) -> Result<Server> {
        console::say(format_args!("metrics: http://{}/metrics", self.0.local_addr()?));
        Server::start("metrics", self.0, accept, move |client| drop(answer(&client.stream, &page)))
    }
}

fn accept(listener: &TcpListener) -> io::Result<Option<TcpStream>> {
    match listener.accept() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        accepted => accepted.map(|(stream, _)| Some(stream)),
    }
}

fn answer(mut stream: &TcpStream, page: &impl Fn() -> Result<String>) -> io::Result<()> {
    let request = request_line(stream)?.unwrap_or_default();
    let words: Vec<_> = request.split(' ').collect();
    let (status, body) = match words[..] {
        ["GET" | "HEAD", target, _] if target.split('?').next() == Some("/metrics") => match page()
        {
            Ok(page) => ("200 OK", page),
            Err(error) => ("500 Internal Server Error", format!("{error:#}\n")),
        },
        ["GET" | "HEAD", _, _] => ("404 Not Found", "The counters are at /metrics\n".into()),
        [_, _, _] => ("405 Method Not Allowed", String::new()),
        _ => ("400 Bad Request", String::new()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + if words[0] == "HEAD" { "" } else { &body }).as_bytes())
}

/// Reads the headers too, as closing with bytes unread would cut the reply short.
fn request_line(stream: &TcpStream) -> io::Result<Option<String>> {
    let mut first = None;
    for line in BufReader::new(stream.take(LONGEST_REQUEST)).split(b'\n') {
        match line?.trim_ascii() {
            [] => return Ok(first),
            line => first.get_or_insert_with(|| String::from_utf8_lossy(line).into_owned()),
        };
    }
    Ok(None)
}
