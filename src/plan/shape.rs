//! A skyline together with the containers that make it up.

use crate::model::{Containers, Millis, Resources, Skyline, Span, StepFunction};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub skyline: Skyline,
    /// What must pack onto the nodes. It may be less than the skyline, or nothing if no size is
    /// known.
    pub containers: Vec<Containers>,
}

impl Shape {
    /// A sum does not say how many there are of several sizes. So each step is taken to have one of
    /// each larger size that it has room for, and the rest in the smallest.
    pub fn new(skyline: Skyline, mut sizes: Vec<Resources>) -> Self {
        let peak = skyline.peak();
        sizes.sort_by_key(|size| {
            (std::cmp::Reverse(size.dominant_share(&peak).to_bits()), size.clone())
        });
        sizes.dedup();
        let mut rest = skyline.clone();
        let mut containers = Vec::new();
        for (at, size) in sizes.iter().enumerate() {
            let most = if at + 1 < sizes.len() { 1 } else { u64::MAX };
            let counts = rest.map(|level| size.count_in(level).min(most));
            rest = rest
                .map(|level| if size.fits_in(level) { level.minus(size) } else { level.clone() });
            containers.push(Containers { size: size.clone(), counts });
        }
        Self { skyline, containers }
    }

    /// The sum of `spans`, which fit a plan, and the start that it is counted from.
    pub fn of(spans: &[Span]) -> (Millis, Self) {
        let start = spans.iter().map(|span| span.when.start).min().unwrap_or_default();
        let when = |span: &Span| span.when.start - start..span.when.end - start;
        let levels = spans.iter().map(|span| (when(span), span.size.map(|each| each * span.count)));
        let mut sizes: Vec<_> = spans.iter().map(|span| &span.size).collect();
        sizes.sort();
        sizes.dedup();
        let containers = sizes.into_iter().map(|size| {
            let own = spans.iter().filter(|span| span.size == *size);
            let counts = StepFunction::from_intervals(own.map(|span| (when(span), span.count)));
            Containers { size: size.clone(), counts: counts.unwrap_or_default() }
        });
        let skyline = Skyline::from_intervals(levels).expect("what fits a plan cannot overflow");
        (start, Self { skyline, containers: containers.collect() })
    }

    pub fn sizes(&self) -> Vec<Resources> {
        self.containers.iter().map(|containers| containers.size.clone()).collect()
    }

    /// Another skyline, made of the same sizes.
    pub fn with(&self, skyline: Skyline) -> Self {
        Self::new(skyline, self.sizes())
    }

    pub fn length(&self) -> Millis {
        self.skyline.span().end
    }
}
