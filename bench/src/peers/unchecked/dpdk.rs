//! DPDK's librte_bpf, through a shim that is compiled when it is needed.

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow};
use libloading::Library;
use xdplane_object::Insn;

use super::helpers::{self, Helper, LOOKUP};
use super::{Program, adapt, called};
use crate::binary::output;
use crate::peers::library;

type Compile =
    unsafe extern "C" fn(*const u8, u32, *const Symbol, u32, *mut *const c_char) -> Option<Program>;

/// `struct symbol` of `dpdk.c`.
#[repr(C)]
struct Symbol {
    address: u64,
    is_function: bool,
    returns_pointer: bool,
}

static SHIM: LazyLock<Result<&Library>> = LazyLock::new(|| {
    let flags = output(Command::new("pkg-config").args(["--cflags", "libdpdk"]))
        .map_err(|_| anyhow!("it needs Debian's libdpdk-dev and pkgconf"))?;
    let flags = flags.split_whitespace().chain(["-lrte_bpf", "-lrte_eal"]);
    library::compile("dpdk", &library::source("unchecked/dpdk.c"), flags)
});

pub fn compile(mut insns: Vec<Insn>, lookup: Helper) -> Result<Program> {
    adapt::widen_comparisons(&mut insns)?;
    let symbols = bind(&mut insns, lookup);
    let shim = SHIM.as_ref().map_err(|why| anyhow!("{why:#}"))?;
    let code: Vec<_> = insns.iter().flat_map(|insn| insn.to_bytes()).collect();
    let (mut log, count) = (c"".as_ptr(), symbols.len() as u32);
    // SAFETY: that is the function's type, each array goes with its length, and the log is a string.
    unsafe {
        let compile = shim.get::<Compile>("compile")?;
        compile(code.as_ptr(), insns.len() as u32, symbols.as_ptr(), count, &raw mut log)
            .with_context(|| {
                format!("it cannot load the program: {}", first_reason(CStr::from_ptr(log)))
            })
    }
}

/// DPDK calls helpers by their place in a table, which must also list the globals.
fn bind(insns: &mut [Insn], lookup: Helper) -> Vec<Symbol> {
    let numbers = Vec::from_iter(called(insns));
    for insn in insns.iter_mut().filter(|insn| insn.code == Insn::CALL) {
        insn.imm = numbers.partition_point(|&number| number < insn.imm) as i32;
    }
    let functions = numbers.iter().map(|&number| {
        let helper = if number == LOOKUP { lookup } else { helpers::helper(number) };
        let address = helper.for_c as usize as u64;
        Symbol { address, is_function: true, returns_pointer: number == LOOKUP }
    });
    let constants = insns
        .windows(2)
        .filter(|pair| pair[0].code == Insn::LDDW)
        .map(|pair| u64::from(pair[0].imm as u32) | u64::from(pair[1].imm as u32) << 32);
    let globals = constants.filter(|constant| (1 << 40..1 << 48).contains(constant));
    let global = |address| Symbol { address, is_function: false, returns_pointer: false };
    functions.chain(globals.map(global)).collect()
}

/// Each line of the log starts with the name of a DPDK function.
fn first_reason(log: &CStr) -> String {
    let log = log.to_string_lossy();
    let line = log.lines().next().unwrap_or("no reason given");
    let reason = line.split_once(": ").or(line.split_once(") ")).map_or(line, |(_, reason)| reason);
    reason.trim_end_matches(';').replace("at pc:", "at instruction")
}
