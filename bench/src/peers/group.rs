//! The groups of workloads, and the choice among them on the command line.

/// Workloads of one kind, which share their targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    BuiltIns,
    Loops,
    Helpers,
    Programs,
    Tc,
    Scaling,
    Commands,
}

impl Group {
    pub const ALL: [Self; 7] = [
        Self::BuiltIns,
        Self::Loops,
        Self::Helpers,
        Self::Programs,
        Self::Tc,
        Self::Scaling,
        Self::Commands,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIns => "built-ins",
            Self::Loops => "loops",
            Self::Helpers => "helpers",
            Self::Programs => "programs",
            Self::Tc => "tc",
            Self::Scaling => "scaling",
            Self::Commands => "commands",
        }
    }
}

/// The words that select a workload: its group, its name for both builds, and its own name.
pub fn selectors(name: &'static str, group: Group) -> [&'static str; 3] {
    let both_builds = name.strip_suffix("-v1").or(name.strip_suffix("-v3"));
    [group.name(), both_builds.unwrap_or(name), name]
}
