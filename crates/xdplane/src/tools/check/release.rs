//! An object as one release of Linux would get it, and that release's answer.

use std::collections::BTreeSet;

use xdplane_abi::helper::{self, Helper, Source};
use xdplane_abi::program_type::LoadType;
use xdplane_object::btf::Btf;
use xdplane_object::{
    Insn, KconfigState, KernelTypes, LinkedProgram, MapSpec, Object, ProgramKind, Slot, pseudo,
};
use xdplane_verifier::{Finding, Map, Outcome, Program, Verdict};

use super::{Answer, Diagnostic, Label, Level, Linux, libbpf, maps};

const HAS_FRAGS: u32 = 1 << 5;
const DEVICE_BOUND: u32 = 1 << 6;
const VERSION: &str = "LINUX_KERNEL_VERSION";

/// The first helper of each release that added some. Linux 6.2 added the last one.
const FIRST_HELPERS: [(u32, Linux); 7] = [
    (176, Linux::new(5, 16)),
    (180, Linux::new(5, 17)),
    (186, Linux::new(5, 18)),
    (194, Linux::new(5, 19)),
    (204, Linux::new(6, 0)),
    (208, Linux::new(6, 1)),
    (210, Linux::new(6, 2)),
];

/// The running kernel's release, if there are rules for it.
pub(super) fn running() -> Option<Linux> {
    xdplane_kernel::release().parse().ok()
}

/// The release whose rules apply if none is chosen.
pub(super) fn default() -> Linux {
    running().unwrap_or(if cfg!(target_os = "linux") { Linux::OLDEST } else { Linux::LATEST })
}

pub(super) struct Release {
    pub linux: Linux,
    pub object: Object,
}

/// What the rules of a release say about one program.
pub(super) struct Judgement {
    pub answer: Answer,
    pub outcome: Option<Outcome>,
    pub diagnostic: Option<Diagnostic>,
    /// The programs that static initialisers let it tail-call.
    pub targets: Vec<usize>,
}

impl Release {
    /// `keeps_version` says that the user has set the version that the program sees.
    pub(super) fn new(object: &Object, linux: Linux, keeps_version: bool) -> Self {
        let mut object = object.clone();
        let first = FIRST_HELPERS.iter().find(|(_, since)| *since > linux);
        let helpers = first.into_iter().flat_map(|it| (it.0..).map_while(helper::name_of));
        let helpers = helpers.map(|name| name.replacen("bpf_", "BPF_FUNC_", 1));
        let types = maps::NEWER_TYPES.iter().filter(|(_, since)| *since > linux);
        let types = types.map(|(kind, _)| format!("BPF_MAP_TYPE_{kind}").to_uppercase());
        (object.target.absent, object.target.features) = (helpers.chain(types).collect(), None);
        let versions = object.kconfig().iter().filter(|variable| variable.name == VERSION);
        // In a chain each has its program's name before its own.
        let names: Vec<_> = versions.map(|it| object.globals[it.global].name.clone()).collect();
        for name in names.iter().filter(|_| !keeps_version && running() != Some(linux)) {
            let code = u32::from(linux.major) << 16 | u32::from(linux.minor) << 8;
            // A variable of a type that cannot hold it stays unknown, and so does the answer.
            _ = object.set_global(name, &code.to_string());
        }
        Self { linux, object }
    }

    /// Whether a builder's setting is for the version that the program sees.
    pub(super) fn is_version(name: &str) -> bool {
        name == VERSION
    }

    /// What stops the whole object, since libbpf creates every map before it loads a program.
    /// The running kernel has `created` the maps with those indices.
    pub(super) fn object_refusals(&self, created: &BTreeSet<usize>) -> Vec<Diagnostic> {
        let refusal = |(index, spec): (usize, &MapSpec)| {
            let problem = maps::refusal(&self.object, spec, self.linux, created.contains(&index))?;
            let (message, help) = problem.split_once("; ").unzip();
            let message = format!("map `{}`: {}", spec.name, message.unwrap_or(&problem));
            let help = help.map(String::from);
            Some(Diagnostic { help, ..Diagnostic::new(Level::Refused, "map", "", message) })
        };
        let all = self.object.maps.iter().enumerate().filter_map(refusal);
        let all = all.chain(libbpf::missing_options(&self.object));
        all.map(|found| Diagnostic { linux: Some(self.linux), ..found }).collect()
    }

    /// The answer is [`Answer::NotAsked`] for a type of program whose rules are not known.
    pub(super) fn judge(&self, index: usize) -> Judgement {
        let spec = &self.object.programs[index];
        let plain = |answer, diagnostic| Judgement {
            answer,
            outcome: None,
            diagnostic,
            targets: Vec::new(),
        };
        let refuse = |code, message| {
            let found = Diagnostic::new(Level::Refused, code, &spec.name, message);
            Some(Diagnostic { linux: Some(self.linux), ..found })
        };
        let linked = match self.object.link(index) {
            Ok(linked) => linked,
            Err(error) => return plain(Answer::No, refuse("relocation", error.to_string())),
        };
        let Some(load_type) = load_type(&spec.section, &linked) else {
            return plain(Answer::NotAsked, None);
        };
        let (outcome, targets) = (self.verify(index, &linked, load_type), self.targets(&linked));
        let (answer, diagnostic) = match &outcome.verdict {
            Verdict::Accepted => match self.mismatch(index, &targets) {
                Some(problem) => (Answer::No, refuse("function", problem)),
                None => (Answer::Yes, None),
            },
            Verdict::Refused(finding)
                if finding.code != "relocation" || self.knows_target(&linked) =>
            {
                (Answer::No, Some(self.diagnose(Level::Refused, &linked, finding)))
            }
            Verdict::Refused(finding) | Verdict::Undecided(finding) => {
                (Answer::Undecided, Some(self.diagnose(Level::Undecided, &linked, finding)))
            }
        };
        Judgement { answer, outcome: Some(outcome), diagnostic, targets }
    }

    fn verify(&self, index: usize, linked: &LinkedProgram, load_type: LoadType) -> Outcome {
        let object = &self.object;
        let maps: Vec<_> = object.maps.iter().map(|spec| self.map(spec)).collect();
        let (license, btf) = (object.license_of(index), object.btf.as_ref());
        let cpus = xdplane_kernel::possible_cpus().ok().filter(|_| running() == Some(self.linux));
        let cpus = cpus.and_then(|cpus| Some(*cpus.last()? as u32 + 1));
        let program = Program { cpus, ..Program::linked(linked, load_type, license, btf, &maps) };
        let outcome = xdplane_verifier::verify(&program, self.linux);
        // Reading a kernel's types takes longer than verifying most programs.
        let needs_types = matches!(outcome.verdict, Verdict::Undecided(_));
        match needs_types.then(|| self.kernel_types()).flatten() {
            None => outcome,
            Some(types) => {
                let program = Program { kernel_btf: Some(&types), ..program };
                xdplane_verifier::verify(&program, self.linux)
            }
        }
    }

    fn map<'a>(&'a self, spec: &'a MapSpec) -> Map<'a> {
        let keeps_types = maps::loss_of_types(&self.object, spec).is_none();
        let map = Map::of(spec, self.object.btf.as_ref().filter(|_| keeps_types));
        Map { inner: spec.inner.as_deref().map(|inner| Box::new(self.map(inner))), ..map }
    }

    /// With those of the conntrack module, if that is loaded.
    fn kernel_types(&self) -> Option<Btf> {
        match &self.object.target.types {
            KernelTypes::Given(types) => Some(types.clone()),
            KernelTypes::Host(types_with) => types_with("nf_conn"),
            KernelTypes::Unknown => None,
        }
    }

    /// Whether a relocation that failed here would fail on the real kernel too.
    fn knows_target(&self, linked: &LinkedProgram) -> bool {
        let has_options = self.object.kconfig().iter().all(|it| it.state != KconfigState::Unknown);
        let has_types = |types: Btf| {
            !reads(linked, Source::Connections) || types.find_struct("nf_conn").is_some()
        };
        linked.poisoned.is_empty() || has_options && self.kernel_types().is_some_and(has_types)
    }

    fn named_maps<'a>(&'a self, linked: &'a LinkedProgram) -> impl Iterator<Item = &'a MapSpec> {
        let is_map = |insn: &&Insn| (insn.code, insn.src) == (Insn::LDDW, pseudo::LOAD_MAP);
        linked
            .insns
            .iter()
            .filter(is_map)
            .filter_map(|insn| self.object.maps.get(insn.imm as usize))
    }

    fn targets(&self, linked: &LinkedProgram) -> Vec<usize> {
        let slots = self.named_maps(linked).flat_map(|spec| &spec.slots);
        let program = |&(_, slot): &(u32, Slot)| match slot {
            Slot::Program(index) => Some(index),
            Slot::Map(_) => None,
        };
        slots.filter_map(program).collect()
    }

    /// All the programs of one program array must be loaded alike.
    fn mismatch(&self, caller: usize, targets: &[usize]) -> Option<String> {
        let shape = |kind: ProgramKind| {
            (kind.program_type().number, matches!(kind, ProgramKind::Xdp { frags: true, .. }))
        };
        let caller = &self.object.programs[caller];
        let mut targets = targets.iter().map(|&index| &self.object.programs[index]);
        let is_known = |kind| !matches!(kind, ProgramKind::Other | ProgramKind::Unknown);
        let target = targets.find(|target| {
            is_known(caller.kind)
                && is_known(target.kind)
                && shape(target.kind) != shape(caller.kind)
        })?;
        Some(format!(
            "it is in SEC(\"{}\"), so it cannot share a program array with `{}` in SEC(\"{}\")",
            caller.section, target.name, target.section
        ))
    }

    fn diagnose(&self, level: Level, linked: &LinkedProgram, finding: &Finding) -> Diagnostic {
        let Finding { code, message, help, at, cause, .. } = finding;
        let labels = [at].into_iter().chain(cause);
        let labels = labels.map(|it| Label::of_instruction(linked, it.insn, &it.text)).collect();
        let poison = linked.poison_at(at.insn).filter(|_| *code == "relocation");
        let (message, help) = match poison {
            Some(poison) => (format!("this cannot be relocated: {}", poison.reason), None),
            None => (message.clone(), Some(help.clone()).filter(|help| !help.is_empty())),
        };
        let mut locked = self.named_maps(linked).filter(|_| matches!(*code, "lock" | "timer"));
        let cause = locked.find_map(|spec| {
            Some(format!("map `{}`: {}", spec.name, maps::loss_of_types(&self.object, spec)?))
        });
        let help = cause.or(help);
        let found = Diagnostic::new(level, code, &linked.name, message);
        Diagnostic { linux: Some(self.linux), labels, help, ..found }
    }
}

/// What a loader tells Linux about a program, if the rules for its type are known.
fn load_type(section: &str, linked: &LinkedProgram) -> Option<LoadType> {
    const SOCKET_FILTER: u32 = 1;
    const TC: [u32; 2] = [3, 4];
    let flags = match linked.kind {
        ProgramKind::Other => {
            let is_known = |it: &LoadType| it.number == SOCKET_FILTER || TC.contains(&it.number);
            return LoadType::of_unsupported(section).filter(is_known);
        }
        ProgramKind::Xdp { frags: true, .. } => HAS_FRAGS,
        _ => 0,
    };
    let is_bound = linked.kind.load_type() == ProgramKind::Unknown.load_type()
        && reads(linked, Source::RxMetadata);
    Some(LoadType {
        flags: flags | if is_bound { DEVICE_BOUND } else { 0 },
        ..linked.kind.load_type()
    })
}

fn reads(linked: &LinkedProgram, source: Source) -> bool {
    let mut kfuncs = linked.kfuncs.iter().filter_map(|kfunc| Helper::kfunc(&kfunc.name));
    kfuncs.any(|kfunc| kfunc.reads == Some(source))
}
