//! Builds programs to suit a run, while the run goes on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use xdplane::EngineBuilder;
use xdplane::live::Plane;

use super::running::Loaded;
use crate::load::change::Change;
use crate::load::exclusive;
use crate::load::program::Program;
use crate::report::builtins::{self, Insight};

pub struct Loader {
    pub interfaces: Vec<String>,
    /// Without one, programs run in the kernel.
    pub plane: Option<Plane>,
    /// The latest programs, whose maps the next take over.
    pub old: Option<Arc<Loaded>>,
    /// Only the first programs need it. The next take it over too.
    pub pin_dir: Option<PathBuf>,
    /// Whether the host may lose the interfaces' traffic.
    pub is_exclusive: bool,
}

impl Loader {
    pub fn is_for_kernel(&self) -> bool {
        self.plane.is_none()
    }

    /// Also returns what installing them will change.
    pub fn load(
        &self,
        programs: Vec<Program>,
        change: Change<'_>,
    ) -> Result<(Arc<Loaded>, Vec<String>)> {
        programs.iter().try_for_each(Program::check_suits_interface)?;
        let old = self.old.as_ref().map(|old| &old.engine);
        let build = |builder| {
            let builder = old.into_iter().fold(builder, EngineBuilder::replacing);
            match &self.plane {
                None => self
                    .pin_dir
                    .iter()
                    .fold(builder, EngineBuilder::pin_dir)
                    .for_attachment()
                    .build(),
                Some(plane) => plane.load(
                    change
                        .options
                        .chosen_backend()
                        .into_iter()
                        .fold(builder, EngineBuilder::backend),
                ),
            }
        };
        let maps = old.map(|old| [old.maps(), old.kept_maps()].concat()).unwrap_or_default();
        let (mut engine, changes) = change.build(&programs, &maps, build)?;
        builtins::connect(&programs, &mut engine, &self.interfaces)?;
        if !self.is_exclusive && !change.args.exclusive {
            exclusive::check(&engine, &self.interfaces)?;
        }
        let insight = Insight::new(&programs, &engine)?;
        Ok((Arc::new(Loaded { insight, programs, engine }), changes))
    }
}
