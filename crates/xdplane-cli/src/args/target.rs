//! TARGET: what programs are attached to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, ValueEnum, ValueHint};
use xdplane::Direction;
use xdplane::attach::{Interface, Mode, PinDir};

/// The id of the group of options that name a target.
pub const TARGET: &str = "target";

#[derive(Args, Clone)]
#[command(next_help_heading = "Target", group(ArgGroup::new(TARGET).required(true)))]
pub struct TargetArgs {
    /// A network interface in this namespace; attach, replace, add, remove and detach accept several
    #[arg(short, long, value_name = "IFACE", group = TARGET)]
    interface: Vec<String>,

    /// A directory of the cgroup v2 hierarchy, for cgroup_skb programs
    #[arg(long, value_name = "PATH", group = TARGET, value_hint = ValueHint::DirPath)]
    cgroup: Option<PathBuf>,

    /// Apply the command to the cgroup's ingress or egress programs only. In attach, this overrides
    /// the section name
    #[arg(long, value_enum, requires = "cgroup", conflicts_with = "interface")]
    direction: Option<DirectionName>,

    /// Apply the command only to the cgroup's programs with this function name, or from this object
    /// as it was named when attached
    #[arg(long, value_name = "FUNCTION", requires = "cgroup", conflicts_with = "interface")]
    only: Option<String>,

    /// The directory of a BPF file system in which attachments and maps are pinned
    #[arg(long, value_name = "DIR", default_value = PinDir::DEFAULT)]
    #[arg(value_hint = ValueHint::DirPath)]
    pin_dir: PathBuf,
}

/// A target for the commands that also work on other loaders' programs.
#[derive(Args, Clone)]
pub struct AnyTargetArgs {
    #[command(flatten)]
    pub own: TargetArgs,

    /// A program, link or map that any loader has pinned, or a directory of pins
    #[arg(long, value_name = "PATH", group = TARGET, value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with_all = ["direction", "only"])]
    pub pinned: Option<PathBuf>,

    /// A program of any loader, by the id that status and bpftool show
    #[arg(long, value_name = "N", group = TARGET, conflicts_with_all = ["direction", "only"])]
    pub id: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Interface(&'a str),
    Cgroup(CgroupTarget<'a>),
}

#[derive(Clone, Copy)]
pub struct CgroupTarget<'a> {
    pub path: &'a Path,
    pub direction: Option<Direction>,
    pub only: Option<&'a str>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DirectionName {
    Ingress,
    Egress,
}

impl TargetArgs {
    pub fn on_interface(name: &str, pin_dir: &Path) -> Self {
        let (interface, pin_dir) = (vec![name.into()], pin_dir.into());
        Self { interface, cgroup: None, direction: None, only: None, pin_dir }
    }

    /// `None` if no target was named, which only `status` allows.
    pub fn given(&self) -> Option<Target<'_>> {
        let direction = self.direction.map(|name| Direction::BOTH[name as usize]);
        let cgroup =
            |path| Target::Cgroup(CgroupTarget { path, direction, only: self.only.as_deref() });
        let first = self.interface.first().map(|name| Target::Interface(name));
        first.or(self.cgroup.as_deref().map(cgroup))
    }

    /// For a command that takes one interface.
    pub fn get(&self) -> Result<Target<'_>> {
        ensure!(
            self.interface.len() < 2,
            "give -i once; interfaces that were attached together share their maps"
        );
        self.first()
    }

    /// For a command that also looks at the other [`interfaces`](Self::interfaces).
    pub fn first(&self) -> Result<Target<'_>> {
        // clap misses this conflict if the options are on different sides of a subcommand.
        ensure!(
            self.interface.is_empty() || self.cgroup.is_none(),
            "give -i or --cgroup, not both"
        );
        self.given().context("name a target, as in -i eth0")
    }

    pub fn interfaces(&self) -> &[String] {
        &self.interface
    }

    pub fn pin_dir(&self) -> &Path {
        &self.pin_dir
    }
}

/// The user may give an interface by any of its names.
pub fn primary_names(interfaces: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::<String>::new();
    for name in interfaces {
        let name = Interface::named(name)?.name().to_owned();
        ensure!(!names.contains(&name), "{name} is named twice; name each interface once");
        names.push(name);
    }
    Ok(names)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ModeName {
    Auto,
    Native,
    Generic,
    Tcx,
    Clsact,
}

impl ModeName {
    pub fn forced(self) -> Option<Mode> {
        match self {
            Self::Auto => None,
            Self::Native => Some(Mode::Native),
            Self::Generic => Some(Mode::Generic),
            Self::Tcx => Some(Mode::Tcx),
            Self::Clsact => Some(Mode::Clsact),
        }
    }
}
