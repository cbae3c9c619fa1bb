//! What standard error shows while packets run.

mod notices;
mod rates;

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use xdplane::Map;
use xdplane::replay::Report;

use self::notices::Notices;
use self::rates::Rates;
use crate::format::numbers::counted;
use crate::process::console;

/// A run that ends sooner needs no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
const BAR_STEPS: u64 = 10_000;

pub struct Progress {
    notices: Notices,
    rates: Rates,
    is_terminal: bool,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new() -> Self {
        let is_terminal = io::stderr().is_terminal();
        Self { notices: Notices::default(), rates: Rates::default(), is_terminal, bar: None }
    }

    /// For an interface. It always shows the rates of the verdicts.
    pub fn live() -> Self {
        Self { rates: Rates::with_verdicts(), ..Self::new() }
    }

    /// `protocols` finds the map of the built-in `count`, if that is one of the programs.
    pub fn show(&mut self, report: &Report, protocols: impl FnOnce() -> Option<Map>) {
        let lines = [self.notices.new_messages(report), self.rates.due(report, protocols)].concat();
        if !lines.is_empty() {
            let say = || console::say(lines.join("\n"));
            self.bar.as_ref().map_or_else(say, |bar| bar.suspend(say));
        }
        let wants_bar = self.is_terminal && report.elapsed() >= BAR_DELAY;
        if let Some(fraction) = report.fraction_done().filter(|_| wants_bar) {
            let bar = self.bar.get_or_insert_with(new_bar);
            bar.set_message(counted(report.packets(), "packet"));
            bar.set_position((fraction * BAR_STEPS as f64) as u64);
        }
    }

    /// Clears the bar, and shows the remaining messages.
    pub fn finish(mut self, report: &Report) {
        self.bar = None;
        self.notices.new_messages(report).iter().for_each(console::say);
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}, {eta} left");
    let style = style.expect("the template is valid");
    ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
}
