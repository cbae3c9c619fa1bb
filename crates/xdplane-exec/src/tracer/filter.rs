//! The seccomp filters that pick the system calls at which the command stops.
//!
//! They only save time: each handler decides for itself whether a call is its business.

use std::ops::Range;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::paths;
use crate::kernel::FREQUENT_COMMANDS;
use crate::sys::ptrace::AUDIT_ARCH_X86_64;

/// A routing socket is moved to one of these descriptors, so that no other socket is slowed.
pub(super) const NETLINK_DESCRIPTORS: Range<u32> = 960..1024;

const TRACE: u32 = libc::SECCOMP_RET_TRACE;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
/// The numbers of `bpf` in the 32-bit calling conventions, which are not answered.
const I386_BPF: u32 = 357;
const X32_BPF: i64 = 0x4000_0000 | libc::SYS_bpf;

/// Linux runs a filter only for the calls whose arguments it tests. So these, which are the most
/// frequent, are left to [`for_loaders`] wherever that is used.
const PLAIN_TRANSFERS: [i64; 2] = [libc::SYS_read, libc::SYS_write];

/// An argument's index, a jump that tests its low half, the operand, and the outcome that is needed.
type Test = (u32, u32, u32, bool);

fn within(argument: u32, Range { start, end }: Range<u32>) -> [Test; 2] {
    [(argument, libc::BPF_JGE, start, true), (argument, libc::BPF_JGE, end, false)]
}

struct Filter(Vec<sock_filter>);

impl Filter {
    fn new() -> Self {
        let mut this = Self(Vec::new());
        this.load(4);
        this.add(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, [4, 0]);
        this.load(0);
        this.add(BPF_JMP | BPF_JEQ, I386_BPF, [0, 1]);
        this.add(BPF_RET, REFUSE, [0, 0]);
        this.add(BPF_RET, ALLOW, [0, 0]);
        this.load(0);
        this.rule(X32_BPF, &[], REFUSE);
        this
    }

    fn add(&mut self, code: u32, k: u32, [jt, jf]: [u8; 2]) {
        self.0.push(sock_filter { code: code as u16, jt, jf, k });
    }

    fn load(&mut self, offset: u32) {
        self.add(BPF_LD | BPF_W | BPF_ABS, offset, [0, 0]);
    }

    /// Takes an action on a call that passes every test, and allows it otherwise.
    fn rule(&mut self, call: i64, tests: &[Test], action: u32) {
        self.add(BPF_JMP | BPF_JEQ, call as u32, [0, 2 * tests.len() as u8 + 2]);
        for (left, &(argument, jump, operand, needed)) in (0..tests.len() as u8).rev().zip(tests) {
            let out = 2 * left + 1;
            self.load(16 + 8 * argument);
            self.add(BPF_JMP | jump, operand, if needed { [0, out] } else { [out, 0] });
        }
        self.add(BPF_RET, action, [0, 0]);
        self.add(BPF_RET, ALLOW, [0, 0]);
    }

    fn trace(&mut self, calls: impl IntoIterator<Item = i64>, tests: &[Test]) {
        calls.into_iter().for_each(|call| self.rule(call, tests, TRACE));
    }

    fn finish(mut self) -> Vec<sock_filter> {
        self.add(BPF_RET, ALLOW, [0, 0]);
        self.0
    }
}

/// For a command that stops at every call. It keeps `bpf` from Linux even if we miss one.
pub(super) fn backstop() -> Vec<sock_filter> {
    let mut filter = Filter::new();
    filter.rule(libc::SYS_bpf, &[], REFUSE);
    filter.finish()
}

/// For every process. Without a tracer, the calls that it picks fail with `ENOSYS`.
pub(super) fn general(redirects_paths: bool, notifies: bool) -> Vec<sock_filter> {
    use libc::*;
    let equals = |argument, value: i32| (argument, BPF_JEQ, value as u32, true);
    let mut filter = Filter::new();
    if notifies {
        let count = FREQUENT_COMMANDS.len() as u8;
        filter.add(BPF_JMP | BPF_JEQ, SYS_bpf as u32, [0, count + 3]);
        filter.load(16);
        for (left, command) in (1..=count).rev().zip(FREQUENT_COMMANDS) {
            filter.add(BPF_JMP | BPF_JEQ, command, [left, 0]);
        }
        filter.add(BPF_RET, TRACE, [0, 0]);
        filter.add(BPF_RET, SECCOMP_RET_USER_NOTIF, [0, 0]);
    }
    let transfers = [SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg];
    let plain = PLAIN_TRANSFERS.into_iter().filter(|_| redirects_paths);
    filter.trace(transfers.into_iter().chain(plain), &within(0, NETLINK_DESCRIPTORS));
    let is_shared_file =
        [(3, BPF_JSET, MAP_SHARED as u32, true), (3, BPF_JSET, MAP_ANONYMOUS as u32, false)];
    filter.trace([SYS_mmap], &is_shared_file);
    filter.trace([SYS_ioctl], &within(1, super::calls::PERF_REQUESTS));
    filter.trace([SYS_socket], &[equals(0, AF_NETLINK), equals(2, NETLINK_ROUTE)]);
    filter.trace([SYS_setrlimit], &[equals(0, RLIMIT_MEMLOCK as i32)]);
    filter.trace([SYS_prlimit64], &[equals(1, RLIMIT_MEMLOCK as i32)]);
    filter.trace([SYS_bpf, SYS_perf_event_open], &[]);
    filter.trace([SYS_statfs, SYS_fstatfs, SYS_mount, SYS_umount2], &[]);
    filter.trace(paths::CALLS.iter().filter(|_| redirects_paths).map(|(call, _)| *call), &[]);
    filter.finish()
}

/// Added to a process when it first calls `bpf`, mainly for what `/proc` says of its descriptors.
pub(super) fn for_loaders() -> Vec<sock_filter> {
    let mut filter = Filter::new();
    filter.trace([libc::SYS_readlink, libc::SYS_readlinkat, libc::SYS_open, libc::SYS_openat], &[]);
    filter.trace(PLAIN_TRANSFERS, &within(0, NETLINK_DESCRIPTORS));
    filter.finish()
}
