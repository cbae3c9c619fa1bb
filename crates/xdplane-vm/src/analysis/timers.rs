//! What a program does with timers.

use std::collections::BTreeSet;

use xdplane_abi::Helper;
use xdplane_abi::helper::Effect;
use xdplane_abi::timer::ABSOLUTE;
use xdplane_maps::Definition;

use super::{Analysis, Pointer, Region, State, Value};
use crate::pointer;

#[derive(Debug, Default)]
pub(crate) struct TimerUse {
    /// No timer that it starts expires sooner than this many nanoseconds later.
    pub least_delay: Option<u64>,
    settings: BTreeSet<Setting>,
}

/// What is known at a call of `bpf_timer_set_callback`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Setting {
    function: usize,
    /// The least size of the value that has the timer, and the timer's offset in it.
    place: Option<(u32, u64)>,
}

impl TimerUse {
    pub(super) fn note(&mut self, helper: &Helper, state: &State, analysis: &Analysis<'_>) {
        let second = state.reg(2).range();
        match helper.effect {
            Some(Effect::StartTimer) => {
                let is_delay = state.reg(3).constant().is_some_and(|flags| flags & ABSOLUTE == 0);
                let least = if is_delay { second.umin } else { 0 };
                self.least_delay = Some(least.min(self.least_delay.unwrap_or(u64::MAX)));
            }
            Some(Effect::SetCallback) => {
                let place = match state.reg(1) {
                    Value::Pointer(Pointer {
                        region: Region::Value { writable, .. },
                        offset,
                        ..
                    }) => offset.constant().map(|offset| (writable, offset)),
                    _ => None,
                };
                let may_be =
                    |&it: &usize| (second.umin..=second.umax).contains(&pointer::function(it));
                let functions = analysis.code.named_functions().into_iter().filter(may_be);
                self.settings.extend(functions.map(|function| Setting { function, place }));
            }
            _ => {}
        }
    }

    /// The functions that it may make the callback of a timer in such a map.
    pub(crate) fn callbacks_for(&self, map: &Definition) -> impl Iterator<Item = usize> {
        let suits = |setting: &&Setting| {
            let is_there = |at: u32| {
                setting
                    .place
                    .is_none_or(|(size, offset)| size <= map.value_size && offset == u64::from(at))
            };
            map.timer.is_some_and(is_there)
        };
        self.settings.iter().filter(suits).map(|setting| setting.function)
    }
}
