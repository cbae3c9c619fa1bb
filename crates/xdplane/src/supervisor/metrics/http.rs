//! Serves the metrics over HTTP, one request for each connection.
//!
//! hyper speaks the protocol. The connections are those of [`Server`], whose limits keep stalled
//! clients from using up the threads and descriptors that the run needs.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, http, rt};

use crate::Result;
use crate::supervisor::server::Server;
use crate::supervisor::status::Status;

const MAX_REQUEST_BYTES: usize = 16 << 10;

/// A bound address. Clients wait in its listen queue until it is served.
pub struct Endpoint(TcpListener);

impl Endpoint {
    /// Binds the address.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true).map(|()| Self(listener))
    }

    /// The address, with the port that the system chose if it was 0.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Serves `/metrics` until the server is dropped. Anyone may connect, so errors are not logged.
    pub fn serve(
        self,
        status: impl Fn() -> Result<Status> + Send + Sync + 'static,
    ) -> Result<Server> {
        let accept = |listener: &TcpListener| match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            accepted => accepted.map(|(stream, _)| Some(stream)),
        };
        let mut http = http1::Builder::new();
        http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
        Server::start("metrics", self.0, accept, move |session| {
            let service = hyper::service::service_fn(|request| async { respond(request, &status) });
            let connection = pin!(http.serve_connection(Blocking(&session.stream), service));
            // Neither the socket nor the service is ever pending, so one poll does it all.
            let _ = connection.poll(&mut Context::from_waker(Waker::noop()));
        })
    }
}

fn respond(
    request: Request<Incoming>,
    status: impl Fn() -> Result<Status>,
) -> http::Result<Response<String>> {
    let (code, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => (405, String::new()),
        "/metrics" => {
            status().map_or_else(|why| (500, format!("{why}\n")), |it| (200, super::render(&it)))
        }
        _ => (404, "The counters are at /metrics\n".into()),
    };
    let response = Response::builder().status(code).header("Allow", "GET, HEAD");
    response.header("Content-Type", "text/plain; version=0.0.4; charset=utf-8").body(body)
}

/// Gives hyper a blocking socket.
struct Blocking<'a>(&'a TcpStream);

type Done<T> = Poll<io::Result<T>>;

impl rt::Read for Blocking<'_> {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, mut to: rt::ReadBufCursor) -> Done<()> {
        let mut bytes = vec![0; to.remaining()];
        Poll::Ready(self.0.read(&mut bytes).map(|len| to.put_slice(&bytes[..len])))
    }
}

impl rt::Write for Blocking<'_> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Done<usize> {
        Poll::Ready(self.0.write_all(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Done<()> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Done<()> {
        Poll::Ready(Ok(()))
    }
}
