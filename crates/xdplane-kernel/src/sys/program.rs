//! The commands on programs and their types.

use xdplane_abi::Insn;
use xdplane_abi::program_type::{LoadType, XDP};

use super::{Command, Fd, Result, address, address_mut, count, os, short_name};
use crate::Errno;

const ACCEPTS_FRAGMENTS: u32 = 1 << 5;
const BOUND_TO_DEVICE: u32 = 1 << 6;
/// The verifier gives up with `EAGAIN` whenever a signal arrives.
const LOAD_ATTEMPTS: usize = 8;

/// A program to load.
#[derive(Default)]
pub struct ProgramRequest<'a> {
    pub name: &'a str,
    pub insns: &'a [Insn],
    pub license: &'a str,
    pub frags: bool,
    /// The default is XDP, for an interface.
    pub load_type: Option<LoadType>,
    pub debug: Option<DebugInfo<'a>>,
    /// The only interface that it can be attached to.
    pub device: Option<u32>,
    /// The types of the modules whose functions it calls. A call's offset counts them from 1.
    pub modules: &'a [Fd],
    /// The program that it traces, and the id of the function among that program's types.
    pub target: Option<(&'a Fd, u32)>,
}

/// What ties a program's instructions to its source.
pub struct DebugInfo<'a> {
    pub btf: &'a Fd,
    /// For each function, its first instruction and its type.
    pub functions: Vec<[u32; 2]>,
    /// An instruction, the strings of its file and text, and its line and column.
    pub lines: Vec<[u32; 4]>,
}

#[repr(C)]
#[derive(Default)]
struct LoadAttr {
    kind: u32,
    insn_count: u32,
    insns: u64,
    license: u64,
    log_level: u32,
    log_len: u32,
    log: u64,
    kernel_version: u32,
    flags: u32,
    name: [u8; 16],
    ifindex: u32,
    attach_type: u32,
    btf_fd: u32,
    function_size: u32,
    functions: u64,
    function_count: u32,
    line_size: u32,
    lines: u64,
    line_count: u32,
    attach_btf_id: u32,
    target: u32,
    unused: u32,
    descriptors: u64,
}

/// Loads a program. The verifier writes to `log` unless that is empty.
pub fn load_program(request: &ProgramRequest, log: &mut [u8]) -> Result<Fd> {
    let license = [request.license.as_bytes(), &[0]].concat();
    let insns: Vec<_> = request.insns.iter().map(|insn| insn.to_bytes()).collect();
    let LoadType { number, attach_type, flags } = request.load_type.unwrap_or(XDP.load_type(false));
    let mut attr = LoadAttr {
        kind: number,
        insn_count: count(&insns)?,
        insns: address(&insns),
        license: address(&license),
        log_level: u32::from(!log.is_empty()),
        log_len: count(log)?,
        log: address_mut(log),
        flags: flags | if request.frags { ACCEPTS_FRAGMENTS } else { 0 },
        name: short_name(request.name),
        attach_type,
        ..LoadAttr::default()
    };
    if let Some(ifindex) = request.device {
        (attr.ifindex, attr.flags) = (ifindex, attr.flags | BOUND_TO_DEVICE);
    }
    if let Some((program, function)) = request.target {
        (attr.target, attr.attach_btf_id) = (program.number(), function);
    }
    let descriptors: Vec<_> =
        [0].into_iter().chain(request.modules.iter().map(Fd::number)).collect();
    // Linux before 5.14 refuses the field.
    if !request.modules.is_empty() {
        attr.descriptors = address(&descriptors);
    }
    if let Some(DebugInfo { btf, functions, lines }) = &request.debug {
        attr.btf_fd = btf.number();
        (attr.functions, attr.function_count) = (address(functions), count(functions)?);
        (attr.lines, attr.line_count) = (address(lines), count(lines)?);
        (attr.function_size, attr.line_size) = (8, 16);
    }
    // SAFETY: each address comes with the length of its own slice, the licence ends in a zero, the
    // descriptors are only read, and the command returns a new descriptor.
    let attempt = |_| unsafe { os::bpf_open(Command::ProgramLoad, &mut attr) };
    let mut attempts = (0..LOAD_ATTEMPTS).map(attempt);
    attempts.find(|outcome| !matches!(outcome, Err(Errno::EAGAIN))).unwrap_or(Err(Errno::EAGAIN))
}

/// Loads encoded types. The kernel writes to `log` unless that is empty.
pub fn load_btf(bytes: &[u8], log: &mut [u8]) -> Result<Fd> {
    #[repr(C)]
    struct Attr {
        bytes: u64,
        log: u64,
        len: u32,
        log_len: u32,
        log_level: u32,
        log_needed: u32,
    }
    let mut attr = Attr {
        bytes: address(bytes),
        len: count(bytes)?,
        log_len: count(log)?,
        log_level: u32::from(!log.is_empty()),
        log: address_mut(log),
        log_needed: 0,
    };
    // SAFETY: both addresses come with their lengths, and the command returns a new descriptor.
    unsafe { os::bpf_open(Command::BtfLoad, &mut attr) }
}

/// Runs a program once. Gives its return code and the length of the packet now in `output`.
/// It starts with the context `given`, and `context` gets that as it left it. Either may be empty.
pub fn test_run(
    program: &Fd,
    packet: &[u8],
    output: &mut [u8],
    given: &[u32],
    context: &mut [u32],
) -> Result<(u32, usize)> {
    repeat_test_run(program, 1, packet, output, given, context)
}

/// As [`test_run`], but each of the `repeat` runs gets the packet as the one before left it.
pub fn repeat_test_run(
    program: &Fd,
    repeat: u32,
    packet: &[u8],
    output: &mut [u8],
    given: &[u32],
    context: &mut [u32],
) -> Result<(u32, usize)> {
    timed_test_run(program, repeat, packet, output, given, context).map(|(result, _)| result)
}

/// As [`repeat_test_run`], and also gives the nanoseconds that Linux measured for each run.
pub fn timed_test_run(
    program: &Fd,
    repeat: u32,
    packet: &[u8],
    output: &mut [u8],
    given: &[u32],
    context: &mut [u32],
) -> Result<((u32, usize), u32)> {
    #[repr(C)]
    struct Attr {
        fd: u32,
        code: u32,
        input_len: u32,
        output_len: u32,
        input: u64,
        output: u64,
        repeat: u32,
        duration: u32,
        context_lens: [u32; 2],
        contexts: [u64; 2],
    }
    let mut attr = Attr {
        fd: program.number(),
        code: 0,
        input_len: count(packet)?,
        output_len: count(output)?,
        input: address(packet),
        output: address_mut(output),
        repeat,
        duration: 0,
        context_lens: [4 * count(given)?, 4 * count(context)?],
        contexts: [address(given), address_mut(context)],
    };
    // SAFETY: each address comes with its length. An output length of zero would mean "no
    // limit", but then the address is null and nothing is written.
    unsafe { os::bpf(Command::TestRun, &mut attr) }?;
    Ok(((attr.code, attr.output_len as usize), attr.duration))
}
