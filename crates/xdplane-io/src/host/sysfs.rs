//! An interface's directory in sysfs.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, Dir, Mode, OFlags, openat};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

use super::{Link, Queues};

/// An interface's directory, which it keeps through a change of name.
#[derive(Debug)]
pub struct Sysfs(OwnedFd);

impl Sysfs {
    /// `/sys` shows the network namespace of whoever mounted it. Where that is another, this
    /// mounts one that no path leads to, which needs `CAP_SYS_ADMIN`.
    pub fn of(link: &Link) -> io::Result<Self> {
        let path = format!("class/net/{}", link.name);
        let shared = open_directory(CWD, &format!("/sys/{path}")).map(Self);
        if let Some(shared) = shared.ok().filter(|it| it.describes(link)) {
            return Ok(shared);
        }
        let context = mount::fsopen("sysfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_create(&context)?;
        let root =
            mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        open_directory(root, &path).map(Self)
    }

    fn describes(&self, link: &Link) -> bool {
        let address = link.mac.map(|byte| format!("{byte:02x}")).join(":");
        let has = |file, expected: &str| self.read(file).is_ok_and(|it| it == expected);
        has("ifindex", &link.index.to_string()) && has("address", &address)
    }

    /// The queues that are in use now. `None` once the interface has gone.
    pub fn queues(&self) -> Option<Queues> {
        let mut queues = Queues { rx: 0, tx: 0 };
        for entry in Dir::new(open_directory(&self.0, "queues").ok()?).ok()? {
            let entry = entry.ok()?;
            let name = entry.file_name().to_bytes();
            queues.rx += u32::from(name.starts_with(b"rx-"));
            queues.tx += u32::from(name.starts_with(b"tx-"));
        }
        (queues.rx > 0 && queues.tx > 0).then_some(queues)
    }

    pub(super) fn read(&self, file: &str) -> io::Result<String> {
        Ok(io::read_to_string(self.open(file, OFlags::RDONLY)?)?.trim_end().into())
    }

    pub(super) fn write(&self, file: &str, text: &str) -> io::Result<()> {
        self.open(file, OFlags::WRONLY)?.write_all(text.as_bytes())
    }

    fn open(&self, file: &str, access: OFlags) -> io::Result<File> {
        Ok(openat(&self.0, file, access | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}

fn open_directory(within: impl AsFd, path: &str) -> io::Result<OwnedFd> {
    Ok(openat(within, path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}
