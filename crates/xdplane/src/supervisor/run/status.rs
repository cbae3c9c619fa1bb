//! A run, as `status` and the metrics show it.

use super::{State, Supervisor};
use crate::attach::Interface;
use crate::live::Plane;
use crate::supervisor::counters::ProgramCounters;
use crate::supervisor::status::{
    HookStatus, MapSelection, Owner, RunStatus, RunTime, SettingStatus, TargetStatus, Totals, names,
};
use crate::{Backend, Engine, Result};

impl Supervisor {
    /// The [`status`](Self::status), and with a `selection` what the metrics show of the maps.
    pub fn measure(&self, selection: Option<&MapSelection>) -> Result<Vec<TargetStatus>> {
        let mut all = self.status()?;
        if let Some((selection, engine)) = selection.zip(self.attached()) {
            let usage = selection.measure(&engine.maps());
            all.iter_mut().for_each(|status| status.map_usage.clone_from(&usage));
        }
        Ok(all)
    }

    /// The status of each of the run's interfaces.
    pub fn status(&self) -> Result<Vec<TargetStatus>> {
        let state = self.state.lock();
        let (latest, attached) = (state.engine.as_deref(), state.attached());
        let default = if self.plane().is_some() { Backend::Jit } else { Backend::Kernel };
        let run = RunStatus {
            pid: std::process::id(),
            backend: attached.map_or(default, |engine| engine.backend()).to_string(),
            interfaces: state.interfaces.clone(),
            replacements: state.replacements,
            ..RunStatus::default()
        };
        let all = latest.map(Engine::maps).unwrap_or_default();
        let (used, idle) = if state.is_attached { (all, Vec::new()) } else { (Vec::new(), all) };
        let common = TargetStatus {
            owner: Owner::Run,
            maps: names(&used),
            kept: names(&[idle, latest.map(Engine::kept_maps).unwrap_or_default()].concat()),
            settings: SettingStatus::all(&latest.map(Engine::settings).unwrap_or_default()),
            run: Some(run),
            ..TargetStatus::default()
        };
        match self.plane() {
            None => in_kernel(&state, common),
            Some(plane) => in_engine(&state, plane, common),
        }
    }
}

fn in_kernel(state: &State, mut common: TargetStatus) -> Result<Vec<TargetStatus>> {
    let attachment = state.attachment.as_ref();
    if let Some(counters) = state.kernel_counters()? {
        common.programs =
            attachment.map_or(Vec::new(), |_| ProgramCounters::all(counters.stages()));
        common.totals = Some(Totals::of_attachment(&counters));
    }
    let describe = |(at, name): (usize, &String)| {
        // An attachment follows its interfaces when they are renamed.
        let now = attachment.and_then(|attachment| attachment.interfaces().nth(at));
        let interface = Interface::named(now.map_or(name.as_str(), |(it, _)| it.name())).ok();
        let hooks = attachment.zip(now).and_then(|(attachment, (it, _))| attachment.hooks(it).ok());
        let run_times = RunTime::all(hooks.as_deref().unwrap_or_default());
        let hooks: Vec<_> = hooks.iter().flatten().map(HookStatus::new).collect();
        TargetStatus {
            interface: Some(name.clone()),
            up: interface.map(|interface| interface.is_up()),
            mode: hooks.first().map(|first| first.mode.clone()),
            id: hooks.first().and_then(|first| first.id),
            hooks,
            run_times,
            ..common.clone()
        }
    };
    Ok(state.interfaces.iter().enumerate().map(describe).collect())
}

fn in_engine(state: &State, plane: &Plane, mut common: TargetStatus) -> Result<Vec<TargetStatus>> {
    if let Some(engine) = state.attached() {
        common.programs = state.history.counters(engine, &plane.report())?;
    }
    let mut interfaces = plane.interfaces();
    interfaces.retain(|it| state.interfaces.iter().any(|name| name == it.name()));
    let described = interfaces.iter().map(|interface| TargetStatus {
        interface: Some(interface.name().into()),
        up: Some(interface.is_up()),
        mode: interface.mode().map(|mode| mode.to_string()),
        totals: Some(Totals::new(interface.report())),
        run: common.run.clone().map(|run| RunStatus {
            sockets: interface.sockets().into(),
            receive: interface.receive().map(|receive| receive.to_string()),
            zero_copy: Some(interface.is_zero_copy()),
            faults: Some(interface.report().faults()),
            sent: Some(interface.report().sent()),
            ..run
        }),
        ..common.clone()
    });
    Ok(described.collect())
}
