//! Changing an interface's settings so that any later process can put them back.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::netlink::{Request, Socket, text, u32_at};
use super::{Link, Sysfs, sys};

/// A setting of an interface. Its value is a number, which for a switch is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The flag that `ip link set promisc` sets.
    Promiscuous,
    /// Whether the card takes 802.1Q tags off.
    StripsTags,
    /// Whether it takes 802.1ad tags off.
    StripsServiceTags,
    /// Whether Linux joins the packets of a flow as they arrive.
    Gro,
    /// Whether the card joins packets by LRO.
    Lro,
    /// Whether it does by hardware GRO.
    HardwareGro,
    /// `napi_defer_hard_irqs`
    DeferInterrupts,
    /// `gro_flush_timeout`
    FlushTimeout,
}

impl Setting {
    /// Every one.
    pub const ALL: [Self; 8] = [
        Self::Promiscuous,
        Self::StripsTags,
        Self::StripsServiceTags,
        Self::Gro,
        Self::Lro,
        Self::HardwareGro,
        Self::DeferInterrupts,
        Self::FlushTimeout,
    ];

    /// What `ip`, ethtool's list of features or sysfs calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Promiscuous => "promisc",
            Self::StripsTags => "rx-vlan-hw-parse",
            Self::StripsServiceTags => "rx-vlan-stag-hw-parse",
            Self::Gro => "rx-gro",
            Self::Lro => "rx-lro",
            Self::HardwareGro => "rx-gro-hw",
            Self::DeferInterrupts => "napi_defer_hard_irqs",
            Self::FlushTimeout => "gro_flush_timeout",
        }
    }

    /// The key of the note that has its earlier value.
    fn key(self) -> String {
        format!("undo-{}", self.name())
    }
}

impl Link {
    /// A setting's value now.
    pub fn setting(&self, setting: Setting) -> io::Result<u32> {
        match setting {
            Setting::Promiscuous => Ok(Self::by_index(self.index)?.is_promiscuous.into()),
            Setting::DeferInterrupts | Setting::FlushTimeout => {
                Sysfs::of(self)?.read(setting.name())?.parse().map_err(io::Error::other)
            }
            _ => Ok(Feature::of(self, setting)?.is_some_and(|feature| feature.is_on).into()),
        }
    }

    /// Changes a setting, after noting its value `before` for [`restore`](Self::restore), and says whether
    /// it had another value. The error's kind is `Unsupported` if the driver keeps it as it is.
    pub fn change(&self, setting: Setting, before: u32, value: u32) -> io::Result<bool> {
        if before == value {
            return Ok(false);
        }
        let is_noted = Self::by_index(self.index)?.notes(&setting.key()).next().is_some();
        if !is_noted {
            self.add_note(&setting.key(), before)?;
        }
        let changed =
            self.set(setting, value).and_then(|()| match self.setting(setting)? == value {
                true => Ok(true),
                false => {
                    Err(io::Error::new(io::ErrorKind::Unsupported, "the driver keeps it as it is"))
                }
            });
        if changed.is_err() && !is_noted {
            // Linux would remember the request, and apply it once it can.
            let _ = self.set(setting, before);
            self.remove_note(&setting.key(), before)?;
        }
        changed
    }

    /// Notes for [`restore`](Self::restore) the value that a setting had until Linux changed it.
    pub fn note_change(&self, setting: Setting, before: u32) -> io::Result<()> {
        let is_noted = Self::by_index(self.index)?.notes(&setting.key()).next().is_some();
        if is_noted { Ok(()) } else { self.add_note(&setting.key(), before) }
    }

    /// Whether it had a [`change`](Self::change) to undo when it was asked for.
    pub fn is_changed(&self) -> bool {
        Setting::ALL.iter().any(|setting| self.notes(&setting.key()).next().is_some())
    }

    /// Undoes any process's [`change`](Self::change) that it had when it was asked for.
    pub fn restore(&self, setting: Setting) -> io::Result<()> {
        let key = setting.key();
        self.notes(&key).try_for_each(|before| {
            // In this order, a process that changes it again at once makes a note of its own.
            self.remove_note(&key, before)?;
            self.set(setting, before).inspect_err(|_| _ = self.add_note(&key, before))
        })
    }

    fn set(&self, setting: Setting, value: u32) -> io::Result<()> {
        match setting {
            Setting::Promiscuous => {
                let flag = libc::IFF_PROMISC as u32;
                let structure = [0, self.index, flag * value.min(1), flag].map(u32::to_ne_bytes);
                Socket::new()?.execute(Request::get(libc::RTM_SETLINK, structure.as_flattened()))
            }
            Setting::DeferInterrupts | Setting::FlushTimeout => {
                Sysfs::of(self)?.write(setting.name(), &value.to_string())
            }
            _ => Feature::of(self, setting)?.map_or(Ok(()), |it| it.set(self, value != 0)),
        }
    }
}

/// One of ethtool's features. Their names are stable, and their numbers are not.
struct Feature {
    number: usize,
    /// How many words of 32 features there are.
    words: usize,
    is_on: bool,
}

impl Feature {
    fn of(link: &Link, setting: Setting) -> io::Result<Option<Self>> {
        const GET_NAMES: [u32; 2] = [0x1b, 4];
        const GET_FEATURES: u32 = 0x3a;
        let socket = Socket::new()?;
        let names = sys::ethtool(&socket, &link.raw_name, &GET_NAMES)?;
        let count = u32_at(names.bytes(), 8).unwrap_or(0) as usize;
        let mut names = names.bytes()[12..].chunks(32).take(count);
        let Some(number) = names.position(|it| text(it) == setting.name()) else { return Ok(None) };
        let words = count.div_ceil(32);
        let reply = sys::ethtool(&socket, &link.raw_name, &[GET_FEATURES, words as u32])?;
        // Each word comes as those available, requested, active and fixed.
        let active = u32_at(reply.bytes(), 8 + number / 32 * 16 + 8).unwrap_or(0);
        Ok(Some(Self { number, words, is_on: active >> (number % 32) & 1 == 1 }))
    }

    fn set(&self, link: &Link, on: bool) -> io::Result<()> {
        const SET_FEATURES: u32 = 0x3b;
        // Each word goes as those that are meant, and their values.
        let mut blocks = vec![[0; 2]; self.words];
        blocks[self.number / 32] = [1, u32::from(on)].map(|bit| bit << (self.number % 32));
        let request = [&[SET_FEATURES, self.words as u32], blocks.as_flattened()].concat();
        sys::ethtool(Socket::new()?, &link.raw_name, &request).map(drop)
    }
}

/// Keeps an interface promiscuous until it is dropped or the process ends, in whatever way.
#[derive(Debug)]
pub struct Promiscuous {
    _socket: OwnedFd,
}

impl Promiscuous {
    /// Needs `CAP_NET_RAW`.
    pub fn new(link: &Link) -> io::Result<Self> {
        // With no protocol it receives nothing.
        let (family, flags) = (AddressFamily::PACKET, SocketFlags::CLOEXEC);
        let socket = socket_with(family, SocketType::RAW, flags, None)?;
        sys::hear_everything(&socket, link.index)?;
        Ok(Self { _socket: socket })
    }
}
