//! The few statistics that estimates need.

/// The least of `values` that `share` of them do not exceed; zero if there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    let rank = (share * values.len() as f64 - 1e-9).ceil().max(1.0) as usize;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(rank - 1, f64::total_cmp).1 }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// A least-squares line.
pub(crate) struct Regression {
    pub slope: f64,
    /// The slope's size in standard errors.
    pub t_statistic: f64,
    /// The standard deviation of the points around it.
    pub residual: f64,
}

impl Regression {
    /// `None` if either coordinate is constant.
    pub fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let (xs, ys): (Vec<_>, Vec<_>) = points.iter().copied().unzip();
        let (x0, y0) = (mean(&xs), mean(&ys));
        let moment = |term: fn(f64, f64) -> f64| {
            points.iter().map(|(x, y)| term(x - x0, y - y0)).sum::<f64>()
        };
        let (xx, xy, yy) = (moment(|x, _| x * x), moment(|x, y| x * y), moment(|_, y| y * y));
        let slope = xy / xx;
        let residual = ((yy - slope * xy).max(1e-12) / (points.len() as f64 - 2.0).max(1.0)).sqrt();
        (xx.min(yy) > 1e-12).then(|| Self {
            slope,
            t_statistic: slope.abs() * xx.sqrt() / residual,
            residual,
        })
    }
}
