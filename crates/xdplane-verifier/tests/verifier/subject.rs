//! An object whose programs are given to the verifier and to the running kernel.

use xdplane_abi::program_type::LoadType;
use xdplane_kernel::{Error, Loaded, Options};
use xdplane_object::{KernelTypes, LinkedProgram, MapSpec, Object, ProgramKind, XdpAttach};
use xdplane_testkit::skip;
use xdplane_verifier::{Linux, Map, Outcome, Program};

pub struct Subject(pub Object);

impl Subject {
    pub fn parse(bytes: &[u8]) -> Subject {
        let mut object = Object::parse(bytes).unwrap();
        xdplane_kernel::read_kconfig(&mut object);
        object.target.types = KernelTypes::Host(xdplane_kernel::types_with);
        Subject(object)
    }

    pub fn with<T>(&self, index: usize, decide: impl FnOnce(&Program) -> T) -> T {
        let (linked, btf) = (self.0.link(index).unwrap(), self.0.btf.as_ref());
        let maps: Vec<_> = self.0.maps.iter().map(|spec| Map::of(spec, btf)).collect();
        let own = linked.kind.program_type().load_type(linked.kind.is_egress());
        let load_type = match linked.kind {
            ProgramKind::Xdp { attach: XdpAttach::Devmap, .. } => {
                LoadType { attach_type: 33, ..own }
            }
            _ => own,
        };
        let types =
            xdplane_kernel::types_with("nf_conn").or_else(|| xdplane_kernel::types_with("bpf_map"));
        let program = Program::linked(&linked, load_type, &self.0.license, btf, &maps);
        let cpus = xdplane_kernel::possible_cpus().ok().map(|cpus| cpus.len() as u32);
        decide(&Program { kernel_btf: types.as_ref(), cpus, ..program })
    }

    pub fn verify(&self, index: usize, linux: Linux) -> Outcome {
        self.with(index, |program| xdplane_verifier::verify(program, linux))
    }

    /// Loads a program. A refusal is the kernel's message.
    pub fn load(&self, index: usize) -> Result<(), String> {
        answer(Loaded::new(&self.0, index, Options::default()))
    }
}

pub fn verify_linked(linked: &LinkedProgram, maps: &[MapSpec], linux: Linux) -> Outcome {
    let maps: Vec<_> = maps.iter().map(|spec| Map::of(spec, None)).collect();
    let load_type = linked.kind.program_type().load_type(false);
    xdplane_verifier::verify(&Program::linked(linked, load_type, "GPL", None, &maps), linux)
}

pub fn load_linked(linked: &LinkedProgram, maps: &[MapSpec]) -> Result<(), String> {
    answer(Loaded::from_linked(std::slice::from_ref(linked), maps, Options::default()))
}

fn answer(loaded: Result<Loaded, Error>) -> Result<(), String> {
    match loaded {
        Ok(_) => Ok(()),
        Err(Error::Refused(refusal)) => Err(refusal.message),
        Err(error) => Err(error.to_string()),
    }
}

/// The version of the running kernel, if programs can be loaded into it.
pub fn running_linux() -> Option<Linux> {
    if let Err(error) = xdplane_kernel::probe() {
        return skip(&format!("the kernel cannot be asked: {error}"));
    }
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
    release.parse().ok().or_else(|| skip("the rules of this kernel are not known"))
}
