//! A loaded program.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use xdplane::replay::EventFormat;
use xdplane::trace::Tracer;
use xdplane::unstable::{Remedy, binding};
use xdplane::{Backend, Direction, Snapshot};

use crate::errors::{Error, Result};
use crate::layout::Layout;
use crate::map::Map;
use crate::options::Options;
use crate::outcome::{Outcome, Recording, Timer};

#[pyclass(frozen, module = "xdplane._native")]
pub struct Engine {
    /// No Python object is made while it is locked, since that may run the garbage collector.
    pub engine: Mutex<xdplane::Engine>,
    events: Arc<EventFormat>,
}

/// The return code, the packet, whether there is a fault or an unknown result, and the rest.
type Ran<'py> = (u32, Bound<'py, PyBytes>, bool, Outcome);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, options: Options) -> Result<Self> {
        let engine = py.detach(|| options.build())?;
        let mut events = EventFormat::new(&engine);
        for (map, type_name) in &options.event_type {
            events = events.record_type(map, type_name)?;
        }
        Ok(Self { engine: engine.into(), events: events.into() })
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        packet: &[u8],
        direction: Option<&str>,
        cpu: i64,
    ) -> Result<Ran<'py>> {
        let mut engine = self.engine.lock();
        let (worker, direction) = place(&mut engine, cpu, direction)?;
        let outcome = engine.workers()[worker].run_in(direction, packet)?;
        drop(engine);
        Ok(self.ran(py, outcome))
    }

    /// As `run`, in the interpreter, which keeps what a trace needs.
    fn record<'py>(
        &self,
        py: Python<'py>,
        packet: &[u8],
        direction: Option<&str>,
        cpu: i64,
        instructions: bool,
    ) -> Result<(Ran<'py>, Recording)> {
        let (mut engine, tracer) = (self.engine.lock(), Tracer::new().instructions(instructions));
        let (worker, direction) = place(&mut engine, cpu, direction)?;
        let recording = binding::record(&tracer, &mut engine, worker, direction, packet)?;
        drop(engine);
        Ok((self.ran(py, recording.outcome().clone()), Recording(recording)))
    }

    fn trace(&self, recording: &Recording, number: u64) -> String {
        recording.0.trace(&self.engine.lock()).text(number, &self.events)
    }

    #[getter]
    fn is_in_kernel(&self) -> bool {
        self.engine.lock().backend() == Backend::Kernel
    }

    #[getter]
    fn time_ns(&self) -> u128 {
        binding::time(&self.engine.lock()).as_nanos()
    }

    /// Returns the timers that have fired.
    fn set_time(&self, nanoseconds: u64) -> Vec<Timer> {
        let mut fired = Vec::new();
        for worker in self.engine.lock().workers() {
            worker.set_time(Duration::from_nanos(nanoseconds));
            fired.extend(worker.take_timers());
        }
        fired.sort_by_key(xdplane::TimerRun::time);
        fired.iter().map(|run| Timer::new(run, &self.events)).collect()
    }

    fn notes(&self) -> Vec<String> {
        self.engine.lock().notes()
    }

    fn maps(&self) -> Vec<Map> {
        self.engine.lock().maps().into_iter().map(Map).collect()
    }

    fn map(&self, name: &str) -> Result<Map> {
        Ok(Map(self.engine.lock().map(name)?))
    }

    fn inner_map(&self, outer: &str, key: &[u8]) -> Result<Option<Map>> {
        Ok(self.engine.lock().inner_map(outer, key)?.map(Map))
    }

    fn insert_inner_map(&self, outer: &str, key: &[u8]) -> Result<Map> {
        Ok(Map(self.engine.lock().insert_inner_map(outer, key)?))
    }

    fn program_in(&self, array: &str, key: &[u8]) -> Result<Option<String>> {
        Ok(binding::program_in(&self.engine.lock(), array, key)?.map(Into::into))
    }

    fn insert_program(&self, array: &str, index: u32, function: &str) -> Result<()> {
        Ok(self.engine.lock().insert_program(array, index, function)?)
    }

    fn globals(&self) -> Vec<String> {
        binding::globals(&self.engine.lock()).map(Into::into).collect()
    }

    /// A variable's section, its offset in that, and its type.
    fn variable(&self, name: &str) -> Result<(Map, usize, Layout)> {
        let engine = self.engine.lock();
        engine.global(name)?;
        let (section, offset, layout) = binding::global(&engine, name)
            .ok_or_else(|| Error::invalid(format!("several files have a variable `{name}`")))?;
        Ok((Map(section), offset, Layout(layout)))
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        Ok(Snapshot::of_engine(&self.engine.lock())?.bytes().into())
    }

    /// The text of a map file.
    fn dump_maps(&self) -> PyResult<Vec<u8>> {
        let mut text = Vec::new();
        let written = self.engine.lock().write_maps(&mut text);
        Ok(written.map(|()| text)?)
    }
}

impl Engine {
    fn ran<'py>(&self, py: Python<'py>, outcome: xdplane::Outcome) -> Ran<'py> {
        let is_troubled = outcome.fault().is_some()
            || !outcome.unknowns().is_empty()
            || outcome.timers().iter().any(|run| run.fault().is_some());
        let (code, data) = (outcome.verdict().code(), PyBytes::new(py, outcome.data()));
        (code, data, is_troubled, Outcome(outcome, Arc::clone(&self.events)))
    }
}

/// The worker and the direction for a packet. One that would meet no program would test nothing.
fn place(
    engine: &mut xdplane::Engine,
    cpu: i64,
    direction: Option<&str>,
) -> Result<(usize, Direction)> {
    let (workers, seen) = (engine.workers().len(), binding::directions(engine));
    let worker = usize::try_from(cpu).ok().filter(|&cpu| cpu < workers).ok_or_else(|| {
        Error::invalid(format!("there is no CPU {cpu}, as the engine has `workers={workers}`"))
    })?;
    let direction = match direction {
        None => seen[0],
        Some("ingress") => Direction::Ingress,
        Some("egress") => Direction::Egress,
        Some(other) => {
            return Err(Error::invalid(format!(
                "the direction is ingress or egress, not `{other}`"
            )));
        }
    };
    if seen.contains(&direction) {
        return Ok((worker, direction));
    }
    let hook = Remedy::Hook.with("FUNCTION").with(format!("tc-{direction}"));
    Err(Error::invalid(format!(
        "no program sees {direction} packets; place a tc program with {hook}"
    )))
}
