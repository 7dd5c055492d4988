//! Everything about a pipeline's next run except how cautious to be.

use super::evidence::is_on_time;
use super::forecast::Forecast;
use super::relevant::Relevant;
use super::risk::Choice;
use super::{EstimateError, Settings};
use crate::model::{Run, Skyline};

/// A run has outgrown the successful ones if it is late at this caution, which is about 90%.
const ORDINARY_CAUTION: usize = 18;

pub(super) struct Outlook {
    pub relevant: Relevant,
    /// From the runs that show their whole demand.
    pub forecast: Forecast,
    /// From those and the runs that had outgrown them before breaking off, if there are any. The
    /// estimate is the higher of the two at each moment, so such runs can only raise it.
    raised: Option<Forecast>,
}

impl Outlook {
    pub fn new(
        history: &[Run],
        weekday: Option<usize>,
        settings: &Settings,
    ) -> Result<Self, EstimateError> {
        let relevant = Relevant::alike(history, weekday, settings)?.with_drift(settings)?;
        let forecast = Forecast::new(&relevant.whole, settings)?;
        let ordinary = forecast.skyline(forecast.choose(ORDINARY_CAUTION))?;
        let mut runs = relevant.whole.clone();
        for run in &relevant.partial {
            if !is_on_time(run, &ordinary, settings.max_slowdown)? {
                runs.push(run.clone());
            }
        }
        let mut raised = None;
        if runs.len() > relevant.whole.len() {
            runs.sort_by_key(Run::submit_ms);
            let with_them = Relevant { whole: runs, ..Relevant::default() }.with_drift(settings)?;
            raised = Some(Forecast::new(&with_them.whole, settings)?);
        }
        Ok(Self { relevant, forecast, raised })
    }

    /// Equal choices give equal skylines.
    pub fn choices(&self, caution: usize) -> (Choice, Option<Choice>) {
        (self.forecast.choose(caution), self.raised.as_ref().map(|raised| raised.choose(caution)))
    }

    pub fn skyline(&self, caution: usize) -> Result<Skyline, EstimateError> {
        let mut skyline = Skyline::default();
        for forecast in [&self.forecast].into_iter().chain(&self.raised) {
            skyline.raise_to(&forecast.skyline(forecast.choose(caution))?);
        }
        Ok(skyline)
    }
}
