//! Loads libpcap, and calls its compiler.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::{env, io, ptr, slice};

use libloading::Library;

use crate::{Error, Instruction};

/// Debian has kept an older name than the other distributions.
const FILE_NAMES: [&str; 4] = ["libpcap.so.1", "libpcap.so.0.8", "libpcap.so", "libpcap.A.dylib"];
const ERROR_BUFFER_LEN: usize = 256;

/// The kind of packets that an expression is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkType {
    /// Its number in capture files.
    pub number: u16,
    /// The byte order of the file, which some link headers have too.
    pub is_big_endian: bool,
}

impl LinkType {
    /// Ethernet frames.
    pub const ETHERNET: Self = Self { number: 1, is_big_endian: false };

    /// A pcap file without packets, with the largest snap length.
    fn empty_file(self) -> Vec<u8> {
        let version = if self.is_big_endian { 2 << 16 | 4 } else { 4 << 16 | 2 };
        let words = [0xa1b2_c3d4, version, 0, 0, 256 << 10, self.number.into()];
        words.map(if self.is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes }).concat()
    }
}

/// `struct bpf_program`
#[repr(C)]
struct Compiled {
    len: c_uint,
    instructions: *mut Instruction,
}

type Handle = *mut c_void;

struct Libpcap {
    fopen_offline: unsafe extern "C" fn(*mut libc::FILE, *mut c_char) -> Handle,
    compile: unsafe extern "C" fn(Handle, *mut Compiled, *const c_char, c_int, u32) -> c_int,
    geterr: unsafe extern "C" fn(Handle) -> *const c_char,
    freecode: unsafe extern "C" fn(*mut Compiled),
    close: unsafe extern "C" fn(Handle),
    /// Keeps the functions mapped.
    _library: Library,
}

impl Libpcap {
    fn get() -> Result<&'static Self, Error> {
        static LOADED: OnceLock<Result<Libpcap, Error>> = OnceLock::new();
        let load = || {
            let [usual, others @ ..] = FILE_NAMES;
            let loaded = match env::var_os("XDPLANE_LIBPCAP") {
                Some(path) => Self::load(&path),
                None => Self::load(usual.as_ref()).or_else(|first| {
                    others.iter().find_map(|name| Self::load(name.as_ref()).ok()).ok_or(first)
                }),
            };
            let cause = |error: &dyn std::error::Error| error.source().unwrap_or(error).to_string();
            loaded.map_err(|error| Error::NoLibrary(cause(&error)))
        };
        LOADED.get_or_init(load).as_ref().map_err(Error::clone)
    }

    fn load(name: &std::ffi::OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: libpcap's initialisers have no preconditions, and the fields have the types that
        // pcap.h has declared since version 0.9.
        unsafe {
            let library = Library::new(name)?;
            Ok(Self {
                fopen_offline: *library.get("pcap_fopen_offline")?,
                compile: *library.get("pcap_compile")?,
                geterr: *library.get("pcap_geterr")?,
                freecode: *library.get("pcap_freecode")?,
                close: *library.get("pcap_close")?,
                _library: library,
            })
        }
    }
}

/// libpcap's compiler for one link type.
///
/// Its handle reads a capture file, as in `tcpdump -r`. With any other kind, libpcap assumes this
/// host's link headers, and emits loads of metadata that only a Linux socket has.
pub(crate) struct Compiler {
    libpcap: &'static Libpcap,
    handle: Handle,
    /// The memory behind the handle's stream.
    _file: Vec<u8>,
}

impl Compiler {
    pub fn new(link_type: LinkType) -> Result<Self, Error> {
        let (libpcap, mut file) = (Libpcap::get()?, link_type.empty_file());
        // SAFETY: the stream is closed before `file` is freed, and nothing else touches that.
        let stream = unsafe { libc::fmemopen(file.as_mut_ptr().cast(), file.len(), c"r".as_ptr()) };
        if stream.is_null() {
            return Err(Error::NoLibrary(io::Error::last_os_error().to_string()));
        }
        let mut message = [0; ERROR_BUFFER_LEN];
        // SAFETY: the buffer has the size that libpcap asks for, and holds a C string after a
        // failure. The handle owns the stream if there is a handle.
        unsafe {
            let handle = (libpcap.fopen_offline)(stream, message.as_mut_ptr());
            if handle.is_null() {
                libc::fclose(stream);
                return Err(refusal(CStr::from_ptr(message.as_ptr())));
            }
            Ok(Self { libpcap, handle, _file: file })
        }
    }

    /// It may look up host names in the DNS.
    pub fn compile(&self, text: &str, optimises: bool) -> Result<Vec<Instruction>, Error> {
        /// What tcpdump gives for a file.
        const NETMASK: u32 = 0;
        let text = CString::new(text).map_err(|_| refusal(c"it has a NUL character"))?;
        let Libpcap { compile, geterr, freecode, .. } = self.libpcap;
        let mut compiled = Compiled { len: 0, instructions: ptr::null_mut() };
        // SAFETY: the handle is open, and only this thread has it. After a success `compiled`
        // describes an array, which is copied before it is freed.
        unsafe {
            if compile(self.handle, &mut compiled, text.as_ptr(), optimises.into(), NETMASK) != 0 {
                return Err(refusal(CStr::from_ptr(geterr(self.handle))));
            }
            let code = slice::from_raw_parts(compiled.instructions, compiled.len as usize).to_vec();
            freecode(&mut compiled);
            Ok(code)
        }
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { (self.libpcap.close)(self.handle) }
    }
}

fn refusal(message: &CStr) -> Error {
    Error::Refused(message.to_string_lossy().into())
}
