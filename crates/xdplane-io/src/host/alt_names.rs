//! Numbers that are kept on an interface, as alternative names such as `undo-rxvlan.1.4`.
//!
//! Such a note outlives a process that is killed, and ends with the interface or a reboot, just as
//! the change that it records does. It needs no file system, and no privilege but `CAP_NET_ADMIN`.

use std::io;

use super::link::structure;
use super::netlink::{Request, Socket};
use super::{Link, while_trying};

const ADD_NAME: u16 = 108;
const REMOVE_NAME: u16 = 109;

impl Link {
    /// The numbers that it had under a key when it was asked for.
    pub fn notes(&self, key: &str) -> impl Iterator<Item = u32> {
        self.other_names.iter().filter_map(move |name| number_in(name, key))
    }

    /// Adds a number under a key, unless it is there.
    pub fn add_note(&self, key: &str, number: u32) -> io::Result<()> {
        // No two interfaces can have the same name.
        match self.change_alt_name(ADD_NAME, &format!("{key}.{number}.{}", self.index)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            added => added.map_err(while_trying("add an alternative name")),
        }
    }

    /// Removes a number from under a key, if it is there.
    pub fn remove_note(&self, key: &str, number: u32) -> io::Result<()> {
        let names = Self::by_index(self.index)?.other_names;
        let mut names = names.iter().filter(|name| number_in(name, key) == Some(number));
        names.try_for_each(|name| match self.change_alt_name(REMOVE_NAME, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(while_trying("remove an alternative name")),
        })
    }

    fn change_alt_name(&self, kind: u16, name: &str) -> io::Result<()> {
        let name = |names: Request| names.with_text(libc::IFLA_ALT_IFNAME, name);
        let request = Request::get(kind, &structure(self.index, 0));
        Socket::new()?.execute(request.with_nested(libc::IFLA_PROP_LIST, name))
    }
}

fn number_in(name: &str, key: &str) -> Option<u32> {
    name.strip_prefix(key)?.strip_prefix('.')?.split_once('.')?.0.parse().ok()
}
