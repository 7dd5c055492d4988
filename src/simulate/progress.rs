//! How far a run has come in a replay, and so when it asks for its next wave.

use std::collections::BTreeMap;

use super::workload::LoggedRun;
use crate::model::Millis;

#[derive(Debug)]
pub(super) struct RunProgress {
    /// When its first container started.
    pub start_ms: Option<Millis>,
    /// When the run would have begun, had it kept to its log and still come this far only now.
    origin: Millis,
    next_wave: usize,
    /// By their end in the log, the containers that no wave has waited for yet: how many have not
    /// ended, and when the last one did.
    ends: BTreeMap<Millis, (u64, Millis)>,
}

pub(super) enum Next {
    Wave(usize),
    At(Millis),
    /// It waits for a container to start or end, or has nothing more to ask for.
    Nothing,
}

impl RunProgress {
    pub fn new(work: &LoggedRun) -> Self {
        let mut ends = BTreeMap::<_, (u64, Millis)>::new();
        for (end, count) in work.waves.iter().flat_map(|wave| &wave.ends) {
            ends.entry(*end).or_default().0 += count;
        }
        Self { start_ms: None, origin: work.submit_ms, next_wave: 0, ends }
    }

    pub fn on_start(&mut self, now: Millis) {
        if self.start_ms.is_none() {
            (self.start_ms, self.origin) = (Some(now), now);
        }
    }

    pub fn on_end(&mut self, logged_end: Millis, now: Millis) {
        self.ends.entry(logged_end).and_modify(|(left, last)| (*left, *last) = (*left - 1, now));
    }

    pub fn next(&mut self, work: &LoggedRun, now: Millis) -> Next {
        let wave = work.waves.get(self.next_wave);
        let Some(wave) = wave.filter(|wave| wave.at == 0 || self.start_ms.is_some()) else {
            return Next::Nothing;
        };
        while let Some(earlier) = self.ends.first_entry().filter(|end| *end.key() <= wave.at) {
            if earlier.get().0 > 0 {
                return Next::Nothing;
            }
            let (logged, (_, ended)) = earlier.remove_entry();
            self.origin = self.origin.max(ended - logged);
        }
        if self.origin + wave.at > now {
            return Next::At(self.origin + wave.at);
        }
        self.next_wave += 1;
        Next::Wave(self.next_wave - 1)
    }
}
