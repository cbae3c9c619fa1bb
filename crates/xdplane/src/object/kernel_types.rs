//! What CO-RE relocations are resolved against.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use xdplane_abi::MapType;
use xdplane_object::Target;
use xdplane_object::btf::Btf;

use crate::{Error, ErrorKind, Result};

/// A `vmlinux` with all its debugging information is under half of this.
const MOST_BYTES: u64 = 2 << 30;

/// A kernel's BTF, for [`EngineBuilder::btf`](crate::EngineBuilder::btf). It is cheap to clone.
#[derive(Clone)]
pub struct KernelTypes(Btf);

impl KernelTypes {
    /// Reads raw BTF, such as a copy of `/sys/kernel/btf/vmlinux`, or an ELF file with a `.BTF`
    /// section.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display();
        let bytes = read(path.as_ref()).map_err(|cause| Error::cannot_read(&name, cause))?;
        Self::from_bytes(&bytes).map_err(|error| error.about(name))
    }

    /// Reads the same from memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Btf::parse_file(bytes).map(Self).map_err(|error| Error::new(ErrorKind::BadFile, error))
    }
}

impl std::fmt::Debug for KernelTypes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KernelTypes").finish_non_exhaustive()
    }
}

/// Reads only the start of a file that is neither BTF nor ELF, since it may be endless.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(4).read_to_end(&mut bytes)?;
    if matches!(bytes[..], [0x7f, b'E', b'L', b'F'] | [0x9f, 0xeb, ..]) {
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The CO-RE target: the given types or else the host's, and the engine's helpers and map types.
pub(crate) fn target(given: Option<&KernelTypes>) -> Target {
    use xdplane_object::KernelTypes::{Given, Host};
    let types = given.map_or(Host(xdplane_kernel::types_with), |given| Given(given.0.clone()));
    Target { types, features: Some(engine_has), absent: Vec::new() }
}

fn engine_has(list: &str, enumerator: &str) -> Option<bool> {
    match list {
        "bpf_func_id" => {
            let helper = format!("bpf_{}", enumerator.strip_prefix("BPF_FUNC_")?);
            Some(xdplane_abi::Helper::callable().any(|known| known.name == helper))
        }
        "bpf_map_type" => {
            let name = enumerator.strip_prefix("BPF_MAP_TYPE_")?;
            let name = name.strip_suffix("_DEPRECATED").unwrap_or(name);
            Some(MapType::named(name).is_some())
        }
        _ => None,
    }
}
