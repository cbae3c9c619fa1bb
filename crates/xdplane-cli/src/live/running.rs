//! What a live command has on its interfaces, in the kernel or in the engine.

use std::time::Instant;

use anyhow::Result;
use xdplane::attach::{Attachment, Interface, Mode};
use xdplane::live::{Plane, Report};
use xdplane::{Engine, EngineBuilder};

use crate::args::{EngineArgs, Files};
use crate::builtins::{self, Insight};
use crate::console;
use crate::program::Program;
use crate::progress::Progress;
use crate::summary::{Live, Summary};

pub struct Running {
    /// By their main names.
    pub interfaces: Vec<String>,
    pub place: Place,
    pub loaded: Option<Loaded>,
    start: Instant,
}

/// Where programs run.
pub enum Place {
    /// The attachment comes with the first programs.
    Kernel(Option<Mode>, Option<Attachment>),
    Engine(Plane),
}

/// Programs, with all that is known of them.
pub struct Loaded {
    pub programs: Vec<Program>,
    pub engine: Engine,
    pub insight: Insight,
}

/// Interfaces may be given by any of their names.
pub fn main_names(interfaces: &[String]) -> Result<Vec<String>> {
    interfaces.iter().map(|name| Ok(Interface::named(name)?.name().into())).collect()
}

impl Running {
    pub fn new(interfaces: Vec<String>, place: Place) -> Self {
        Self { interfaces, place, loaded: None, start: Instant::now() }
    }

    /// Builds programs to suit the place, with the maps of those that run now. It changes nothing.
    pub fn load(&self, programs: Vec<Program>, args: &EngineArgs, files: &Files) -> Result<Loaded> {
        let builder = args.builder(&programs, files)?;
        let builder =
            self.loaded.iter().map(|old| &old.engine).fold(builder, EngineBuilder::replacing);
        let mut engine = match &self.place {
            Place::Kernel(..) => builder.for_attachment().build(),
            Place::Engine(plane) => {
                plane.load(args.chosen_backend().into_iter().fold(builder, EngineBuilder::backend))
            }
        }
        .map_err(|error| args.with_log(error))?;
        args.fill(&mut engine, &programs, files)?;
        builtins::connect(&programs, &mut engine, &self.interfaces)?;
        Ok(Loaded { insight: Insight::new(&programs, &engine)?, programs, engine })
    }

    /// Attaches programs to every interface, in place of any that are there.
    pub fn install(&mut self, new: Loaded) -> Result<()> {
        match &mut self.place {
            Place::Kernel(_, Some(attachment)) => attachment.replace(&new.engine)?,
            Place::Kernel(mode, none) => {
                *none = Some(Attachment::new(&new.engine, &self.interfaces, *mode)?)
            }
            Place::Engine(plane) => {
                let attach =
                    |engine| self.interfaces.iter().try_for_each(|name| plane.attach(name, engine));
                if let Err(error) = attach(&new.engine) {
                    // The first error is the one that explains.
                    let _ = match &self.loaded {
                        Some(old) => attach(&old.engine),
                        None => {
                            self.interfaces.iter().try_for_each(|name| plane.detach(name).map(drop))
                        }
                    };
                    return Err(error.into());
                }
            }
        }
        self.loaded = Some(new);
        Ok(())
    }

    /// Says that packets are being received, and how. Time counts from here.
    pub fn announce(&mut self) -> Result<()> {
        self.start = Instant::now();
        self.pass_on_news()?;
        console::say(format_args!("ready: {}", console::harmless(&self.modes().join("; "))));
        Ok(())
    }

    pub fn modes(&self) -> Vec<String> {
        match &self.place {
            Place::Kernel(_, attachment) => {
                let interfaces = attachment.iter().flat_map(Attachment::interfaces);
                interfaces
                    .map(|(it, mode)| format!("{}: in the kernel, {mode} XDP", it.name()))
                    .collect()
            }
            Place::Engine(plane) => plane.interfaces().iter().map(ToString::to_string).collect(),
        }
    }

    pub fn report(&self) -> Result<Report> {
        let report = match &self.place {
            Place::Kernel(_, Some(attachment)) => attachment.counters()?.into(),
            Place::Kernel(_, None) => Report::default(),
            Place::Engine(plane) => plane.report(),
        };
        Ok(report.over(self.start.elapsed()))
    }

    /// Shows what has happened since the last call. Fails if the run cannot go on.
    pub fn look(&mut self, progress: &mut Progress) -> Result<Report> {
        self.pass_on_news()?;
        let report = self.report()?;
        progress.show(&report, self.loaded.as_ref().map(|loaded| &loaded.insight));
        Ok(report)
    }

    fn pass_on_news(&mut self) -> Result<()> {
        let (news, health) = match &mut self.place {
            Place::Kernel(_, None) => return Ok(()),
            Place::Kernel(_, Some(attachment)) => (attachment.check()?, Ok(())),
            Place::Engine(plane) => (plane.notices(), plane.check()),
        };
        news.iter().for_each(|text| console::warn(console::harmless(text)));
        Ok(health?)
    }

    /// Gives the interfaces back to the host. Returns the final totals, and how they were in use.
    pub fn finish(&mut self) -> Result<(Report, Live)> {
        let (modes, elapsed) = (self.modes(), self.start.elapsed());
        let (report, sent) = match &mut self.place {
            Place::Kernel(_, attachment) => {
                let counters = attachment.take().map(Attachment::detach).transpose()?;
                (counters.map(Report::from).unwrap_or_default(), None)
            }
            Place::Engine(plane) => {
                let report = plane.close();
                let sent = report.sent();
                (report, Some(sent))
            }
        };
        let live = Live { modes, sent, lost: report.losses().collect(), captured: None };
        Ok((report.over(elapsed), live))
    }

    pub fn summary<'a>(
        &'a self,
        report: &'a Report,
        live: Live,
        writes_events: bool,
    ) -> Summary<'a> {
        let loaded = self.loaded.as_ref();
        let workers = match &self.place {
            Place::Kernel(..) => None,
            Place::Engine(plane) => Some(plane.workers()),
        };
        Summary {
            programs: loaded.map_or(&[], |loaded| &loaded.programs),
            engine: loaded.map(|loaded| (&loaded.engine, &loaded.insight)),
            workers,
            report,
            live: Some(live),
            writes_events,
        }
    }
}
