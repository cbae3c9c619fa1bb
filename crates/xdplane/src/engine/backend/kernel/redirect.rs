//! Where a test run's REDIRECT leads, from the arguments that the program gave its helper.

use xdplane_abi::MapType;
use xdplane_abi::map_type::TargetKind;
use xdplane_kernel::{Loaded, Redirect, Result, Through};
use xdplane_maps::{Destination, Target};
use xdplane_vm::broadcast;

/// A target here names a program by the kernel's id.
pub(super) fn target(
    loaded: &Loaded,
    Redirect { key, flags, through }: Redirect,
) -> Result<Target> {
    let index = match through {
        Through::NoMap if flags == 0 => return Ok(Target::new(Destination::Interface(key))),
        Through::NoMap => return Ok(Target::default()),
        // No map has this index, so its entries cannot be listed.
        Through::OtherMap => return Ok(Target::new(Destination::Broadcast(u32::MAX))),
        Through::Map(index) => index,
    };
    let map = loaded.map(index)?;
    let kind = map.spec().kind;
    Ok(match broadcast(index as u32, flags) {
        Some(all) => all,
        // No socket is ever bound for a test run.
        None if kind.targets() == Some(TargetKind::Socket) => Target::default(),
        None => {
            map.lookup(&key.to_ne_bytes())?.map_or(Target::default(), |it| entry(kind, key, &it))
        }
    })
}

pub(super) fn entry(kind: MapType, key: u32, value: &[u8]) -> Target {
    let value = value.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
    let destination = match kind.targets() {
        Some(TargetKind::Cpu) => Destination::Cpu(key),
        _ => Destination::Interface(value as u32),
    };
    Target::new(destination).with_program_of(value)
}
