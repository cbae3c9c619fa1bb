//! Every system call, behind functions that are safe to call with any arguments.
//!
//! An attribute structure here is a prefix of one member of `union bpf_attr`. None has implicit
//! padding, because the kernel refuses stray bytes in fields that it does not expect.

#![allow(unsafe_code)]

mod cgroup;
mod cpus;
mod link;
mod map;
pub mod memlock;
mod object;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod os;
mod program;
mod query;

pub use cgroup::{attach_program, detach_program};
pub use cpus::{POSSIBLE, possible_cpus};
pub use link::{attach_tracing, create_link, detach_link, update_link};
pub use map::{MapFd, MapRequest};
pub use object::{
    LinkInfo, LinkTarget, ObjectKind, ProgramInfo, by_id, id, link_info, main_function, map_types,
    module_types, next_id, open_pinned, pin, program_info, types_by_id,
};
pub use os::{
    Affinity, Fd, Mapping, Namespace, has_perfmon, is_bpf_file_system, is_byte_locked, lock_byte,
    open_directory, open_packet_socket, open_perf_output, page_size, release, wait_readable,
};
pub use program::{
    DebugInfo, ProgramRequest, load_btf, load_program, repeat_test_run, test_run, timed_test_run,
};
pub use query::{TCX, query_programs, query_tcx};

use crate::Errno;

type Result<T> = std::result::Result<T, Errno>;

/// The `bpf(2)` commands in use.
#[derive(Clone, Copy)]
enum Command {
    MapCreate = 0,
    MapLookup = 1,
    MapUpdate = 2,
    MapDelete = 3,
    MapNextKey = 4,
    ProgramLoad = 5,
    Pin = 6,
    OpenPinned = 7,
    ProgramAttach = 8,
    ProgramDetach = 9,
    TestRun = 10,
    ProgramNextId = 11,
    MapNextId = 12,
    ProgramById = 13,
    MapById = 14,
    Info = 15,
    ProgramQuery = 16,
    RawTracepointOpen = 17,
    BtfLoad = 18,
    BtfById = 19,
    MapPop = 21,
    MapFreeze = 22,
    BtfNextId = 23,
    MapLookupBatch = 24,
    LinkCreate = 28,
    LinkUpdate = 29,
    LinkById = 30,
    LinkNextId = 31,
    LinkDetach = 34,
}

/// The kernel wants a null pointer for whatever is absent, such as a queue's key.
fn address<T>(items: &[T]) -> u64 {
    if items.is_empty() { 0 } else { items.as_ptr().expose_provenance() as u64 }
}

fn address_mut<T>(items: &mut [T]) -> u64 {
    if items.is_empty() { 0 } else { items.as_mut_ptr().expose_provenance() as u64 }
}

fn count<T>(items: &[T]) -> Result<u32> {
    items.len().try_into().map_err(|_| Errno::E2BIG)
}

/// As much of a name as the kernel takes, in the characters that it allows.
fn short_name(name: &str) -> [u8; 16] {
    let mut short = [0; 16];
    for (place, byte) in short[..15].iter_mut().zip(name.bytes()) {
        *place = if byte.is_ascii_alphanumeric() || byte == b'.' { byte } else { b'_' };
    }
    short
}
