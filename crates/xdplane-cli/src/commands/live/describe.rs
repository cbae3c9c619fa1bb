//! A run, as `status` and the metrics show it.

use anyhow::Result;
use xdplane::attach::{Attachment, Interface};
use xdplane::live::{Plane, Report};
use xdplane::{Backend, Engine};

use super::running::{Place, Running};
use crate::commands::status::{Attached, Owner, RunFacts, SettingRow, Totals, names};
use crate::report::summary::VERDICTS;
use crate::report::summary::stages::StageRow;

impl Running {
    /// One for each interface.
    pub fn describe(&self) -> Result<Vec<Attached>> {
        let engine = self.attached().map(|loaded| &loaded.engine);
        let usual = if self.loader().is_for_kernel() { Backend::Kernel } else { Backend::Jit };
        let facts = RunFacts {
            pid: std::process::id(),
            backend: engine.map_or(usual, |engine| engine.backend()).to_string(),
            interfaces: self.interfaces.clone(),
            replacements: self.replacements,
            ..RunFacts::default()
        };
        let loaded = self.loaded.as_ref().map(|loaded| &loaded.engine);
        let idle = loaded.filter(|_| engine.is_none()).map(Engine::maps).unwrap_or_default();
        let common = Attached {
            owner: Owner::Run,
            maps: names(&engine.map(Engine::maps).unwrap_or_default()),
            kept: names(&[idle, loaded.map(Engine::kept_maps).unwrap_or_default()].concat()),
            settings: SettingRow::all(&loaded.map(Engine::settings).unwrap_or_default()),
            run: Some(facts),
            ..Attached::default()
        };
        match &self.place {
            Place::Kernel(_, attachment) => self.in_kernel(attachment.as_ref(), &common),
            Place::Engine(plane) => self.in_engine(plane, &common),
        }
    }

    fn in_kernel(
        &self,
        attachment: Option<&Attachment>,
        common: &Attached,
    ) -> Result<Vec<Attached>> {
        let counters = attachment.map(Attachment::counters).transpose()?;
        let stages = counters.iter().flat_map(|counters| counters.stages());
        let programs: Vec<_> = stages.map(StageRow::new).collect();
        let totals = counters.as_ref().or(self.at_detach.as_ref()).map(Totals::new);
        let describe = |(at, name): (usize, &String)| {
            // An attachment follows its interfaces to new names.
            let now = attachment.and_then(|attachment| attachment.interfaces().nth(at));
            let interface = Interface::named(now.map_or(name.as_str(), |(it, _)| it.name())).ok();
            let occupant = attachment.and(interface.as_ref()).and_then(|it| it.occupants().pop());
            Attached {
                interface: Some(name.clone()),
                up: interface.map(|interface| interface.is_up()),
                mode: occupant.as_ref().map(|occupant| occupant.mode().to_string()),
                id: occupant.map(|occupant| occupant.id()),
                totals: totals.clone(),
                programs: programs.clone(),
                ..common.clone()
            }
        };
        Ok(self.interfaces.iter().enumerate().map(describe).collect())
    }

    fn in_engine(&self, plane: &Plane, common: &Attached) -> Result<Vec<Attached>> {
        let rows = |engine| self.stages.rows(engine, &plane.report());
        let programs = self.attached().map(|loaded| rows(&loaded.engine)).transpose()?;
        let own = plane
            .interfaces()
            .into_iter()
            .filter(|it| self.interfaces.iter().any(|name| name == it.name()));
        let described = own.map(|interface| {
            let report = interface.report();
            let run = common.run.clone().map(|facts| RunFacts {
                sockets: interface.sockets().into(),
                receive: interface.receive().map(|receive| receive.to_string()),
                zero_copy: Some(interface.is_zero_copy()),
                faults: Some(report.faults()),
                sent: Some(report.sent()),
                ..facts
            });
            Attached {
                interface: Some(interface.name().into()),
                up: Some(interface.is_up()),
                mode: interface.mode().map(|mode| mode.to_string()),
                totals: Some(totals(report)),
                programs: programs.clone().unwrap_or_default(),
                run,
                ..common.clone()
            }
        });
        Ok(described.collect())
    }
}

fn totals(report: &Report) -> Totals {
    Totals {
        packets: report.packets(),
        bytes: report.bytes(),
        verdicts: VERDICTS.into_iter().map(|verdict| (verdict, report.verdict(verdict))).collect(),
        lost: report.losses().collect(),
    }
}
