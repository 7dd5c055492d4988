//! The evidence about one amount that a run is killed for exceeding: memory, a heap, or time.

use super::kills::{self, Kill};
use super::peaks::{Peak, PeakForecast, PeakModel};
use super::samples::{Reading, Sample};

pub(super) struct LimitEvidence {
    /// What the newest run asked for.
    pub requested: Option<u64>,
    /// The highest limit that any run had. The cluster is known to accept it.
    pub most_allocated: Option<u64>,
    pub highest_peak: Option<u64>,
    pub newest_peak: Option<u64>,
    /// How many runs the forecast is fitted on.
    pub measured_runs: usize,
    pub kills: Vec<Kill>,
    model: Option<PeakModel>,
}

impl LimitEvidence {
    /// `samples` is oldest first.
    pub fn new(samples: &[Sample], of: fn(&Sample) -> Reading, risk: f64) -> Self {
        let whole = samples.iter().filter(|one| one.succeeded).filter_map(|one| of(one).peak).max();
        // A run that did not finish shows only a lower bound, which must never lower a forecast.
        let peak = |one: &Sample| {
            let amount = of(one)
                .peak
                .filter(|peak| one.succeeded || whole.is_some_and(|whole| *peak > whole))?;
            Some(Peak {
                amount: amount as f64,
                input_bytes: one.input_bytes.filter(|bytes| *bytes > 0.0),
            })
        };
        let peaks: Vec<_> = samples.iter().filter_map(peak).collect();
        Self {
            requested: samples.last().and_then(|newest| of(newest).requested),
            most_allocated: samples.iter().filter_map(|one| of(one).allocated).max(),
            highest_peak: samples.iter().filter_map(|one| of(one).peak).max(),
            newest_peak: peaks.last().map(|newest| newest.amount as u64),
            measured_runs: peaks.len(),
            kills: kills::recent(samples, of, risk),
            model: PeakModel::fit(&peaks),
        }
    }

    pub fn forecast(&self, input_bytes: Option<f64>) -> Option<PeakForecast> {
        self.model.as_ref().map(|model| model.forecast(input_bytes))
    }

    pub fn follows_input(&self) -> bool {
        self.model.as_ref().is_some_and(PeakModel::follows_input)
    }

    /// What is enough for the runs that were killed at what is still asked for, if there are any.
    pub fn enough_for_open_kills(&self) -> Option<u64> {
        let open = self.kills.iter().filter(|kill| Some(kill.limit) >= self.requested);
        open.map(|kill| kill.enough).max()
    }
}
