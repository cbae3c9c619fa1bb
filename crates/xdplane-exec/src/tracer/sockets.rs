//! Routing sockets, over which loaders attach programs.
//!
//! The sockets are real, and most requests go to Linux. One that the engine answers is replaced by a
//! request that does nothing. Linux's acknowledgement of that makes the socket readable, and is
//! exchanged for our answer as the thread receives it.

use std::collections::{HashMap, VecDeque};

use libc::*;
use xdplane_abi::Errno;

use super::Tracer;
use super::filter::NETLINK_DESCRIPTORS;
use super::thread::{Action, SCRATCH_BYTES, Thread};
use crate::caller::{Caller, FileId, Memory};
use crate::kernel::attach::message;

/// Linux refuses more.
const MOST_VECTORS: u64 = 1024;
/// Answers beyond these are dropped, as by a full socket.
const MOST_ANSWERS: usize = 128;

#[derive(Default)]
pub(super) struct Sockets(HashMap<FileId, Socket>);

#[derive(Default)]
struct Socket {
    /// The messages that are to replace Linux's acknowledgements, in order.
    answers: VecDeque<Vec<u8>>,
    /// Whether what is waiting in it may need changes.
    is_watched: bool,
}

/// The buffers of a call that sends or receives, and its flags.
#[expect(non_upper_case_globals, reason = "the C library's names")]
fn buffers(thread: &mut Thread<'_>) -> Result<(Vec<(u64, u64)>, i32), Errno> {
    let [_, address, third, fourth, ..] = thread.call.args;
    match thread.call.number {
        SYS_read | SYS_write => Ok((vec![(address, third)], 0)),
        SYS_sendto | SYS_recvfrom => Ok((vec![(address, third)], fourth as i32)),
        _ => {
            let (vectors, count) = (thread.read_u64(address + 16)?, thread.read_u64(address + 24)?);
            let vector = |index: u64| {
                let at = vectors.wrapping_add(16 * index);
                Ok((thread.read_u64(at)?, thread.read_u64(at.wrapping_add(8))?))
            };
            let all: Result<_, Errno> = (0..count.min(MOST_VECTORS)).map(vector).collect();
            Ok((all?, third as i32))
        }
    }
}

impl Tracer<'_> {
    pub(super) fn open_socket(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let [family, kind, protocol, ..] = thread.call.args.map(|it| it as i32);
        ((family, protocol) == (AF_NETLINK, NETLINK_ROUTE)).then_some(())?;
        Some(Action::Return(thread.run_own().map(|mut socket| {
            let command = if kind & SOCK_CLOEXEC == 0 { F_DUPFD } else { F_DUPFD_CLOEXEC };
            let arguments = [socket, command as u64, NETLINK_DESCRIPTORS.start.into()];
            let moved = thread.run(SYS_fcntl, &arguments);
            if let Ok(moved) = moved {
                thread.close(std::mem::replace(&mut socket, moved));
            }
            match thread.file(socket as i32) {
                Some(file) if NETLINK_DESCRIPTORS.contains(&(socket as u32)) => {
                    self.sockets.0.insert(file, Socket::default());
                }
                _ => self.kernel.lock().report.once(format!(
                    "a netlink socket is left to Linux, since descriptors {} to {} are not free",
                    NETLINK_DESCRIPTORS.start,
                    NETLINK_DESCRIPTORS.end - 1
                )),
            }
            socket
        })))
    }

    fn socket_of(&self, thread: &mut Thread<'_>) -> Option<FileId> {
        let descriptor = thread.call.args[0] as u32;
        NETLINK_DESCRIPTORS.contains(&descriptor).then_some(())?;
        thread.file(descriptor as i32).filter(|file| self.sockets.0.contains_key(file))
    }

    pub(super) fn send(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let file = self.socket_of(thread)?;
        let mut sent = Vec::new();
        for (address, len) in buffers(thread).ok()?.0 {
            (len <= SCRATCH_BYTES - sent.len() as u64).then_some(())?;
            sent.extend(thread.read(address, len).ok()?);
        }
        let (socket, mut kernel) = (self.sockets.0.get_mut(&file)?, self.kernel.lock());
        let (mut for_linux, mut is_changed) = (Vec::new(), false);
        for request in message::split(&sent) {
            let Some(answer) = kernel.netlink(thread, request) else {
                socket.is_watched |= kernel.amends_answer_to(request);
                message::append(&mut for_linux, request.bytes());
                continue;
            };
            is_changed = true;
            // Loaders count on a datagram for each message.
            for message in message::split(&answer).take(MOST_ANSWERS - socket.answers.len()) {
                for_linux.extend(request.to_no_operation());
                socket.answers.push_back(message.bytes().into());
                socket.is_watched = true;
            }
        }
        drop(kernel);
        let mut send_rest = || {
            if !for_linux.is_empty() {
                let scratch = thread.scratch()?;
                thread.write(scratch, &for_linux)?;
                let (len, flags) = (for_linux.len() as u64, MSG_DONTWAIT as u64);
                thread.run(SYS_sendto, &[thread.call.args[0], scratch, len, flags, 0, 0])?;
            }
            Ok(sent.len() as u64)
        };
        is_changed.then(|| Action::Return(send_rest()))
    }

    pub(super) fn receive(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let file = self.socket_of(thread)?;
        let socket = self.sockets.0.get_mut(&file).filter(|socket| socket.is_watched)?;
        let (buffers, flags) = buffers(thread).ok()?;
        let Ok(received) = fetch(thread, flags & MSG_PEEK) else {
            socket.is_watched = false;
            return None;
        };
        let mut changed = Vec::new();
        for message in message::split(&received) {
            match socket.answers.front().and_then(|answer| message::split(answer).next()) {
                Some(answer) if message.acknowledges_no_operation(answer.sequence()) => {
                    changed.extend(answer.with_port_of(message));
                    socket.answers.drain(..usize::from(flags & MSG_PEEK == 0));
                }
                _ => changed.extend(self.kernel.lock().amend(message)),
            }
        }
        Some(Action::Return(deliver(thread, &buffers, flags, &changed)))
    }
}

/// The next datagram. Linux sizes later ones by the buffers that it sees, so ours is no larger.
fn fetch(thread: &mut Thread<'_>, flags: i32) -> Result<Vec<u8>, Errno> {
    let (socket, scratch) = (thread.call.args[0], thread.scratch()?);
    let mut receive = |len, flags: i32| {
        thread.run(SYS_recvfrom, &[socket, scratch, len, (flags | MSG_DONTWAIT) as u64, 0, 0])
    };
    let len = receive(0, MSG_PEEK | MSG_TRUNC)?.min(SCRATCH_BYTES);
    let len = receive(len, flags)?;
    thread.read(scratch, len)
}

#[expect(non_upper_case_globals, reason = "the C library's names")]
fn deliver(
    thread: &mut Thread<'_>,
    buffers: &[(u64, u64)],
    flags: i32,
    datagram: &[u8],
) -> Result<u64, Errno> {
    let mut rest = datagram;
    for &(address, len) in buffers {
        let (part, after) = rest.split_at(rest.len().min(len as usize));
        thread.write(address, part)?;
        rest = after;
    }
    let [_, header, _, _, name, name_len] = thread.call.args;
    let (name, name_len) = match thread.call.number {
        SYS_recvfrom => (name, name_len),
        SYS_recvmsg => {
            // No control messages, and the flags.
            thread.write(header + 40, &[0; 8])?;
            thread.write_u32(header + 48, if rest.is_empty() { 0 } else { MSG_TRUNC as u32 })?;
            (thread.read_u64(header)?, header + 8)
        }
        _ => (0, 0),
    };
    if name != 0 {
        let linux = [AF_NETLINK as u32, 0, 0].map(u32::to_ne_bytes).concat();
        let room = thread.read_u32(name_len)? as usize;
        thread.write(name, &linux[..room.min(linux.len())])?;
        thread.write_u32(name_len, linux.len() as u32)?;
    }
    Ok((datagram.len() - if flags & MSG_TRUNC == 0 { rest.len() } else { 0 }) as u64)
}
