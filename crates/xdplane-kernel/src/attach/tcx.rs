//! The tc hooks of Linux 6.6 and later, which take programs through links.

use crate::{Errno, Error, Link, ProgramHandle, Result, sys};

/// A program on a tcx hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcxProgram {
    /// Its id.
    pub id: u32,
    /// The id of the link that holds it, if one does.
    pub link: Option<u32>,
}

impl TcxProgram {
    /// Those on one hook of an interface, in the order that they run. `None` if Linux lacks tcx.
    pub fn all(ifindex: u32, egress: bool) -> Result<Option<Vec<TcxProgram>>> {
        let program = |(id, link)| TcxProgram { id, link: (link != 0).then_some(link) };
        match sys::query_tcx(ifindex, sys::TCX[usize::from(egress)]) {
            Ok(found) => Ok(Some(found.into_iter().map(program).collect())),
            Err(Errno::EINVAL) => Ok(None),
            Err(errno) => Err(Error::system("list the tc programs", errno)),
        }
    }
}

impl Link {
    /// Attaches a tc program to an interface of the calling thread's network namespace. It runs
    /// after the tcx programs that are there, and before any filter of a clsact qdisc.
    pub fn tcx(program: &ProgramHandle, ifindex: u32, egress: bool) -> Result<Link> {
        let link = sys::create_link(&program.0, ifindex, sys::TCX[usize::from(egress)], 0);
        link.map(Link).map_err(|errno| {
            let hint = match errno {
                Errno::EEXIST => Some("this very program is there already"),
                Errno::ERANGE => Some("a hook takes 63 programs"),
                Errno::EINVAL => Some("that needs Linux 6.6"),
                _ => None,
            };
            Error::with_hint("attach through tcx", errno, hint)
        })
    }
}
