//! Reads what the built-in programs leave in their maps.

mod block;
mod count;
mod flows;
#[cfg(target_os = "linux")]
mod forward;
mod meter;

use anyhow::Result;
use xdplane::replay::Report;
use xdplane::{Engine, Object, Stage};

use self::block::Block;
use self::count::Count;
use self::flows::Flows;
use crate::load::program::{Origin, Program};

pub use meter::{Meter, Traffic};

/// For messages and help.
pub fn names() -> String {
    Object::builtins().collect::<Vec<_>>().join(", ")
}

/// The built-ins among the programs, each with its stage's name in a chain.
fn members(programs: &[Program], engine: &Engine) -> Result<Vec<(&'static str, Option<String>)>> {
    let stages = engine.stages()?;
    let named = stages.iter().map(|stage| (stage.position(), Some(stage.name().to_owned())));
    let all = named.chain(stages.is_empty().then_some((0, None)));
    let builtin = |(position, stage): (usize, _)| match programs.get(position)?.origin {
        Origin::Builtin(name) => Some((name, stage)),
        _ => None,
    };
    Ok(all.filter_map(builtin).collect())
}

/// What the names of a stage's maps start with.
fn prefix(stage: Option<&String>) -> String {
    stage.map(|name| format!("{name}:")).unwrap_or_default()
}

/// Tells those that need to know which interfaces they are on.
#[cfg(target_os = "linux")]
pub fn connect(programs: &[Program], engine: &mut Engine, interfaces: &[String]) -> Result<()> {
    let mut forwards =
        members(programs, engine)?.into_iter().filter(|(name, _)| *name == "forward");
    forwards.try_for_each(|(_, stage)| forward::join(engine, &prefix(stage.as_ref()), interfaces))
}

/// What is known of a program, or of those in a chain, beyond their verdicts.
pub struct Insight(Vec<(Option<String>, Reader)>);

enum Reader {
    Block(Block),
    Count(Count),
    Flows(Flows),
    Meter(Meter),
}

impl Insight {
    pub fn new(programs: &(impl AsRef<[Program]> + ?Sized), engine: &Engine) -> Result<Self> {
        let mut readers = Vec::new();
        for (name, stage) in members(programs.as_ref(), engine)? {
            let prefix = prefix(stage.as_ref());
            let reader = match name {
                "block" => Reader::Block(Block::new(engine, &prefix)?),
                "count" => Reader::Count(Count::new(engine, &prefix)?),
                "flows" => Reader::Flows(Flows::new(engine, &prefix)?),
                "meter" => Reader::Meter(Meter::new(engine.map("traffic")?)),
                _ => continue,
            };
            readers.push((stage, reader));
        }
        Ok(Self(readers))
    }

    /// The IP protocols seen so far with their packets, by the first program that counts them.
    pub fn protocols(&self) -> Option<Vec<(u8, u64)>> {
        self.0.iter().find_map(|(_, reader)| match reader {
            Reader::Count(count) => Some(count.protocols()),
            _ => None,
        })
    }

    /// The packets for each of `block`'s reasons.
    pub fn reasons(&self) -> Option<Vec<(String, u64)>> {
        self.0.iter().find_map(|(_, reader)| match reader {
            Reader::Block(block) => Some(block.reasons()),
            _ => None,
        })
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.0.iter().find_map(|(_, reader)| match reader {
            Reader::Meter(meter) => Some(meter),
            _ => None,
        })
    }

    /// Paragraphs for the summary. In a chain each is headed by its program's name.
    pub fn describe(&self, engine: &Engine, report: &Report) -> Result<Option<String>> {
        let (stages, mut paragraphs) = (engine.stages()?, Vec::new());
        for (name, reader) in &self.0 {
            let stage = stages.iter().find(|stage| Some(stage.name()) == name.as_deref());
            let ran = stage.map_or(report.packets() - report.skipped(), Stage::packets);
            let text = match reader {
                Reader::Block(block) => block.table().render(),
                Reader::Count(count) => count.table(ran).render(),
                Reader::Meter(meter) => meter.read().table(None).render(),
                Reader::Flows(flows) => Some(flows.describe(engine)?),
            };
            let heading = name.as_ref().map(|name| format!("{name}:\n")).unwrap_or_default();
            paragraphs.extend(text.map(|text| heading + &text));
        }
        Ok((!paragraphs.is_empty()).then(|| paragraphs.join("\n\n")))
    }
}
