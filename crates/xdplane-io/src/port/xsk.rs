//! A port on an AF_XDP socket.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Weak};

use rustix::io::Errno;
use rustix::net::xdp::{
    self, SocketAddrXdp, SocketAddrXdpFlags as Bind, SocketAddrXdpWithSharedUmem, XdpDesc,
    XdpDescOptions, XdpOptionsFlags, XdpUmemReg, XdpUmemRegFlags,
};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use xdplane_arena::Addr;

use super::ring::Ring;
use super::{Descriptor, Losses, Port, Umem, whole_packets};

/// With unaligned chunks, an address has the packet's offset in its frame above this bit.
const OFFSET_SHIFT: u32 = 48;
/// How many packets one system call sends in copy mode, unless the kernel lets us raise it.
const SENT_IN_ONE_CALL: usize = 32;
const XDP_MAX_TX_SKB_BUDGET: i32 = 9;
const BUSY_POLL_MICROSECONDS: u32 = 20;
const BUSY_POLL_PACKETS: u32 = 64;

/// What to bind a socket to, and how.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The interface's index.
    pub interface: u32,
    /// Its queue.
    pub queue: u32,
    /// How many packets can wait in each direction: a power of two.
    pub ring_size: u32,
    /// The most frames that it will be given for receiving.
    pub fill_size: u32,
    /// Insists on zero-copy or on copying. Otherwise the driver chooses.
    pub zero_copy: Option<bool>,
    /// Lets a packet span several frames.
    pub multi_buffer: bool,
    /// Registers the frames as unaligned chunks, which a size that is no power of two needs.
    pub unaligned: bool,
    /// Runs the driver from our own system calls, and not from its interrupts.
    pub busy_poll: bool,
}

/// A socket that has registered a [`Umem`] with Linux. Those that share it get its modes too.
#[derive(Debug)]
pub(super) struct Registration {
    socket: Weak<OwnedFd>,
    zero_copy: bool,
    multi_buffer: bool,
}

/// An AF_XDP socket with its four rings. It gets packets once an XDP program redirects them to it.
#[derive(Debug)]
pub struct Xsk {
    fill: Ring<u64>,
    rx: Ring<XdpDesc>,
    tx: Ring<XdpDesc>,
    completion: Ring<u64>,
    socket: Arc<OwnedFd>,
    umem: Arc<Umem>,
    binding: Binding,
    zero_copy: bool,
    receiving: usize,
    sending: usize,
    not_sent: u64,
    /// The errors of the latest wake-ups.
    rx_refusal: Option<Errno>,
    tx_refusal: Option<Errno>,
}

impl Xsk {
    /// Binds a socket. Linux charges each registration of the frames as locked memory, so all the
    /// sockets that have the same modes share one.
    pub fn bind(umem: &Arc<Umem>, binding: Binding) -> io::Result<Self> {
        let is_busy = |error: &io::Error| Errno::from_io_error(error) == Some(Errno::BUSY);
        let with = |zero_copy| Binding { zero_copy: Some(zero_copy), ..binding };
        if binding.zero_copy.is_none() && !umem.registrations.lock().is_empty() {
            return match Self::bind(umem, with(true)) {
                Err(error) if !is_busy(&error) => Self::bind(umem, with(false)),
                bound => bound,
            };
        }
        let mut registrations = umem.registrations.lock();
        let suits = |it: &&Registration| {
            Some(it.zero_copy) == binding.zero_copy && it.multi_buffer == binding.multi_buffer
        };
        for owner in registrations.iter().filter(suits).filter_map(|it| it.socket.upgrade()) {
            match Self::open(umem, binding, Some(&owner)) {
                // The owner's interface has gone, or Linux is before 5.10.
                Err(error) if !is_busy(&error) => {}
                bound => return bound,
            }
        }
        let this = Self::open(umem, binding, None)?;
        let (socket, multi_buffer) = (Arc::downgrade(&this.socket), binding.multi_buffer);
        registrations.push(Registration { socket, zero_copy: this.zero_copy, multi_buffer });
        Ok(this)
    }

    fn open(umem: &Arc<Umem>, binding: Binding, owner: Option<&OwnedFd>) -> io::Result<Self> {
        let (family, size) = (AddressFamily::XDP, binding.ring_size);
        let fill_size = binding.fill_size.next_power_of_two();
        let socket = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        if owner.is_none() {
            register(&socket, umem, binding.unaligned)?;
        }
        sockopt::set_xdp_umem_fill_ring_size(&socket, fill_size)?;
        sockopt::set_xdp_umem_completion_ring_size(&socket, size)?;
        sockopt::set_xdp_rx_ring_size(&socket, size)?;
        sockopt::set_xdp_tx_ring_size(&socket, size)?;
        if binding.busy_poll {
            set_option(&socket, libc::SOL_SOCKET, libc::SO_PREFER_BUSY_POLL, 1)?;
            set_option(&socket, libc::SOL_SOCKET, libc::SO_BUSY_POLL, BUSY_POLL_MICROSECONDS)?;
            set_option(&socket, libc::SOL_SOCKET, libc::SO_BUSY_POLL_BUDGET, BUSY_POLL_PACKETS)?;
        }
        let (at, fd) = (sockopt::xdp_mmap_offsets(&socket)?, socket.as_fd());
        let fill = Ring::map(fd, xdp::XDP_UMEM_PGOFF_FILL_RING, at.fr, fill_size)?;
        let completion = Ring::map(fd, xdp::XDP_UMEM_PGOFF_COMPLETION_RING, at.cr, size)?;
        let rx = Ring::map(fd, xdp::XDP_PGOFF_RX_RING, at.rx, size)?;
        let tx = Ring::map(fd, xdp::XDP_PGOFF_TX_RING, at.tx, size)?;

        let mut flags = Bind::XDP_USE_NEED_WAKEUP;
        flags.set(Bind::XDP_USE_SG, binding.multi_buffer);
        flags.set(Bind::XDP_ZEROCOPY, binding.zero_copy == Some(true));
        flags.set(Bind::XDP_COPY, binding.zero_copy == Some(false));
        let address = |flags| SocketAddrXdp::new(flags, binding.interface, binding.queue);
        match owner {
            None => rustix::net::bind(&socket, &address(flags))?,
            Some(owner) => {
                let (addr, shared_umem_fd) = (address(Bind::XDP_SHARED_UMEM), owner.as_fd());
                rustix::net::bind(&socket, &SocketAddrXdpWithSharedUmem { addr, shared_umem_fd })?;
            }
        }
        // A kernel without this option just needs more system calls.
        let _ = set_option(&socket, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, size);
        Ok(Self {
            zero_copy: sockopt::xdp_options(&socket)?
                .contains(XdpOptionsFlags::XDP_OPTIONS_ZEROCOPY),
            socket: Arc::new(socket),
            umem: Arc::clone(umem),
            fill,
            rx,
            tx,
            completion,
            binding,
            receiving: 0,
            sending: 0,
            not_sent: 0,
            rx_refusal: None,
            tx_refusal: None,
        })
    }

    /// Lets the driver take frames from the fill ring.
    fn wake_receiver(&mut self) {
        let woken = rustix::net::recv(&self.socket, &mut [0u8; 0], RecvFlags::DONTWAIT);
        self.rx_refusal = woken.err().filter(|&errno| !is_transient(errno));
    }
}

/// Whether a wake-up failed only because the driver was busy.
fn is_transient(errno: Errno) -> bool {
    matches!(errno, Errno::AGAIN | Errno::INTR | Errno::BUSY)
}

impl Port for Xsk {
    fn fill(&mut self, free: &mut Vec<Addr>, quota: usize) {
        let count = self.fill.room(quota.saturating_sub(self.receiving).min(free.len()));
        if count == 0 {
            return;
        }
        let (kept, umem) = (free.len() - count, &*self.umem);
        self.fill.produce(&free[kept..], |&addr| (umem.frame_of(addr) - umem.start()).into());
        free.truncate(kept);
        self.receiving += count;
        if self.zero_copy && self.fill.needs_wakeup() {
            self.wake_receiver();
        }
    }

    fn receive(&mut self, descriptors: &mut Vec<Descriptor>, most: usize) {
        let start = self.umem.start();
        let descriptor = |entry: &XdpDesc| {
            let offset = entry.addr + (entry.addr >> OFFSET_SHIFT);
            let more = entry.options.contains(XdpDescOptions::XDP_PKT_CONTD);
            Descriptor::new(start + offset as u32, entry.len).continued(more)
        };
        let mut count = self.rx.consume(descriptors, most, descriptor);
        // Linux publishes all of a packet at once.
        while descriptors.last().is_some_and(|last| last.has_more()) && self.rx.waiting(1) > 0 {
            count += self.rx.consume(descriptors, 1, descriptor);
        }
        self.receiving -= count;
        if count == 0 && (self.binding.busy_poll || self.zero_copy && self.fill.needs_wakeup()) {
            self.wake_receiver();
        }
    }

    fn transmit(&mut self, descriptors: &[Descriptor]) -> usize {
        let (descriptors, start) =
            (whole_packets(descriptors, self.tx.room(descriptors.len())), self.umem.start());
        self.tx.produce(descriptors, |descriptor| XdpDesc {
            addr: (descriptor.addr - start).into(),
            len: descriptor.size(),
            options: XdpDescOptions::from_bits_retain(descriptor.has_more().into()),
        });
        self.sending += descriptors.len();
        descriptors.len()
    }

    fn ring_doorbell(&mut self) -> bool {
        // A driver stops when the completion ring is full, and goes on only when it is woken
        // again. So nothing counts as done until the transmit ring is empty.
        self.tx_refusal = None;
        if !self.tx.needs_wakeup() && !self.binding.busy_poll {
            return self.unsent() == 0;
        }
        let mut calls_left = self.sending / SENT_IN_ONE_CALL + 1;
        while calls_left > 0 {
            match rustix::net::send(&self.socket, &[], SendFlags::DONTWAIT) {
                Ok(_) => return self.unsent() == 0,
                // The driver dropped one packet, and the call stopped there.
                Err(Errno::BUSY) if !self.zero_copy => self.not_sent += 1,
                Err(errno) if is_transient(errno) => calls_left -= 1,
                Err(errno) => {
                    self.tx_refusal = Some(errno);
                    break;
                }
            }
        }
        false
    }

    fn refusal(&mut self) -> Option<io::Error> {
        // Its reader may have gone to sleep since.
        if self.rx_refusal.is_some() {
            self.wake_receiver();
        }
        self.tx_refusal.or(self.rx_refusal).map(Into::into)
    }

    fn complete(&mut self, free: &mut Vec<Addr>) {
        let start = self.umem.start();
        self.sending -= self.completion.consume(free, self.sending, |&at| start + at as u32);
    }

    fn frames_held(&self) -> (usize, usize) {
        (self.receiving, self.sending)
    }

    fn unsent(&mut self) -> usize {
        let size = self.binding.ring_size as usize;
        size - self.tx.room(size)
    }

    fn may_sleep(&mut self) -> bool {
        self.rx.waiting(1) == 0
    }

    fn signal(&self) -> &Arc<OwnedFd> {
        &self.socket
    }

    fn is_zero_copy(&self) -> bool {
        self.zero_copy
    }

    fn losses(&self) -> Losses {
        let ours = Losses { not_sent: self.not_sent, ..Losses::default() };
        let Ok(kernel) = sockopt::xdp_statistics(&self.socket) else { return ours };
        // One counter has both causes. Only a lack of frames also moves a second, which a
        // zero-copy driver moves without losing anything.
        let no_frame = match self.binding.multi_buffer {
            true => kernel.rx_dropped,
            false => kernel.rx_dropped.min(kernel.rx_fill_ring_empty_descs.unwrap_or(0)),
        };
        let ring_full = kernel.rx_ring_full.unwrap_or(0);
        Losses { ring_full, no_frame, too_long: kernel.rx_dropped - no_frame, ..ours }
    }
}

fn register(socket: &OwnedFd, umem: &Umem, unaligned: bool) -> io::Result<()> {
    let mut flags = XdpUmemRegFlags::empty();
    flags.set(XdpUmemRegFlags::XDP_UMEM_UNALIGNED_CHUNK_FLAG, unaligned);
    let request = XdpUmemReg {
        addr: umem.arena().base().expose_provenance() as u64 + u64::from(umem.start()),
        len: umem.size().into(),
        chunk_size: umem.frame_size(),
        headroom: 0,
        flags,
        tx_metadata_len: 0,
    };
    Ok(sockopt::set_xdp_umem_reg(socket, request)?)
}

/// For the options that rustix lacks.
fn set_option(socket: &OwnedFd, level: i32, name: i32, value: u32) -> io::Result<()> {
    let (pointer, len) = ((&raw const value).cast(), size_of_val(&value) as libc::socklen_t);
    // SAFETY: the kernel only reads `value`, whose size it is given.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
