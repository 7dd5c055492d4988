//! Arranges the gangs of stages, as early as a ceiling allows.
//!
//! Stages are taken one by one and never reconsidered, as in YARN, so a request can be refused
//! though some cleverer arrangement would fit.

use std::borrow::Cow;
use std::ops::Range;

use super::packing::Counts;
use super::placement::first_fit;
use super::{Interpreter, Stage};
use crate::model::{Millis, Resources, Skyline, Span};

/// The most groups of gangs, each starting at its own time, in one arrangement.
pub(super) const MAX_WAVES: usize = 2000;
/// How many ever narrower forms of a request without gaps are tried.
const NARROWINGS: usize = 24;

/// Whether the gangs of one stage may start while others of it are under way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Waves {
    Staggered,
    /// Under a low ceiling, staggered gangs would seek out every dip in the load. That leaves a
    /// ragged booking, and a plan with many times the points.
    Apart,
}

pub(super) fn arrange(
    interpreter: Interpreter,
    stages: &[Stage],
    nodes: &Counts,
    load: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
    spacing: Waves,
) -> Option<Vec<Span>> {
    match interpreter {
        Interpreter::OrderNoGap => without_gaps(stages, nodes, load, window, ceiling),
        _ => greedily(
            stages,
            nodes,
            interpreter == Interpreter::Order,
            load,
            window,
            ceiling,
            spacing,
        ),
    }
}

/// How many of a stage's gangs the nodes could hold at once, were they empty, but at least one.
pub(super) fn width(stage: &Stage, nodes: &Counts) -> u64 {
    let room =
        nodes.iter().map(|(node, count)| stage.resources.count_in(node).saturating_mul(*count));
    (room.fold(0, u64::saturating_add) / stage.gang_size()).clamp(1, stage.gangs())
}

/// Each wave goes at the first time that one gang fits, and is as many as fit there.
fn greedily(
    stages: &[Stage],
    nodes: &Counts,
    ordered: bool,
    load: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
    spacing: Waves,
) -> Option<Vec<Span>> {
    let (mut load, mut waves) = (Cow::Borrowed(load), Vec::<Span>::new());
    for (at, stage) in stages.iter().enumerate() {
        let mut start = waves.last().filter(|_| ordered).map_or(window.start, |last| last.when.end);
        let gang = stage.gang();
        let alone = Skyline::constant(0..stage.duration_ms, gang.clone());
        let (mut left, most) = (stage.gangs(), width(stage, nodes));
        // Where the nodes set the width, the next wave has to wait for this one.
        let apart = spacing == Waves::Apart || most < left.min(gang.count_in(ceiling));
        while left > 0 {
            start = first_fit(&load, &alone, start..window.end, ceiling)
                .filter(|_| waves.len() < MAX_WAVES)?;
            let when = start..start + stage.duration_ms;
            let gangs = match left {
                1 => 1,
                _ => gang
                    .count_in(&ceiling.minus(&load.window_max(when.clone())))
                    .min(left.min(most)),
            };
            left -= gangs;
            if apart {
                start = when.end;
            }
            if (left > 0 && !apart) || (!ordered && at + 1 < stages.len()) {
                load.to_mut().add_small(when.clone(), &gang.map(|amount| amount * gangs));
            }
            waves.push(Span {
                when,
                size: stage.resources.clone(),
                count: gangs * stage.gang_size(),
            });
        }
    }
    Some(waves)
}

/// The stages are laid end to end as one piece, each in as few even waves as the ceiling allows.
/// While that fits nowhere, the widest stage is made narrower.
fn without_gaps(
    stages: &[Stage],
    nodes: &Counts,
    load: &Skyline,
    window: Range<Millis>,
    ceiling: &Resources,
) -> Option<Vec<Span>> {
    let room = ceiling.minus(&load.window_min(window.clone()));
    let mut widths: Vec<_> =
        stages.iter().map(|stage| stage.gang().count_in(&room).min(width(stage, nodes))).collect();
    for _ in 0..NARROWINGS {
        let spans = end_to_end(stages, &widths, window.end - window.start)?;
        let levels =
            spans.iter().map(|span| (span.when.clone(), span.size.map(|each| each * span.count)));
        if let Some(start) =
            first_fit(load, &Skyline::from_intervals(levels).ok()?, window.clone(), ceiling)
        {
            let moved =
                |span: Span| Span { when: start + span.when.start..start + span.when.end, ..span };
            return Some(spans.into_iter().map(moved).collect());
        }
        let (stage, width) = (stages.iter().zip(&mut widths).filter(|(_, width)| **width > 1))
            .max_by_key(|(stage, width)| {
                (stage.gang().dominant_share(ceiling) * **width as f64).to_bits()
            })?;
        let waves = stage.gangs().div_ceil(*width);
        *width = stage.gangs().div_ceil(waves + waves.div_ceil(4)).min(*width - 1);
    }
    None
}

/// `None` if a width is zero, or it would take more than `longest`.
fn end_to_end(stages: &[Stage], widths: &[u64], longest: Millis) -> Option<Vec<Span>> {
    let (mut spans, mut now) = (Vec::new(), 0);
    for (stage, width) in stages.iter().zip(widths) {
        let waves = stage.gangs().div_ceil(std::num::NonZero::new(*width)?.get());
        let (each, wider) = (stage.gangs() / waves, stage.gangs() % waves);
        for (waves, gangs) in [(wider, each + 1), (waves - wider, each)] {
            let end =
                Some(now + stage.duration_ms * waves as Millis).filter(|end| *end <= longest)?;
            let span = Span {
                when: now..end,
                size: stage.resources.clone(),
                count: gangs * stage.gang_size(),
            };
            spans.extend((waves > 0).then_some(span));
            now = end;
        }
    }
    Some(spans)
}
