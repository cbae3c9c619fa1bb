//! What is stored beside pinned maps, as JSON. Pins outlive a release: fields may be added with a
//! default, and any other change needs a new format.
//!
//! Format 2 adds hooks. It is used only where they matter, so that a release which knows only
//! format 1 can still work on an XDP attachment, and never replaces half of a pipeline.

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xdplane_abi::remedy::Remedy;
use xdplane_object::MapSpec;
use xdplane_object::Outline;

use crate::attach::Mode;
use crate::attach::counters::Losses;
use crate::engine::{Installed, Settings, Sources};
use crate::{Error, ErrorKind, Loss, Result};

const XDP_FORMAT: u32 = 1;
const FORMAT: u32 = 2;
pub const MAPS: &str = "maps";
pub const OBJECTS: &str = "objects";
const LONGEST_NAME: usize = 200;

/// What lasts from an interface's first attachment, across replacements.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The driver's loss counters at that time.
    pub lost_before: Losses,
    /// The mode that was asked for, which also applies to any hook that is added later.
    pub mode: Option<Mode>,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    #[serde(flatten)]
    outline: Outline,
    counters: usize,
    functions: BTreeMap<u32, String>,
    initialisers: BTreeSet<(usize, u32, u32)>,
    /// By the names of their causes.
    lost_before: BTreeMap<String, u64>,
    settings: Option<Settings>,
    /// Earlier programs, with those of their maps that no program uses.
    #[serde(default)]
    kept: Vec<Manifest>,
    reads_clock: Option<bool>,
    mode: Option<String>,
    #[serde(default)]
    predecessors: BTreeSet<u32>,
}

impl Manifest {
    pub fn new(installed: &Installed, Origin { lost_before, mode }: &Origin) -> Self {
        let object = &installed.object;
        let mut settings = installed.settings.iter().flat_map(|all| &all.0);
        let has_hooks = !object.tc_members().is_empty() || settings.any(|it| it.hook().is_some());
        Self {
            format: if has_hooks { FORMAT } else { XDP_FORMAT },
            outline: Outline::new(object, pin_names(installed)),
            counters: installed.counters,
            functions: installed.functions.clone(),
            initialisers: installed.initialisers.clone(),
            lost_before: lost_before.iter().map(|(cause, &n)| (cause.name().into(), n)).collect(),
            settings: installed.settings.clone(),
            kept: installed.kept.iter().map(|kept| Self::new(kept, &Origin::default())).collect(),
            reads_clock: Some(installed.reads_clock),
            mode: mode.map(|mode| mode.to_string()),
            predecessors: installed.predecessors.clone(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record is plain data")
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if !(XDP_FORMAT..=FORMAT).contains(&format) {
            bail!(
                Unsupported,
                "this attachment is stored in format {format}, and this xdplane knows only \
                 {XDP_FORMAT} and {FORMAT}; use the release that made it, or {} it",
                Remedy::Detach
            );
        }
        let record: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        match record.is_consistent() {
            true => Ok(record),
            false => Err(damaged("it names a map that it does not have")),
        }
    }

    fn is_consistent(&self) -> bool {
        self.outline.keeps_within(self.counters) && self.kept.iter().all(Self::is_consistent)
    }

    /// Opens the maps that are pinned in a generation's folder.
    pub fn open(self, folder: &Path) -> Result<(Installed, Origin)> {
        let open = |(at, kept): (usize, Self)| Ok(kept.open(&kept_folder(folder, at))?.0.into());
        let kept = self.kept.into_iter().enumerate().map(open).collect::<Result<_>>()?;
        let objects = xdplane_kernel::Map::open_pinned(&folder.join(OBJECTS));
        let (sources, folder) =
            (objects.map_or(Sources::Unknown, Sources::Pinned), folder.join(MAPS));
        let object = self.outline.object().map_err(damaged)?;
        let open = |(file, spec): (Option<&str>, &MapSpec)| {
            let open =
                |file| xdplane_kernel::Map::open_pinned(&folder.join(file))?.declared_as(spec);
            file.map(open).transpose().map_err(damaged)
        };
        let maps = self.outline.pins().zip(&object.maps).map(open).collect::<Result<_>>()?;
        let Self { counters, functions, initialisers, lost_before, settings, .. } = self;
        let reads_clock = self.reads_clock.unwrap_or(true);
        let lost = |cause: Loss| Some((cause, *lost_before.get(cause.name())?));
        let lost_before = Loss::ALL.into_iter().filter_map(lost).collect();
        let installed = Installed {
            object,
            maps,
            counters,
            functions,
            initialisers,
            settings,
            kept,
            reads_clock,
            predecessors: self.predecessors,
            sources,
        };
        let mut modes = [Mode::Native, Mode::Generic, Mode::Tcx, Mode::Clsact].into_iter();
        let mode = modes.find(|mode| Some(mode.to_string()) == self.mode);
        Ok((installed, Origin { lost_before, mode }))
    }
}

/// Each map, with the path of its pin in a generation's folder.
pub fn pins<'a>(
    installed: &'a Installed,
    folder: &Path,
) -> Vec<(&'a xdplane_kernel::Map, PathBuf)> {
    let own = installed.maps.iter().zip(pin_names(installed));
    let own = own.filter_map(|(map, name)| Some((map.as_ref()?, folder.join(MAPS).join(name?))));
    let kept = installed.kept.iter().enumerate();
    own.chain(kept.flat_map(|(at, kept)| pins(kept, &kept_folder(folder, at)))).collect()
}

fn kept_folder(generation: &Path, position: usize) -> PathBuf {
    generation.join("kept").join(position.to_string())
}

/// A BPF file system allows no dot in a name. Like libbpf, put an underscore there.
fn pin_names(installed: &Installed) -> Vec<Option<String>> {
    let mut taken = BTreeSet::new();
    let name = |(index, map): (usize, &Option<xdplane_kernel::Map>)| {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == ':' { it } else { '_' };
        let name: String =
            map.as_ref()?.spec().name.chars().take(LONGEST_NAME).map(plain).collect();
        let is_free = !name.is_empty() && taken.insert(name.clone());
        Some(if is_free { name } else { format!("{name}-{index}") })
    };
    installed.maps.iter().enumerate().map(name).collect()
}

fn damaged(why: impl std::fmt::Display) -> Error {
    let problem = format!("the pinned state is damaged: {why}; {} clears it", Remedy::Detach);
    Error::new(ErrorKind::BadFile, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_told_from_damage() {
        let error = |bytes: &[u8]| Manifest::parse(bytes).err().unwrap().to_string();
        assert!(error(br#"{"format":3,"more":[]}"#).contains("stored in format 3"));
        assert!(error(br#"{"format":1}"#).contains("damaged: missing field"));
        assert!(error(b"\0").contains("damaged"));
    }
}
