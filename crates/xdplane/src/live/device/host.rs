//! A real interface, used through AF_XDP.

use crate::types::bail;
use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use xdplane_abi::remedy::Remedy;
use xdplane_io::host::{self, Link, Sysfs, Tap, TapQueue, XdpMode};
use xdplane_io::port::{Binding, Port, Umem, Xsk};
use xdplane_kernel::{Origin, Steering};

use super::errors::{cannot_bind, from_kernel, kind_of, system};
use super::nic_settings::NicSettings;
use super::zero_copy::{self, Choice, Conditions};
use super::{Device, HostStack, LinkState, RELEASE_TIME, RxPath};
use crate::attach::{Interface, Mode, Occupant, redirect_targets};
use crate::live::settings::Settings;
use crate::{Error, ErrorKind, Result};

const RETRY_AFTER: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(in crate::live) struct HostDevice {
    /// Its original name, so that users still find the interface after it is renamed.
    name: String,
    interface: Interface,
    namespace: u64,
    sysfs: Option<Sysfs>,
    steering: Option<Steering>,
    /// Present while the interface is acquired.
    nic_settings: Option<NicSettings>,
    /// Whether any socket is zero-copy. `None` until one has been allowed to be.
    is_zero_copy: Option<bool>,
    /// Whether the steering program is in place. A program in the kernel may take precedence.
    is_steering: bool,
    reattachments: u32,
    /// The packets that earlier steering programs dropped on unbound queues.
    unclaimed: u64,
    tap: Option<Tap>,
}

impl HostDevice {
    pub fn named(name: &str) -> Result<Self> {
        Self::new(Interface::named(name)?)
    }

    pub fn numbered(index: u32) -> Result<Self> {
        Self::new(Interface { link: Link::by_index(index).map_err(system)? })
    }

    fn new(interface: Interface) -> Result<Self> {
        if !interface.link.is_ethernet {
            let problem =
                "it is not an Ethernet interface, and AF_XDP carries only Ethernet frames";
            return Err(Error::new(ErrorKind::Unsupported, problem).about(interface.name()));
        }
        let namespace = host::namespace_id().map_err(system)?;
        Ok(Self {
            name: interface.name().into(),
            sysfs: Sysfs::of(&interface.link).ok(),
            interface,
            namespace,
            steering: None,
            nic_settings: None,
            is_zero_copy: None,
            is_steering: false,
            reattachments: 0,
            unclaimed: 0,
            tap: None,
        })
    }

    /// In another namespace, its ifindex would mean a different interface.
    fn check_namespace(&self) -> Result<()> {
        if host::namespace_id().map_err(system)? == self.namespace {
            return Ok(());
        }
        bail!(
            BadArgument,
            "it is in another network namespace; call from a thread that is in there"
        )
    }

    fn occupant(&self) -> Option<Occupant> {
        self.interface.occupants().into_iter().find(|program| program.mode() != Mode::Offloaded)
    }

    fn steering(&mut self) -> Result<&mut Steering> {
        let gone = || Error::new(ErrorKind::Io, "it has been given back to the host");
        self.steering.as_mut().ok_or_else(gone)
    }

    /// Reads the interface again, and puts the steering program back if it can. False if the
    /// interface is gone.
    fn refresh(&mut self) -> Result<bool> {
        let Some(interface) = Interface::at(self.index())? else { return Ok(false) };
        self.interface = interface;
        let mut attached = self.interface.link.xdp.first().map(|program| program.id);
        if let Some(steering) = &mut self.steering {
            // An attachment that took precedence may have left a dummy program behind.
            let may_displace =
                !self.is_steering && steering.mode() != Some(xdplane_kernel::Mode::Generic);
            if let Some(dummy) = may_displace.then(|| self.interface.dummy()).flatten() {
                redirect_targets::remove_dummy(&self.interface, dummy)?;
                attached = None;
            }
            self.is_steering = steering.resume(attached).map_err(from_kernel)?;
            self.reattachments += u32::from(self.is_steering && attached.is_none());
            // Another tool's program has gone, and its map of sockets with it.
            if !self.is_steering && matches!(steering.origin(), Origin::Program { .. }) {
                self.drop_steering();
            }
        }
        if let Some(nic_settings) = self.nic_settings.as_mut().filter(|_| self.is_steering) {
            nic_settings.renew(&self.interface);
        }
        Ok(true)
    }

    fn drop_steering(&mut self) {
        self.unclaimed = self.unclaimed();
        self.steering = None;
    }

    /// Generic XDP has no zero-copy, and a device cannot write a frame that crosses pages.
    fn may_be_zero_copy(&self, settings: &Settings) -> bool {
        settings.frame_size.is_power_of_two()
            && self.is_zero_copy != Some(false)
            && settings.mode != Some(Mode::Generic)
            && self.interface.link.program(XdpMode::Generic).is_none()
            && self.interface.link.kind.is_none()
            && !self.interface.delegates_xdp()
            && self.interface.link.has_zero_copy() != Some(false)
    }

    fn choose_zero_copy(&mut self, settings: &Settings) -> Result<Option<bool>> {
        let is_generic = settings.mode == Some(Mode::Generic)
            || self.interface.link.program(XdpMode::Generic).is_some();
        // Some drivers would bind such a socket, and then refuse every wake-up.
        if settings.zero_copy == Some(true) && is_generic {
            bail!(
                Unsupported,
                "zero-copy needs native XDP, and this is generic; leave out {}",
                Remedy::ZeroCopy
            );
        }
        let conditions = Conditions {
            asked: settings.zero_copy,
            is_possible: self.may_be_zero_copy(settings),
            has_program: self.mode() == Some(Mode::Native),
        };
        Ok(match zero_copy::choose(conditions) {
            Choice::Copy => Some(false),
            Choice::Either => None,
            Choice::ZeroCopy => Some(true),
            // Another process's program will do. If it is detached, the next wake-up fails.
            Choice::AttachFirst if self.occupant().is_some_and(|it| !it.is_helper()) => Some(true),
            Choice::AttachFirst => {
                self.steering = Some(self.attach(false, Some(Mode::Native))?);
                self.refresh().map(|_| Some(true))?
            }
        })
    }

    /// A socket gets only packets that came in on its own interface, as the program saw it.
    fn choose_mode(&self, settings: &Settings, notify: &dyn Fn(String)) -> Result<Option<Mode>> {
        const CAUSE: &str = "a native program would run on its ports, whose packets cannot reach \
                             its AF_XDP sockets";
        if !self.interface.delegates_xdp() {
            return Ok(settings.mode);
        }
        let fix: &str = match settings.mode {
            Some(Mode::Native) => {
                &format!("leave out {}, or name the ports themselves", Remedy::NativeMode)
            }
            _ if self.interface.link.program(XdpMode::Native).is_some() => {
                "detach the one that it has"
            }
            Some(mode) => return Ok(Some(mode)),
            None => {
                notify(format!("XDP runs in generic mode, which is slower: {CAUSE}"));
                return Ok(Some(Mode::Generic));
            }
        };
        bail!(Unsupported, "{CAUSE}; {fix}")
    }

    fn attach(&mut self, alone: bool, mut mode: Option<Mode>) -> Result<Steering> {
        use xdplane_kernel::Errno as Kernel;
        let deadline = Instant::now() + RELEASE_TIME;
        loop {
            self.state()?;
            let mut occupant = self.occupant();
            if let Some(dummy) = occupant.take_if(|it| it.is_helper()) {
                if mode.replace(Mode::Native) == Some(Mode::Generic) {
                    bail!(
                        Unsupported,
                        "an attachment redirects to it natively, and would lose those packets; \
                         leave out {}",
                        Remedy::GenericMode
                    );
                }
                redirect_targets::remove_dummy(&self.interface, dummy.id())?;
            }
            let mode = mode.map(Mode::for_kernel).transpose()?;
            let attempt = match &occupant {
                Some(program) if !alone => {
                    Steering::join(program.id()).map(|joined| joined.resuming_in(mode))
                }
                _ => crate::attach::nic_settings::recording_offloads(&self.interface, || {
                    Steering::with_explanation(self.index(), mode, &self.interface.refusal_probe())
                }),
            };
            let error = match attempt {
                Ok(steering) => return Ok(steering),
                Err(error) => error,
            };
            // Another process has just attached or detached, or is exiting and still has its link.
            let is_ours = occupant.as_ref().is_none_or(|it| it.name() == Some("xdplane_direct"));
            let may_pass = error.errno() == Some(Kernel::ENOENT)
                || is_ours && matches!(error.errno(), Some(Kernel::EBUSY | Kernel::EEXIST));
            let has_time = Instant::now() < deadline;
            match occupant {
                _ if has_time && may_pass => thread::sleep(RETRY_AFTER),
                Some(program) if has_time && program.wait_for_detach() => {}
                Some(program) => return Err(program.conflict(self.name())),
                None => return Err(from_kernel(error)),
            }
        }
    }
}

impl Device for HostDevice {
    fn name(&self) -> &str {
        &self.name
    }

    fn index(&self) -> u32 {
        self.interface.index()
    }

    fn is_real(&self) -> bool {
        true
    }

    fn is_veth(&self) -> bool {
        self.interface.is_over_veth()
    }

    fn state(&mut self) -> Result<Option<LinkState>> {
        self.check_namespace()?;
        let was_steering = self.is_steering;
        let mut exists = self.refresh()?;
        // If our program was detached just after the read, it would look like another's.
        if was_steering && !self.is_steering {
            exists = self.refresh()?;
        }
        let Link { mtu, is_up, has_carrier, .. } = self.interface.link;
        let host::Queues { rx: queues, tx: tx_queues } =
            self.interface.link.queues_in(self.sysfs.as_ref());
        let is_up = is_up && has_carrier;
        Ok(exists.then_some(LinkState {
            mtu,
            queues,
            tx_queues,
            reattachments: self.reattachments,
            is_up,
        }))
    }

    /// virtio_net turns on a spare pair of queues for each CPU to send on, and they receive too.
    fn queues_to_expect(&self, queues: u32) -> u32 {
        let grows = self.interface.link.driver().is_some_and(|driver| driver == "virtio_net");
        if grows { queues.max(self.interface.link.most_queues.rx) } else { queues }
    }

    /// A queue that is bound before there is a program can never be zero-copy.
    fn expect_program(&mut self, settings: &Settings) {
        let is_wanted = settings.zero_copy.is_none() && self.may_be_zero_copy(settings);
        if is_wanted && self.steering.is_none() && self.occupant().is_none() {
            self.steering = self.attach(true, Some(Mode::Native)).ok();
            let _ = self.refresh();
        }
    }

    fn open(
        &mut self,
        queue: u32,
        umem: &Arc<Umem>,
        multi_buffer: bool,
        settings: &Settings,
        timeout: Duration,
    ) -> Result<Box<dyn Port>> {
        self.check_namespace()?;
        let binding = Binding {
            interface: self.interface.index(),
            queue,
            ring_size: settings.ring_size,
            fill_size: settings.receive_quota(),
            zero_copy: self.choose_zero_copy(settings)?,
            multi_buffer,
            unaligned: settings.unaligned,
            busy_poll: settings.busy_poll,
        };
        let deadline = Instant::now() + timeout;
        loop {
            match Xsk::bind(umem, binding) {
                Ok(socket) => {
                    if binding.zero_copy != Some(false) && self.is_zero_copy != Some(true) {
                        self.is_zero_copy = Some(socket.is_zero_copy());
                    }
                    return Ok(Box::new(socket));
                }
                Err(cause) => match Errno::from_io_error(&cause) {
                    Some(Errno::BUSY | Errno::NOBUFS) if Instant::now() < deadline => {
                        thread::sleep(RETRY_AFTER);
                    }
                    _ => return Err(cannot_bind(&cause, &binding, umem)),
                },
            }
        }
    }

    fn acquire(
        &mut self,
        alone: bool,
        settings: &Settings,
        notify: &dyn Fn(String),
    ) -> Result<RxPath> {
        if self.steering.is_none() {
            let mode = self.choose_mode(settings, notify)?;
            let steering = self.attach(alone, mode)?;
            if let Some(reason) = steering.fallback() {
                notify(format!("XDP runs in generic mode, which is slower: {reason}"));
            }
            self.steering = Some(steering);
        }
        self.state()?;
        let is_ours = self.is_steering && *self.steering()?.origin() == Origin::Own;
        if let Some(program) = self.occupant().filter(|_| alone && !is_ours) {
            return Err(program.conflict(self.name()));
        }
        if self.nic_settings.is_none() {
            self.nic_settings = Some(NicSettings::new(&self.interface, settings, notify)?);
        }
        Ok(self.rx_path().unwrap_or(RxPath::Direct))
    }

    fn set_promiscuous(&mut self) -> Result<()> {
        self.nic_settings
            .as_mut()
            .map_or(Ok(()), |nic_settings| nic_settings.set_promiscuous(&self.interface))
    }

    fn steer(&mut self, queue: u32, to: Option<BorrowedFd<'_>>) -> Result<()> {
        let steering = self.steering()?;
        to.map_or_else(|| steering.remove(queue), |fd| steering.insert(queue, fd))
            .map_err(from_kernel)
    }

    fn set_closed(&mut self, closed: bool) -> Result<()> {
        self.steering()?.set_closed(closed).map_err(from_kernel)
    }

    /// A zero-copy socket stays bound, and needs the program to send.
    fn release(&mut self) {
        if self.check_namespace().is_err() {
            self.nic_settings = None;
            return self.drop_steering();
        }
        // A program may have taken precedence just now.
        let _ = self.nic_settings.is_some().then(|| self.refresh());
        let direct = self.steering.as_ref().filter(|_| self.rx_path() == Some(RxPath::Direct));
        let queues = self.interface.link.most_queues.rx;
        let is_last = direct.map(|steering| !steering.has_sockets(queues).unwrap_or(false));
        let is_own = self.steering.as_ref().is_some_and(|it| *it.origin() == Origin::Own);
        // Only xdplane's programs take precedence, and they restore the settings when detached.
        let is_displaced = is_own && !self.is_steering && self.occupant().is_some();
        if let Some(nic_settings) = self.nic_settings.take() {
            nic_settings.end(self.index(), is_last.or(is_displaced.then_some(false)));
        }
        if self.is_zero_copy == Some(true) || self.steering.is_none() {
            return;
        }
        self.drop_steering();
        if is_last == Some(true)
            && self.refresh().is_ok()
            && redirect_targets::is_output(&self.interface)
        {
            self.occupant().map(|program| program.wait_for_detach());
            let _ = redirect_targets::reconcile();
        }
    }

    fn close(&mut self) {
        self.is_zero_copy = None;
        self.release();
    }

    fn unclaimed(&self) -> u64 {
        self.unclaimed + self.steering.as_ref().map_or(0, Steering::unclaimed)
    }

    fn host_stacks(&mut self, workers: usize) -> Result<Vec<Box<dyn HostStack>>> {
        self.check_namespace()?;
        let tap = Tap::open(&self.interface.link, workers).map_err(|cause| {
            let fix = format!(
                "passing packets to the host needs CAP_NET_ADMIN, /dev/net/tun and tc's mirred \
                 action; {} and {} do not",
                Remedy::PassDrop,
                Remedy::PassInterface
            );
            Error::new(kind_of(&cause), format!("{cause}; {fix}"))
        })?;
        let tap = self.tap.insert(tap);
        Ok((0..workers).map(|worker| Box::new(tap.queue(worker)) as Box<dyn HostStack>).collect())
    }

    fn rx_path(&self) -> Option<RxPath> {
        let is_direct =
            self.is_steering && !matches!(self.steering.as_ref()?.origin(), Origin::Program { .. });
        let other = (!is_direct).then(|| self.occupant()).flatten();
        self.steering
            .as_ref()
            .map(|_| other.map_or(RxPath::Direct, |it| RxPath::Program(it.to_string())))
    }

    fn mode(&self) -> Option<Mode> {
        self.steering.as_ref().and_then(|_| self.occupant()).map(|program| program.mode())
    }
}

impl HostStack for TapQueue {
    fn take(&self, packet: &[u8]) -> bool {
        self.write(&[IoSlice::new(packet)]).is_ok()
    }
}
