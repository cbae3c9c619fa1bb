//! The builder's options for chains.

use std::sync::Arc;

use xdplane_abi::program_type::XDP;
use xdplane_abi::remedy::Remedy;
use xdplane_object::chain::{Actions, Added, EntryPoint, RunConfig};

use crate::engine::Source;
use crate::types::bail;
use crate::{EngineBuilder, Error, Hook, Object, Result, Verdict};

/// One program of a builder, with its options.
#[derive(Clone, Debug)]
pub(super) struct ProgramChoice {
    pub object: Object,
    pub function: Option<String>,
    /// The functions that have been given a hook, in that order.
    pub hooks: Vec<(String, Hook)>,
    pub priority: Option<u32>,
    pub chain_on: Option<Vec<Verdict>>,
    pub added: Option<Added>,
    /// It comes from the engine that is being replaced, and is to run as it does there.
    pub stays: bool,
}

impl From<Source> for ProgramChoice {
    fn from(Source { object, function, added }: Source) -> Self {
        Self { function, added, stays: true, ..Self::new(&object) }
    }
}

impl EngineBuilder {
    /// Chains `next`'s program, or programs, after this builder's: up to 256 in all.
    ///
    /// As in libxdp, programs run in order of [`priority`](Self::priority), and otherwise in the
    /// order given. A verdict that is not among a program's [`chain_on`](Self::chain_on) is final.
    /// If no verdict is final, the result is PASS.
    ///
    /// Each program has its own maps and globals, except for maps that are pinned by name. A
    /// setting on a single program's builder applies to that program, while one on a chain may name
    /// any program's maps and globals. Options for the whole engine, such as the backend and the
    /// map file, come from this builder and not from `next`.
    ///
    /// tc programs join their [hooks](Self::hook) in the same order. One that is
    /// [named](Self::program) shares its maps with the other programs from the same object.
    ///
    /// ```
    /// use xdplane::{Engine, Object, Verdict};
    ///
    /// let count = Engine::builder(&Object::builtin("count")?).chain_on([Verdict::Drop]);
    /// let mut engine = count.then(Engine::builder(&Object::builtin("pass")?)).build()?;
    /// assert_eq!(engine.run([0; 60])?.verdict(), Verdict::Pass);
    /// assert_eq!(engine.stages()?[0].verdict(Verdict::Drop), 1);
    /// # Ok::<(), xdplane::Error>(())
    /// ```
    pub fn then(mut self, mut next: EngineBuilder) -> Self {
        self.assign_owners(0);
        next.assign_owners(self.programs.len());
        self.programs.append(&mut next.programs);
        self.settings.append(&mut next.settings);
        self.fresh_maps.append(&mut next.fresh_maps);
        self.snapshots.append(&mut next.snapshots);
        self
    }

    /// Sets the priority in a chain of the last program given. Lower numbers run first. The default
    /// is that of its `XDP_RUN_CONFIG`, or else 50.
    pub fn priority(mut self, priority: u32) -> Self {
        self.latest().priority = Some(priority);
        self
    }

    /// Sets the verdicts of the last program given after which a chain continues. The default is
    /// that of its `XDP_RUN_CONFIG`, or else PASS.
    pub fn chain_on(mut self, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        self.latest().chain_on = Some(verdicts.into_iter().collect());
        self
    }

    pub(super) fn latest(&mut self) -> &mut ProgramChoice {
        let last = self.programs.len() - 1;
        &mut self.programs[last]
    }

    /// Assigns settings to their programs, the first of which is moving to position `first`.
    fn assign_owners(&mut self, first: usize) {
        let is_lone = self.programs.len() == 1;
        let fresh = self.fresh_maps.iter_mut().map(|(owner, _)| owner);
        for owner in self.settings.iter_mut().map(|named| &mut named.owner).chain(fresh) {
            *owner = owner.or(is_lone.then_some(0)).map(|position| first + position);
        }
    }

    pub(crate) fn names_program(&self) -> bool {
        self.programs.iter().any(|choice| choice.function.is_some())
    }

    /// What messages call the program or the chain.
    pub(crate) fn subject(&self) -> Arc<str> {
        const MOST_NAMED: usize = 4;
        let names: Vec<_> = self.programs.iter().map(|choice| &*choice.object.name).collect();
        match names.len() {
            1 => names[0].into(),
            ..=MOST_NAMED => format!("the chain of {}", names.join(", ")).into(),
            count => format!("the chain of {} and {} more", names[0], count - 1).into(),
        }
    }
}

impl ProgramChoice {
    pub fn new(object: &Object) -> Self {
        let (function, hooks, priority, chain_on, added, stays) = Default::default();
        Self { object: object.clone(), function, hooks, priority, chain_on, added, stays }
    }

    pub fn entries(&self, position: usize, is_lone: bool) -> Result<Vec<EntryPoint>> {
        let entry = |(program, hook): (usize, Hook)| {
            let priority = self.priority.unwrap_or(RunConfig::default().priority);
            let config = match hook.is_tc() {
                true => RunConfig { priority, ..RunConfig::default() },
                false => self.run_config(program, is_lone)?,
            };
            Ok(EntryPoint { program, hook, position, config, added: self.added, is_allow: false })
        };
        let entries = self.select()?.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        if self.chain_on.is_some() && entries.iter().all(|entry| entry.hook.is_tc()) {
            bail!(
                BadArgument,
                "{} is for XDP programs; after a tc program, the next one runs if it returns -1",
                Remedy::ChainOn
            );
        }
        Ok(entries)
    }

    fn run_config(&self, program: usize, is_lone: bool) -> Result<RunConfig> {
        let spec = &self.object.parsed.programs[program];
        let program_type = spec.kind.program_type();
        if !is_lone && program_type != &XDP {
            bail!(
                BadArgument,
                "`{}` is a {program_type} program, and a chain holds only XDP programs and tc \
                 programs; run filters one at a time",
                spec.name
            );
        }
        let declared = match self.object.parsed.run_config(program) {
            // The run config does not matter for a single program, and Linux never reads it.
            Err(_) if is_lone => RunConfig::default(),
            declared => declared.map_err(Error::from_object)?,
        };
        Ok(RunConfig {
            priority: self.priority.unwrap_or(declared.priority),
            actions: self.chain_on.as_deref().map_or(Ok(declared.actions), actions)?,
        })
    }
}

fn actions(verdicts: &[Verdict]) -> Result<Actions> {
    verdicts.iter().try_fold(Actions(0), |Actions(bits), verdict| match verdict {
        Verdict::Unknown(code) => bail!(
            BadArgument,
            "a chain goes on only after a verdict that Linux knows, not after code {code}"
        ),
        known => Ok(Actions(bits | 1 << known.code())),
    })
}
