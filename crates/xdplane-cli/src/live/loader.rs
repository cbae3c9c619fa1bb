//! Builds programs to suit a run, while the run goes on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use xdplane::EngineBuilder;
use xdplane::live::Plane;

use super::running::Loaded;
use crate::args::{EngineArgs, Files};
use crate::builtins::{self, Insight};
use crate::program::Program;

pub struct Loader {
    pub interfaces: Vec<String>,
    /// Without one, programs run in the kernel.
    pub plane: Option<Plane>,
    /// The latest programs, whose maps the next take over.
    pub old: Option<Arc<Loaded>>,
    /// Only the first programs need it. The next take it over too.
    pub pin_dir: Option<PathBuf>,
}

impl Loader {
    pub fn is_for_kernel(&self) -> bool {
        self.plane.is_none()
    }

    pub fn load(
        &self,
        programs: Vec<Program>,
        args: &EngineArgs,
        files: &Files,
        fresh_maps: &[String],
    ) -> Result<Arc<Loaded>> {
        let builder =
            fresh_maps.iter().fold(args.builder(&programs, files)?, EngineBuilder::fresh_map);
        let builder =
            self.old.iter().map(|old| &old.engine).fold(builder, EngineBuilder::replacing);
        let mut engine = match &self.plane {
            None => {
                self.pin_dir.iter().fold(builder, EngineBuilder::pin_dir).for_attachment().build()
            }
            Some(plane) => {
                plane.load(args.chosen_backend().into_iter().fold(builder, EngineBuilder::backend))
            }
        }
        .map_err(|error| args.with_log(error))?;
        args.fill(&mut engine, &programs, files)?;
        builtins::connect(&programs, &mut engine, &self.interfaces)?;
        Ok(Arc::new(Loaded { insight: Insight::new(&programs, &engine)?, programs, engine }))
    }
}
