//! Any bytes as a command's calls, for fuzzing.
//!
//! The bytes are the caller's whole memory, and also a list of calls. Each call is a command, a size
//! and that many bytes of attributes. Descriptors count from 3 in the order in which they are made.

use std::fs::File;
use std::io::PipeReader;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

use tempfile::TempDir;
use xdplane_abi::Errno;

use crate::Settings;
use crate::caller::{Caller, FileId, Memory, os};
use crate::kernel::attach::message;
use crate::kernel::{Kernel, MapRequest};
use crate::report::Report;

const MOST_CALLS: usize = 64;
/// Beyond the commands of `bpf`, these stand for the other calls that are answered.
const CLOSE: u8 = 40;
const NETLINK: u8 = 41;
const PERF_EVENT_OPEN: u8 = 42;
const MMAP: u8 = 43;
const PACKET: u8 = 44;
/// What follows is only data.
const END: u8 = 250;

struct Process {
    memory: Vec<u8>,
    files: Vec<Option<(FileId, PipeReader)>>,
}

impl Process {
    fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], Errno> {
        let rest = self.memory.get_mut(address as usize..).filter(|_| address != 0);
        if len == 0 {
            Ok(&mut [])
        } else {
            rest.and_then(|it| it.get_mut(..len)).ok_or(Errno::EFAULT)
        }
    }
}

impl Memory for Process {
    fn read_into(&mut self, address: u64, out: &mut [u8]) -> Result<(), Errno> {
        self.bytes(address, out.len()).map(|bytes| out.copy_from_slice(bytes))
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.bytes(address, bytes.len()).map(|to| to.copy_from_slice(bytes))
    }
}

impl Caller for Process {
    fn file(&mut self, descriptor: i32) -> Option<FileId> {
        self.files.get(descriptor as usize)?.as_ref().map(|(id, _)| *id)
    }

    fn new_pipe(&mut self) -> Result<(i32, File), Errno> {
        let (reader, writer) = std::io::pipe().map_err(os)?;
        let writer = File::from(OwnedFd::from(writer));
        rustix::io::ioctl_fionbio(&writer, true).map_err(os)?;
        self.files.push(Some((FileId::of_file(&writer)?, reader)));
        Ok((self.files.len() as i32 - 1, writer))
    }

    fn find(&mut self, _: i32, _: &[u8]) -> Result<File, Errno> {
        Err(Errno::ENOENT)
    }

    fn create(&mut self, _: i32, _: &[u8]) -> Result<File, Errno> {
        Err(Errno::ENOENT)
    }

    fn has_interface(&mut self, index: u32) -> bool {
        (1..4).contains(&index)
    }

    fn cpu(&mut self) -> u32 {
        0
    }

    fn user(&mut self) -> u32 {
        0
    }

    fn has_signal(&mut self) -> bool {
        true
    }

    fn writes_to(&mut self, _: FileId) -> bool {
        false
    }
}

/// Makes the calls that the bytes describe, and returns their results.
///
/// # Panics
/// If the engine cannot be started.
pub fn calls(bytes: &[u8]) -> Vec<Result<u64, Errno>> {
    static FOLDER: LazyLock<TempDir> =
        LazyLock::new(|| TempDir::new().expect("a temporary folder"));
    let pins = FOLDER.path().join(format!("{:?}", std::thread::current().id()));
    let settings = Settings { fuel: Some(64), ..Settings::default() };
    let kernel = Kernel::new(settings, None, Report::new(Box::new(|_| ())), pins.clone());
    let (mut kernel, mut results) = (kernel.expect("the engine starts"), Vec::new());
    let process = &mut Process { memory: bytes.into(), files: vec![None, None, None] };
    let mut at = 0;
    while let Some(&[command @ ..END, size]) =
        bytes.get(at..at + 2).filter(|_| results.len() < MOST_CALLS)
    {
        let (address, body) =
            (at as u64 + 2, bytes.get(at + 2..at + 2 + size as usize).unwrap_or_default());
        at += 2 + size as usize;
        let (first, rest) = body.split_first().map_or((0, body), |(first, rest)| (*first, rest));
        results.push(match command {
            CLOSE => process
                .files
                .get_mut(first as usize)
                .and_then(Option::take)
                .map(|_| 0)
                .ok_or(Errno::EBADF),
            NETLINK => {
                let answers = message::split(body)
                    .map(|it| kernel.netlink(process, it).unwrap_or_else(|| kernel.amend(it)));
                Ok(answers.map(|answer| answer.len() as u64).sum())
            }
            PERF_EVENT_OPEN => {
                kernel.open_perf_event(process, address).unwrap_or(Err(Errno::ENOENT))
            }
            MMAP => {
                let [offset, len] =
                    [1, 9].map(|field| process.read_u64(address + field).unwrap_or(0));
                let request = MapRequest { offset, len, writes: size % 2 == 0 };
                let memory =
                    process.file(first.into()).and_then(|file| kernel.memory_of(file, request));
                memory.unwrap_or(Err(Errno::EBADF)).map(|_| 0)
            }
            PACKET => {
                let mut packet = kernel.engine.packet(rest, rest.len().max(14) as u32, 0);
                kernel.receive(&mut packet, Some(first % 2 == 1)).map(u64::from)
            }
            _ => kernel.bpf(process, command.into(), address, size.into()),
        });
    }
    std::fs::remove_dir(pins).expect("the folder is empty");
    results
}

/// Valid calls of most kinds, followed by the data that they point to.
pub fn example() -> Vec<u8> {
    const DATA: u32 = 1400;
    let [zeroes, four, five, out, code, types, records] =
        [0, 64, 68, 72, 400, 480, 570].map(|at| DATA + at);
    #[rustfmt::skip]
    let calls: &[(u8, &[u32])] = &[
        (18, &[types, 0, 0, 0, 68]),                                // 3: types
        (0, &[1, 4, 4, 8, 0, 0, 0, 0, 0, 0, 0, 0, 3, 1, 1]),        // 4: a hash map
        (0, &[2, 4, 8, 2, 1024]),                                   // 5: an array
        (0, &[27, 0, 0, 4096]),                                     // 6: a ring buffer
        (0, &[3, 4, 4, 2]),                                         // 7: a program array
        (0, &[13, 4, 4, 2, 0, 4]),                                  // 8: a hash of maps
        (5, &[6, 8, code, 0, zeroes, 0, 1, 200, out, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 8, records, 0, 1]),
        (5, &[3, 2, code + 48, 0, zeroes]),                         // 10: a tc program
        (0, &[11, 8, 4, 4, 1]),                                     // 11: a trie
        (2, &[4, 0, zeroes, 0, four]),
        (2, &[8, 0, zeroes, 0, four]),
        (2, &[11, 0, four, 0, five]),
        (1, &[4, 0, zeroes, 0, out]),
        (4, &[11, 0, 0, 0, out]),
        (24, &[0, 0, out, 0, out, 0, out, 0, 1, 5]),
        (26, &[0, 0, 0, 0, four, 0, four, 0, 2, 4]),
        (10, &[9, 0, 64, 0, zeroes, 0, out, 0, 0, 0]),
        (10, &[10, 0, 64, 0, zeroes, 0, out, 0, 2, 0, 64, 192, zeroes, 0, out]),
        (28, &[9, 1, 37]),                                          // 12: a link
        (8, &[1, 10, 46]),
        (16, &[1, 46, 0, 0, out, 0, 2]),
        (15, &[9, 8, records + 8]),
        (NETLINK, &[36, 0x5_0024, 1, 0, 0, 1, 0, 0xffff_fff1, 0]),
        (NETLINK, &[64, 0x40d_002c, 2, 0, 0, 1, 0, 0xffff_fff3, 0x300, 0x1_0008, 0x66_7062, 0x2_0014, 0x6_0008, 10, 0x8_0008, 1]),
        (NETLINK, &[44, 0x5_0013, 3, 0, 0, 2, 0, 0, 0x2b_000c, 0x1_0008, 9]),
        (PERF_EVENT_OPEN, &[1, 0, 10, 0, 0, 0, 1024, 0, 0, 0, 0, 0]),
        (MMAP, &[6, 0, 4096 << 8, 0, 0]),
        (PACKET, &[0; 16]),
        (22, &[5]),
        (CLOSE, &[12]),
        (12, &[0]),
    ];
    let bytes_of = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
    let mut bytes = Vec::new();
    for (command, words) in calls {
        bytes.extend([*command, 4 * words.len() as u8].into_iter().chain(bytes_of(words)));
    }
    bytes.push(END);
    bytes.resize((records + 32) as usize, 0);
    #[rustfmt::skip]
    let data: [(u32, &[u32]); 4] = [
        (four, &[4, 5]),
        // A tail call through the program array, and then `return 2`.
        (code, &[0x1218, 7, 0, 0, 0x3b7, 0, 0x85, 12, 0xb7, 0, 0xb7, 1, 0xb7, 2, 0x95, 0]),
        // `int f(void)`
        (types, &[0x1_eb9f, 24, 0, 40, 40, 4, 1, 1 << 24, 4, 32, 0, 13 << 24, 1, 1, 12 << 24, 2, 0x6600]),
        (records, &[0, 3]),
    ];
    for (at, words) in data {
        bytes[at as usize..][..4 * words.len()].copy_from_slice(&bytes_of(words));
    }
    bytes
}
