//! The Linux kernel as a reference, through a script that shares no code with xdplane.

use std::process::{Command, Output, Stdio};

use crate::{shared, skip, tool};

/// What Linux did with one packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelOutcome {
    /// `ABORTED`, `DROP`, `PASS`, `TX` or `REDIRECT`; or a tc program's return code, in decimal.
    pub verdict: String,
    /// The packet as the program left it.
    pub data: Vec<u8>,
}

/// Runs the object's first XDP program in Linux on each packet in turn, from fresh maps.
/// It needs root, and `kernel-oracle` among the [`shared`] data.
///
/// # Panics
/// If Linux refuses the object or a packet.
pub fn oracle(object: &[u8], packets: &[impl AsRef<[u8]>]) -> Option<Vec<KernelOutcome>> {
    ask(object, "test.o", packets)
}

/// As [`oracle`], for the program with that function name.
pub fn oracle_for(
    object: &[u8],
    program: &str,
    packets: &[impl AsRef<[u8]>],
) -> Option<Vec<KernelOutcome>> {
    ask(object, &format!("test.o:{program}"), packets)
}

fn ask(object: &[u8], target: &str, packets: &[impl AsRef<[u8]>]) -> Option<Vec<KernelOutcome>> {
    let script = shared("kernel-oracle")?;
    if !is_root() {
        return skip("comparing with the kernel needs root");
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("test.o"), object).expect("room for the object");
    std::fs::write(folder.path().join("test.pcap"), pcap(packets)).expect("room for the capture");
    let mut python = tool("python3")?;
    python.arg(script).args([target, "test.pcap"].map(|name| folder.path().join(name)));
    let lines = printed(python.stdin(Stdio::null()).output().expect("python3 starts"))?;
    let outcomes: Vec<_> = lines.lines().map(parse).collect();
    assert_eq!(outcomes.len(), packets.len(), "the oracle answers once for each packet");
    Some(outcomes)
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

/// Tells a machine that cannot run any program from a refusal of this one.
fn printed(output: Output) -> Option<String> {
    let errors = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        Some(String::from_utf8(output.stdout).expect("JSON is UTF-8"))
    } else if errors.contains("libbpf.so.1: cannot open") {
        skip("libbpf is not installed")
    } else if errors.contains("Couldn't load trivial BPF program") {
        skip("the kernel does not allow bpf(2) here")
    } else {
        let lines: Vec<_> = errors.lines().collect();
        panic!("the oracle failed:\n{}", lines[lines.len().saturating_sub(25)..].join("\n"))
    }
}

/// A little-endian Ethernet capture with every timestamp zero.
fn pcap(packets: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let header: [u32; 6] = [0xa1b2_c3d4, 4 << 16 | 2, 0, 0, 1 << 18, 1];
    let mut file = header.map(u32::to_le_bytes).concat();
    for packet in packets.iter().map(AsRef::as_ref) {
        let len = packet.len() as u32;
        file.extend([0, 0, len, len].map(u32::to_le_bytes).as_flattened());
        file.extend(packet);
    }
    file
}

fn parse(line: &str) -> KernelOutcome {
    let answer: serde_json::Value = serde_json::from_str(line).expect("a line of JSON");
    let field = |name| answer[name].as_str().unwrap_or_else(|| panic!("the oracle said {line}"));
    let hex = field("data");
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hexadecimal");
    KernelOutcome {
        verdict: answer.get("code").map_or_else(|| field("verdict").into(), ToString::to_string),
        data: (0..hex.len()).step_by(2).map(byte).collect(),
    }
}
