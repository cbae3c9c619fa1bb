//! Says what a file is when it is not a little-endian eBPF object.

use crate::Error;

const BUILD: &str = "clang -O2 -g -target bpf -c prog.c -o prog.o";
const HEADER_BYTES: usize = 64;
const MACHINE_NONE: u16 = 0;
const MACHINE_BPF: u16 = 247;
const TYPE_RELOCATABLE: u16 = 1;

/// Accepts only the header of a relocatable, little-endian eBPF object.
pub fn check(bytes: &[u8]) -> Result<(), Error> {
    if !bytes.starts_with(b"\x7fELF") {
        return Err(Error::NotAnObject(describe(bytes)));
    }
    let header: &[u8; HEADER_BYTES] =
        bytes.first_chunk().ok_or_else(|| Error::damaged("the file ends inside the ELF header"))?;
    let big_endian = header[5] == 2;
    let half = |at: usize| {
        let pair = [header[at], header[at + 1]];
        if big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
    };
    let (file_type, machine) = (half(16), half(18));
    // The first compilers for eBPF had no machine number to write.
    if machine != MACHINE_BPF && machine != MACHINE_NONE {
        let machine = machine_name(machine);
        return Err(Error::NotAnObject(format!(
            "it is native code for {machine}; build the program with `{BUILD}`"
        )));
    }
    if big_endian {
        return Err(Error::Unsupported(
            "the object is big-endian, and xdplane runs only little-endian eBPF; \
             build it with `-target bpfel`"
                .into(),
        ));
    }
    if file_type != TYPE_RELOCATABLE {
        return Err(Error::NotAnObject(format!(
            "it is a linked ELF file, not a relocatable one; build it with `{BUILD}`"
        )));
    }
    Ok(())
}

fn machine_name(machine: u16) -> String {
    match machine {
        3 => "x86".into(),
        40 => "Arm".into(),
        62 => "x86-64".into(),
        183 => "AArch64".into(),
        243 => "RISC-V".into(),
        other => format!("ELF machine {other}"),
    }
}

fn describe(bytes: &[u8]) -> String {
    const AS_INPUT: &str = "give the program first, and the capture after -r";
    match bytes {
        [] => "the file is empty".into(),
        [0xd4, 0xc3, 0xb2, 0xa1, ..]
        | [0xa1, 0xb2, 0xc3, 0xd4, ..]
        | [0x4d, 0x3c, 0xb2, 0xa1, ..]
        | [0xa1, 0xb2, 0x3c, 0x4d, ..] => format!("it is a pcap capture; {AS_INPUT}"),
        [0x0a, 0x0d, 0x0d, 0x0a, ..] => format!("it is a pcapng capture; {AS_INPUT}"),
        [0x1f, 0x8b, ..] => {
            format!("it is gzip data; unpack it, or if it is a capture, {AS_INPUT}")
        }
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => {
            "it is LLVM bitcode; build without -emit-llvm and -flto, \
             or finish it with `llc -march=bpf -filetype=obj`"
                .into()
        }
        [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => {
            "it is an archive; take the object out with `ar x`".into()
        }
        [0xcf, 0xfa, 0xed, 0xfe, ..] | [b'M', b'Z', ..] => {
            format!("it is native code; build the program with `{BUILD}`")
        }
        _ if looks_like_c(bytes) => format!("it looks like C source; compile it with `{BUILD}`"),
        _ => format!("it is not an ELF file; an object comes from `{BUILD}`"),
    }
}

fn looks_like_c(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(8192)]);
    let marks = ["#include", "#define", "SEC(", "struct xdp_md", "return ", "/*"];
    !text.contains('\0') && marks.iter().any(|mark| text.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_files_are_named() {
        let cases: [(&[u8], &str); 9] = [
            (b"", "empty"),
            (b"\xd4\xc3\xb2\xa1\x02\x00", "a pcap capture"),
            (b"\xa1\xb2\x3c\x4d\x00\x02", "a pcap capture"),
            (b"\x0a\x0d\x0d\x0a\x1c", "a pcapng capture"),
            (b"\x1f\x8b\x08", "gzip"),
            (b"BC\xc0\xde\x35", "LLVM bitcode"),
            (b"// filter\n#include <linux/bpf.h>\n", "C source"),
            (b"\x00\x01\x02", "not an ELF file"),
            (b"\x7fELF\x02\x01", "ends inside the ELF header"),
        ];
        for (bytes, expected) in cases {
            let message = check(bytes).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
