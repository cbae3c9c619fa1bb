//! From a trace log to a trace.

use std::time::Duration;

use xdplane_abi::program_type::TC;
use xdplane_object::chain::Member;
use xdplane_vm::Environment;
use xdplane_vm::watch::{self, Datum, Entry, TraceLog};

use super::describe::Describer;
use super::{Effect, Header, Instruction, Step, TimerTrace, Trace};
use crate::packet::headers;
use crate::types::Change;
use crate::types::terminal::escape;
use crate::{Direction, Engine, Map, Outcome, SourceLine, TimerRun, Verdict};

/// What a worker kept of one packet's run. Making it costs much less than putting it into words.
pub struct Recording {
    pub(super) packet: Vec<u8>,
    pub(super) direction: Option<Direction>,
    pub(super) outcome: Outcome,
    pub(super) log: TraceLog,
    pub(super) shows_instructions: bool,
    /// What the packet's clock read.
    pub(super) time: Duration,
    /// The first callbacks around it, each with the index of its map; and how many ran in all.
    pub(super) timers: Vec<(TimerRun, u32, TraceLog)>,
    pub(super) timer_count: u64,
}

impl Recording {
    /// What became of the packet.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// `engine` must be the one that ran the packet.
    pub fn trace(&self, engine: &Engine) -> Trace {
        trace(engine, self)
    }
}

fn trace(engine: &Engine, recording: &Recording) -> Trace {
    let Recording { packet, outcome, log, timers, .. } = recording;
    let &Recording { direction, shows_instructions, time, timer_count, .. } = recording;
    let timer = |(run, map, log): &(TimerRun, u32, TraceLog)| {
        let TraceBuilder { words, mut steps, .. } =
            TraceBuilder::of(engine, &[], log, shows_instructions);
        // The engine's own function has called it.
        steps.iter_mut().for_each(|step| step.depth = step.depth.saturating_sub(1));
        let (key, before_packet) =
            (words.key(Some(*map), run.key()), time.saturating_sub(run.time()));
        TimerTrace { run: run.clone(), key, before_packet, steps, is_cut: log.is_cut }
    };
    let mut maker = TraceBuilder::of(engine, packet, log, shows_instructions);
    if !log.is_cut {
        maker.see_packet(outcome.data());
    }
    let header = |(name, fields): (String, Vec<(&str, String)>)| Header {
        name,
        fields: fields.into_iter().map(|(name, value)| (name.into(), value)).collect(),
    };
    Trace {
        packet: packet.to_vec(),
        original_len: packet.len() as u32,
        direction,
        earlier_unknown: None,
        headers: headers::decode(packet).map(header).collect(),
        steps: maker.steps,
        is_cut: log.is_cut,
        changes: changes(packet, outcome.data()),
        untraced_timers: timer_count - timers.len() as u64,
        timers: timers.iter().map(timer).collect(),
        outcome: outcome.clone(),
    }
}

/// The steps of a run outside an engine, as text. `packets` are the one before it and the one after.
pub(in crate::tools) fn steps_as_text(
    environment: &Environment,
    map_at: &dyn Fn(u32) -> Option<Map>,
    log: &TraceLog,
    [old, new]: [&[u8]; 2],
) -> String {
    let mut maker = TraceBuilder::new(None, Describer::new(environment, map_at), old, log, false);
    if !log.is_cut {
        maker.see_packet(new);
    }
    let changes = changes(old, new).into_iter().map(|change| format!("changed: {change}"));
    let lines = super::text::steps(&maker.steps, log.is_cut).into_iter().chain(changes);
    lines.map(|line| escape(&line) + "\n").collect()
}

fn changes(old: &[u8], new: &[u8]) -> Vec<Change> {
    if old == new { Vec::new() } else { headers::changes([old, new]) }
}

struct TraceBuilder<'a> {
    /// `None` for programs that are in no chain or pipeline.
    engine: Option<&'a Engine>,
    words: Describer<'a>,
    shows_instructions: bool,
    steps: Vec<Step>,
    /// As the steps so far have left it.
    packet: &'a [u8],
    /// The instructions of the latest step. A repeat means that a loop has gone round.
    visited: Vec<usize>,
    /// Whether the generated code between a chain's programs is running.
    is_between_members: bool,
}

impl<'a> TraceBuilder<'a> {
    fn of(
        engine: &'a Engine,
        packet: &'a [u8],
        log: &'a TraceLog,
        shows_instructions: bool,
    ) -> Self {
        let words = Describer::new(&engine.environment, |index| engine.map_at(index as usize).ok());
        Self::new(Some(engine), words, packet, log, shows_instructions)
    }

    fn new(
        engine: Option<&'a Engine>,
        words: Describer<'a>,
        packet: &'a [u8],
        log: &'a TraceLog,
        shows_instructions: bool,
    ) -> Self {
        let mut this = Self {
            engine,
            words,
            shows_instructions,
            steps: Vec::new(),
            packet,
            visited: Vec::new(),
            is_between_members: false,
        };
        log.entries.iter().for_each(|entry| this.add(entry));
        this
    }

    fn add(&mut self, entry: &'a Entry) {
        match entry {
            Entry::Ran { program, pc, depth, result, registers } => {
                let ran = watch::Instruction::new(self.words.environment, *program, *pc);
                if let Some(ran) = ran.filter(|ran| !self.joins_members(ran, *result)) {
                    self.ran(ran, *depth, registers);
                    if *depth == 0
                        && self.engine.is_some_and(Engine::has_tc)
                        && ran.text() == "exit"
                    {
                        self.attach(self.ending(*program, *result));
                    }
                }
            }
            Entry::Call(_) | Entry::Write { .. } if self.is_between_members => {}
            Entry::Call(call) => self.attach([self.words.call(call)]),
            Entry::Write { map, key, offset, bytes } => {
                let effects = self.words.writes(*map, key, *offset, bytes);
                self.attach(effects);
            }
            Entry::Packet(packet) => self.see_packet(packet),
        }
    }

    /// What a program of a pipeline returns, unless it is alone or the chain's code shows that.
    fn ending(&self, id: u32, result: u64) -> Option<Effect> {
        let Engine { runtime, object, .. } = self.engine?;
        let program = runtime.vm_programs().find(|it| it.id() == id && object.members.len() > 1)?;
        match program.program_type() == &TC {
            true => Some(Effect::Code(result as i32)),
            false => object
                .counters()
                .is_none()
                .then(|| Effect::Verdict(Verdict::from_code(result as u32))),
        }
    }

    /// Whether an instruction is of the code between a chain's members. `result` is r0.
    fn joins_members(&mut self, ran: &watch::Instruction<'_>, result: u64) -> bool {
        let is_chain = self.engine.is_some_and(|it| it.object.counters().is_some());
        let joins = is_chain && !ran.has_lines() && ran.function().starts_with("xdplane_");
        if !std::mem::replace(&mut self.is_between_members, joins) && joins {
            self.attach([Effect::Verdict(self.verdict_of_member(result as u32))]);
        }
        joins
    }

    /// An `allow` rule passes a packet with a code that only the chain's own code understands.
    fn verdict_of_member(&self, code: u32) -> Verdict {
        let mut members = self.engine.iter().flat_map(|engine| &engine.object.members);
        let has_just_run = |member: &Member| {
            self.steps.last().is_some_and(|step| step.function.starts_with(member.function()))
        };
        match code == Member::ALLOW && members.any(|it| it.is_allow && has_just_run(it)) {
            true => Verdict::Pass,
            false => Verdict::from_code(code),
        }
    }

    fn ran(&mut self, ran: watch::Instruction<'_>, depth: usize, registers: &[Datum]) {
        let source = ran.line().map(SourceLine::new);
        let instruction = (self.shows_instructions || !ran.has_lines()).then(|| Instruction {
            index: ran.index(),
            text: ran.text(),
            registers: registers.iter().map(|datum| self.words.datum(datum, None)).collect(),
            touched: (0..registers.len() as u8).filter(|&number| ran.shows(number)).collect(),
        });
        let goes_on = self.steps.last().is_some_and(|last| {
            let is_same_line = match (&source, &last.source) {
                (Some(new), Some(old)) => {
                    new.is_same_line(old) && !self.visited.contains(&ran.index())
                }
                (new, _) => new.is_none(),
            };
            is_same_line && (last.function.as_str(), last.depth) == (ran.function(), depth)
        });
        if instruction.is_some() || !goes_on {
            let function = ran.function().into();
            self.steps.push(Step { function, depth, source, instruction, effects: Vec::new() });
            self.visited.clear();
        }
        if ran.line().is_some() {
            self.visited.push(ran.index());
        }
    }

    fn see_packet(&mut self, packet: &'a [u8]) {
        let old = std::mem::replace(&mut self.packet, packet);
        // After the packet's start has moved, its headers are meaningless until they are rewritten.
        let lengths = Change::between("length", [old, packet].map(|bytes| bytes.len().to_string()));
        let changes = lengths.map_or_else(|| changes(old, packet), |change| vec![change]);
        self.attach(changes.into_iter().map(Effect::Packet));
    }

    fn attach(&mut self, effects: impl IntoIterator<Item = Effect>) {
        if let Some(step) = self.steps.last_mut() {
            step.effects.extend(effects);
        }
    }
}
