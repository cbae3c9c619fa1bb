//! What a live command has on its interfaces, in the kernel or in the engine.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use xdplane::Engine;
use xdplane::attach::{Attachment, Counters, Mode};
use xdplane::live::{Plane, Report};

use super::loader::Loader;
use super::stages::Stages;
use crate::load::program::{Origin, Program};
use crate::process::console;
use crate::report::builtins::Insight;
use crate::report::progress::Progress;
use crate::report::summary::{Live, Summary};

pub struct Running {
    /// By their main names.
    pub interfaces: Vec<String>,
    pub place: Place,
    /// They stay after a detach, for their maps and for the summary.
    pub loaded: Option<Arc<Loaded>>,
    is_attached: bool,
    has_ended: bool,
    /// Whether a failure has been passed on.
    has_failed: bool,
    pub replacements: u64,
    /// The kernel's totals, while nothing is attached there.
    pub at_detach: Option<Counters>,
    /// Only the engine needs it.
    pub stages: Stages,
    /// Whether the host may lose the interfaces' traffic.
    pub is_exclusive: bool,
    /// Whether an attachment in the kernel is to make its interfaces promiscuous.
    pub is_promiscuous: bool,
    /// For a capture, whether it takes every packet while there are no programs.
    pub captures_all: bool,
    /// What has gone wrong without ending the run.
    pub errors: Vec<Error>,
    start: Instant,
}

/// Where programs run.
#[expect(clippy::large_enum_variant, reason = "a process has one")]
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

impl Running {
    pub fn new(interfaces: Vec<String>, place: Place, is_exclusive: bool) -> Self {
        Self {
            interfaces,
            place,
            loaded: None,
            is_attached: false,
            has_ended: false,
            has_failed: false,
            replacements: 0,
            at_detach: None,
            stages: Stages::default(),
            is_exclusive,
            is_promiscuous: false,
            captures_all: false,
            errors: Vec::new(),
            start: Instant::now(),
        }
    }

    pub fn attached(&self) -> Option<&Arc<Loaded>> {
        self.loaded.as_ref().filter(|_| self.is_attached)
    }

    pub fn loader(&self) -> Loader {
        let plane = if let Place::Engine(plane) = &self.place { Some(plane.clone()) } else { None };
        Loader {
            interfaces: self.interfaces.clone(),
            plane,
            old: self.loaded.clone(),
            pin_dir: None,
            is_exclusive: self.is_exclusive,
        }
    }

    /// Attaches programs to every interface, in place of any that are there.
    pub fn install(&mut self, new: Arc<Loaded>) -> Result<()> {
        ensure!(!self.has_ended, "the run has ended");
        let old = self.attached().cloned();
        match &mut self.place {
            Place::Kernel(_, Some(attachment)) => attachment.replace(&new.engine)?,
            Place::Kernel(mode, none) => {
                let mut attachment = Attachment::new(&new.engine, &self.interfaces, *mode)?;
                if self.is_promiscuous {
                    attachment.set_promiscuous()?;
                }
                *none = Some(attachment);
            }
            Place::Engine(plane) => {
                let before = plane.report();
                plane.attach_all(&self.interfaces, &new.engine)?;
                let last = self.loaded.as_ref().map(|loaded| &loaded.engine);
                self.stages.switch(last, &new.engine, before);
            }
        }
        self.replacements += u64::from(old.is_some());
        (self.loaded, self.is_attached) = (Some(new), true);
        Ok(())
    }

    /// Gets the outputs of native redirects ready, including those that a devmap will name `next`.
    pub fn open_outputs(&mut self, next: Vec<u32>) -> xdplane::Result<()> {
        match &mut self.place {
            Place::Kernel(_, Some(attachment)) => attachment.open_outputs(next),
            _ => Ok(()),
        }
    }

    /// Takes the programs off every interface. The run goes on.
    pub fn detach(&mut self) -> Result<()> {
        self.is_attached = false;
        match &mut self.place {
            Place::Kernel(_, attachment) => {
                let last = attachment.take().map(Attachment::detach).transpose()?;
                self.at_detach = last.or(self.at_detach.take());
            }
            Place::Engine(plane) => {
                self.interfaces.iter().try_for_each(|name| plane.detach(name).map(drop))?;
                self.stages.end = Some(plane.report());
            }
        }
        Ok(())
    }

    /// Says that packets are being received, and how. Time counts from here.
    pub fn announce(&mut self) -> Result<()> {
        self.start = Instant::now();
        self.pass_on_news()?;
        console::say(format_args!("ready: {}", console::escape(&self.modes().join("; "))));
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
            Place::Kernel(_, None) => self.at_detach.clone().map(Report::from).unwrap_or_default(),
            Place::Engine(plane) => plane.report(),
        };
        Ok(report.over(self.start.elapsed()))
    }

    /// Shows what has happened since the last call. Fails if the run cannot go on.
    pub fn look(&mut self, progress: &mut Progress) -> Result<Report> {
        let report = self.report()?;
        // After the report, which may end the run: the news must cover all of its packets.
        self.pass_on_news()?;
        progress.show(&report, self.loaded.as_ref().map(|loaded| &loaded.insight));
        Ok(report)
    }

    fn pass_on_news(&mut self) -> Result<()> {
        let (news, health) = match &mut self.place {
            Place::Kernel(_, None) => return Ok(()),
            Place::Kernel(_, Some(attachment)) => match attachment.check() {
                Ok(news) => (news, Ok(())),
                Err(error) => (Vec::new(), Err(error)),
            },
            Place::Engine(plane) => (plane.notices(), plane.check()),
        };
        news.iter().for_each(|text| console::warn(console::escape(text)));
        self.has_failed |= health.is_err();
        health.or_else(|error| self.carry_on(error.into()))
    }

    /// A filter stays up on the interfaces that are left.
    fn carry_on(&mut self, error: Error) -> Result<()> {
        let left: Vec<String> = match &self.place {
            Place::Kernel(_, attachment) => attachment
                .iter()
                .flat_map(Attachment::interfaces)
                .map(|(it, _)| it.name().into())
                .collect(),
            Place::Engine(plane) => {
                let present = plane.interfaces().into_iter().filter(|it| !it.is_gone());
                present
                    .map(|it| it.name().into())
                    .filter(|name| self.interfaces.contains(name))
                    .collect()
            }
        };
        let forwards = |program: &Program| matches!(program.origin, Origin::Builtin("forward"));
        let filters = self.attached().is_some_and(|loaded| !loaded.programs.iter().any(forwards));
        let is_known = self.errors.iter().any(|known| known.to_string() == error.to_string());
        if left.is_empty() || !filters && !is_known {
            self.errors.retain(|known| known.to_string() != error.to_string());
            return Err(error);
        } else if !is_known {
            console::warn(format_args!("{error}; the run goes on, on {}", left.join(", ")));
            self.errors.push(error);
        }
        self.interfaces = left;
        Ok(())
    }

    /// Gives the interfaces back to the host. Returns the final totals, and how they were in use.
    pub fn finish(&mut self) -> Result<(Report, Live)> {
        let (modes, elapsed) = (self.modes(), self.start.elapsed());
        self.has_ended = true;
        let (report, sent) = match &self.place {
            Place::Kernel(..) => (self.detach().and_then(|()| self.report())?, None),
            Place::Engine(plane) => {
                let report = plane.close();
                self.errors
                    .extend(plane.check().err().filter(|_| !self.has_failed).map(Into::into));
                let sent = report.sent();
                (report, Some(sent))
            }
        };
        let live =
            Live { modes, sent, lost: report.losses().collect(), captured: None, unwritten: 0 };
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
