//! Takes one linked program through the verifier.

use std::collections::BTreeSet;
use std::sync::Arc;

use xdplane_abi::helper::{Helper, Source};
use xdplane_abi::program_type::ProgramType;
use xdplane_object::XdpAttach;

use super::source::Code;
use super::{bind, debug};
use crate::map::MapSet;
use crate::rewrite::clock::Clock;
use crate::rewrite::guesses::Guesses;
use crate::rewrite::metadata;
use crate::rewrite::reporting::is_print;
use crate::sys::{self, Fd, ProgramRequest};
use crate::{Errno, Error, Refusal, Result};

/// The sizes of log to try. Pages that the kernel does not write cost nothing.
const LOG_BYTES: [usize; 2] = [16 << 20, (1 << 30) - 1];

/// A program in the kernel.
#[derive(Debug)]
pub struct Program {
    pub fd: Arc<Fd>,
    pub name: String,
    pub attach: XdpAttach,
    pub program_type: &'static ProgramType,
    /// The indices of the maps that its code names.
    pub maps: BTreeSet<usize>,
    /// The helpers that the shared clock replaced.
    pub rewritten: BTreeSet<&'static str>,
    pub prints: bool,
    pub tracks_connections: bool,
}

impl Program {
    pub fn load(
        code: Code,
        maps: &MapSet,
        btf: Option<&Fd>,
        clock: Option<&Clock>,
        guesses: Option<&Guesses>,
    ) -> Result<Program> {
        let load_type = Some(code.load_type());
        let Code { mut linked, license, frags, attach, device, .. } = code;
        let mut kfuncs = linked.kfuncs.iter().filter_map(|kfunc| Helper::kfunc(&kfunc.name));
        let tracks_connections = kfuncs.any(|kfunc| kfunc.reads == Some(Source::Connections));
        let metadata_calls = metadata::calls(&linked);
        let (table, (maps, symbols)) = (maps, bind::bind(&mut linked, maps)?);
        clock.map_or(Ok(()), |clock| clock.answer_metadata(&mut linked, &metadata_calls))?;
        guesses.map_or(Ok(()), |guesses| guesses.rewrite(&mut linked, &maps))?;
        let named = maps.iter().filter_map(|&index| Some((index, table.get(index).ok()?)));
        let targets = named.filter(|(_, map)| map.kind().holds_targets());
        let targets: Vec<_> = targets.map(|(at, map)| (at, map.raw().fd().number())).collect();
        let rewritten = clock.map(|clock| clock.rewrite(&mut linked, &targets)).transpose()?;
        let debug = btf.and_then(|btf| debug::describe(&linked, btf));
        let request = ProgramRequest {
            name: &linked.name,
            insns: &linked.insns,
            license,
            frags,
            load_type,
            debug,
            device,
            modules: &symbols.modules,
            target: None,
        };
        let fd = logged(|log| sys::load_program(&request, log))
            .map_err(|(errno, log)| Error::Refused(Box::new(Refusal::new(&linked, errno, log))))?;
        let prints = linked.insns.iter().any(is_print);
        let rewritten = rewritten.unwrap_or_default();
        Ok(Program {
            fd: Arc::new(fd),
            name: linked.name,
            attach,
            program_type: linked.kind.program_type(),
            maps,
            rewritten,
            prints,
            tracks_connections,
        })
    }
}

/// Logging slows the verifier, so only a load that has failed is repeated with a log.
pub fn logged(load: impl Fn(&mut [u8]) -> Result<Fd, Errno>) -> Result<Fd, (Errno, String)> {
    let errno = match load(&mut []) {
        Ok(fd) => return Ok(fd),
        Err(errno) => errno,
    };
    let mut log = Vec::new();
    for len in LOG_BYTES {
        log = vec![0; len];
        match load(&mut log) {
            Ok(fd) => return Ok(fd),
            Err(Errno::ENOSPC) => {}
            Err(_) => break,
        }
    }
    let text = log.split(|&byte| byte == 0).next().unwrap_or_default();
    Err((errno, String::from_utf8_lossy(text).into_owned()))
}
