//! Recommendations and savings as people read them, in the terminal and on pages.

use super::savings::{ResourceHours, Waste};
use super::{ContainerAdvice, ContainerSize, Prices};
use crate::model::Resource;
use crate::words::length;

impl ContainerAdvice {
    /// Such as `join` or `etl (executor)`.
    pub fn title(&self) -> String {
        self.role.as_ref().map_or(self.step.clone(), |role| format!("{} ({role})", self.step))
    }

    /// If most of its cores were idle and yet they stay: how many were busy, and of how many.
    pub fn idle_cores(&self) -> Option<(u64, u64)> {
        let whole = |size: &ContainerSize| Some((size.vcores?.ceil() as u64).max(1));
        let (busy, allocated) = (whole(&self.used)?, whole(&self.requested)?);
        let stay = self.recommended.vcores == self.requested.vcores;
        (stay && busy.saturating_mul(2) < allocated).then_some((busy, allocated))
    }

    /// For each amount that is known at all: its name, and what was requested, used and is
    /// recommended.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let memory = |mb: Option<u64>| mb.map(|mb| Resource::Memory.describe(mb));
        let row = |name: &str, amount: &dyn Fn(&ContainerSize) -> Option<String>| {
            let [requested, used, recommended] =
                [&self.requested, &self.used, &self.recommended].map(amount);
            let is_known = requested.is_some() || used.is_some();
            let or_unknown = |amount: Option<String>| amount.unwrap_or("unknown".into());
            is_known.then(|| {
                [
                    name.into(),
                    or_unknown(requested),
                    or_unknown(used),
                    recommended.unwrap_or("as it is".into()),
                ]
            })
        };
        let rows = [
            row("Memory", &|size| memory(size.memory_mb)),
            row("Heap", &|size| memory(size.heap_mb)),
            row("Overhead", &|size| memory(size.overhead_mb)),
            row("Cores", &|size| size.vcores.map(|cores| cores.to_string())),
            row("Time", &|size| size.time_ms.map(length)),
        ];
        rows.into_iter().flatten().collect()
    }
}

impl Waste {
    pub const HEADINGS: [&str; 5] =
        ["Allocated", "Right-sizing", "Shape", "Failed", "Already saved"];

    /// In the order of [`Self::HEADINGS`].
    pub fn amounts(&self) -> [ResourceHours; 5] {
        [self.allocated, self.right_sizing, self.shape, self.failed, self.realised]
    }

    /// The same, as a cost if there are prices, and otherwise as core-hours and GB-hours.
    pub fn cells(&self, prices: Option<Prices>) -> [String; 5] {
        let mut cells = self.amounts().map(|hours| match prices {
            _ if hours == ResourceHours::default() => "-".into(),
            Some(prices) => format!("{:.2}", prices.cost(hours)),
            None => {
                let gpus = Some(hours.gpu_hours).filter(|_| self.allocated.gpu_hours > 0.0);
                let all = [hours.core_hours, hours.gb_hours].into_iter().chain(gpus);
                all.map(figure).collect::<Vec<_>>().join(" / ")
            }
        });
        if self.measured == ResourceHours::default() {
            cells[1] = "unknown".into();
        }
        cells
    }

    /// What the figures of [`Self::cells`] count.
    pub fn units(&self, prices: Option<Prices>) -> &'static str {
        match prices {
            Some(_) => "costs at the config's prices",
            None if self.allocated.gpu_hours > 0.0 => "core-hours / GB-hours / GPU-hours",
            None => "core-hours / GB-hours",
        }
    }
}

/// Whole from 10 up, and to two places below that.
fn figure(amount: f64) -> String {
    let scale = if amount.abs() < 10.0 { 100.0 } else { 1.0 };
    ((amount * scale).round() / scale + 0.0).to_string()
}
