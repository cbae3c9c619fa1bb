//! A kernel's types, as they come in files.

use object::{Object as _, ObjectSection as _};

use super::Btf;
use super::read::part;
use super::types::code;
use crate::Error;

/// The bytes of a header, and the places in it of the types' and the strings' extents.
const HEADER_BYTES: u32 = 24;
const TYPES: usize = 8;
const STRINGS: usize = 16;

impl Btf {
    /// Reads raw BTF, or the `.BTF` section of an ELF file for any machine, such as `vmlinux`.
    pub fn parse_file(bytes: &[u8]) -> Result<Btf, Error> {
        if bytes.starts_with(&code::SIGNATURE) {
            return Btf::parse(bytes);
        }
        let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(bytes).ok();
        let section = elf.as_ref().and_then(|elf| elf.section_by_name(".BTF")?.data().ok());
        Btf::parse(section.ok_or_else(|| {
            Error::Unsupported(
                "it is neither raw BTF nor a 64-bit ELF file with a .BTF section; \
                 use a copy of a kernel's /sys/kernel/btf/vmlinux, uncompressed"
                    .into(),
            )
        })?)
    }

    /// The kernel's types with those of the first module that adds one called `name`. A module's
    /// ids and string offsets go on from the kernel's, so the two are read as one.
    pub fn parse_module_with(
        kernel: &[u8],
        mut modules: impl Iterator<Item = Vec<u8>>,
        name: &str,
    ) -> Option<Btf> {
        let (types, strings) = (part(kernel, TYPES)?, part(kernel, STRINGS)?);
        let text = [name.as_bytes(), &[0]].concat();
        let offset_in = |strings: &[u8]| {
            let mut starts = strings
                .split_inclusive(|&byte| byte == 0)
                .scan(0, |end, string| Some((std::mem::replace(end, *end + string.len()), string)));
            starts.find(|(_, string)| *string == text).map(|(start, _)| start)
        };
        let shared = offset_in(strings);
        modules.find_map(|module| {
            let (more_types, more_strings) = (part(&module, TYPES)?, part(&module, STRINGS)?);
            // Decoding takes long, so a module that cannot refer to the name is passed over.
            let offset = shared.or_else(|| Some(strings.len() + offset_in(more_strings)?))?;
            more_types.as_chunks().0.iter().find(|&&word| word == (offset as u32).to_le_bytes())?;
            let types_len = (types.len() + more_types.len()) as u32;
            let strings_len = (strings.len() + more_strings.len()) as u32;
            let header = [HEADER_BYTES, 0, types_len, types_len, strings_len].map(u32::to_le_bytes);
            let whole =
                [&kernel[..4], header.as_flattened(), types, more_types, strings, more_strings];
            Btf::parse(&whole.concat()).ok().filter(|btf| btf.find(name).next().is_some())
        })
    }
}
