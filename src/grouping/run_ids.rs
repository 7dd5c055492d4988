//! Learns from the history which parts of names identify one run, and removes them.
//!
//! Names that have the same plain words in the same positions are compared, one position at a time.
//! A value that comes back, like the 17 in `shard_17`, belongs to the pipeline. Values that each
//! appear for a moment and give way to the next, like the 1699 in `run_1699`, identify runs.
//!
//! After each position the names are divided by what they kept there, so the next position is
//! judged within one tenant or shard. Positions that are least like an id therefore go first.
//!
//! With little history, every value has been seen once. Then the form of the value decides (its
//! [`Hint`]), together with whether the jobs came one after another and were alike in size.

use rustc_hash::FxHashSet;

use super::traits::{Footprint, RunTraits};
use super::words::{Hint, ParsedName, looks_random};
use super::{GroupingReason, group_by};
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, MINUTE};

/// Words beyond these are judged by their form alone, which bounds the work for each name.
const MAX_POSITIONS: usize = 32;
/// Two runs of a daily job are at least this far apart.
const NEXT_DAY: Millis = 20 * HOUR;
/// Jobs that are submitted this close together are parts of something, not runs of it.
const TOGETHER: Millis = MINUTE;

/// A name without its run's id.
pub(super) struct NameTemplate {
    pub text: String,
    pub reason: GroupingReason,
}

/// The template of each of `names`.
pub(super) fn remove(mut names: Vec<ParsedName>, runs: &[RunTraits]) -> Vec<NameTemplate> {
    let mut runs_of = vec![Vec::new(); names.len()];
    for run in runs {
        runs_of[run.name].push(run);
    }
    let mut reasons = vec![None; names.len()];
    for similar in group_by(0..names.len(), |name| plain_words(&names[*name])) {
        let positions = positions_in_order(&names, &similar);
        let mut groups = vec![similar];
        for position in positions {
            let column = NameColumn { names: &names, runs_of: &runs_of, position };
            let rulings: Vec<_> = groups.iter().flat_map(|group| column.judge(group)).collect();
            for (name, ruling) in rulings {
                let word = &mut names[name].words[position];
                match ruling {
                    Ruling::RemoveWord => word.remove(),
                    Ruling::RemoveTail => word.remove_tail(),
                    Ruling::Keep(reason) => reasons[name] = reasons[name].max(reason),
                }
            }
            let divide = |group| group_by(group, |name: &usize| names[*name].kept(position));
            groups = groups.into_iter().flat_map(divide).collect();
        }
    }
    let template = |(mut name, reason): (ParsedName, Option<GroupingReason>)| {
        let unjudged = name.words.iter_mut().skip(MAX_POSITIONS);
        unjudged.filter(|word| word.hint >= Hint::Id).for_each(|word| word.remove_tail());
        let text = name.render();
        let plain = match name.text() == text {
            _ if name.is_query => GroupingReason::Query,
            true => GroupingReason::Name,
            false => GroupingReason::RunIdRemoved,
        };
        NameTemplate { text, reason: reason.unwrap_or(plain) }
    };
    names.into_iter().zip(reasons).map(template).collect()
}

/// The name's family, and the stems that are never removed, with their positions.
fn plain_words(name: &ParsedName) -> (String, Vec<(usize, &str)>) {
    let plain =
        (0..name.words.len()).filter(|at| name.words[*at].is_readable || name.is_plain(*at));
    (name.family(), plain.map(|at| (at, name.stem(at))).collect())
}

/// The positions at which something could be removed, with those least like an id first.
fn positions_in_order(names: &[ParsedName], similar: &[usize]) -> Vec<usize> {
    let similar = || similar.iter().map(|name| &names[*name]);
    let longest = similar().map(|name| name.words.len()).max().unwrap_or(0);
    let rank = |position: usize| {
        let in_doubt = similar().filter(|name| !name.is_plain(position));
        let hint = in_doubt.map(|name| name.words[position].hint).max()?;
        let distinct: FxHashSet<_> = similar().map(|name| name.word(position)).collect();
        Some((hint >= Hint::Id, distinct.len(), position))
    };
    let mut ranked: Vec<_> = (0..longest.min(MAX_POSITIONS)).filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., position)| position).collect()
}

#[derive(Clone, Copy)]
enum Ruling {
    RemoveWord,
    RemoveTail,
    /// With a reason, if the tail would have been removed but for the other names.
    Keep(Option<GroupingReason>),
}

/// One value at one position, and the runs that had it.
struct Sighting<'a> {
    word: &'a str,
    stem: &'a str,
    tail: &'a str,
    hint: Hint,
    is_readable: bool,
    names: Vec<usize>,
    runs: Vec<&'a RunTraits<'a>>,
    first_ms: Millis,
    last_ms: Millis,
}

impl Sighting<'_> {
    fn span(&self) -> Millis {
        self.last_ms - self.first_ms
    }
}

/// The words that names have at one position.
struct NameColumn<'a> {
    names: &'a [ParsedName],
    runs_of: &'a [Vec<&'a RunTraits<'a>>],
    position: usize,
}

impl<'a> NameColumn<'a> {
    /// A ruling for each name of the group that has a word here.
    fn judge(&self, group: &[usize]) -> Vec<(usize, Ruling)> {
        let by_word = group_by(group.iter().copied(), |name| self.names[*name].word(self.position));
        let mut values: Vec<_> = by_word.into_iter().map(|names| self.sighting(names)).collect();
        values.sort_unstable_by_key(|value| (value.first_ms, value.word));

        let mut rulings = Vec::with_capacity(group.len());
        let mut rule = |value: &Sighting, ruling| {
            rulings.extend(value.names.iter().map(|name| (*name, ruling)));
        };
        let random_lengths = random_lengths(&values);
        let (random, others): (Vec<_>, Vec<_>) = (values.iter()).partition(|value| {
            could_be_random(value) && random_lengths.contains(&value.word.len())
        });
        random.into_iter().for_each(|value| rule(value, Ruling::RemoveWord));

        // A bare hash may be all the name there is, as in anonymised logs.
        let is_whole_name =
            |value: &Sighting| value.names.iter().all(|name| self.names[*name].words.len() == 1);
        for same_stem in group_by(others, |value| (value.stem, value.hint == Hint::DayOrMonth)) {
            let (bare, tailed): (Vec<_>, Vec<_>) =
                same_stem.into_iter().partition(|value| value.tail.is_empty());
            for (value, ruling) in judge_tails(&tailed, bare.first().copied()) {
                let is_name = value.stem.is_empty() && is_whole_name(value) && is_reused(value);
                rule(value, if is_name { Ruling::Keep(None) } else { ruling });
            }
        }
        rulings
    }

    fn sighting(&self, names: Vec<usize>) -> Sighting<'a> {
        let runs: Vec<_> = names.iter().flat_map(|name| &self.runs_of[*name]).copied().collect();
        let times = || runs.iter().map(|run| run.submit_ms());
        // What surrounds a word can give it different hints in different names. The least wins.
        let hint = |name: &ParsedName| name.words.get(self.position).map(|word| word.hint);
        let all = names.iter().map(|name| &self.names[*name]);
        let name = all.min_by_key(|name| hint(name)).unwrap_or(&self.names[0]);
        Sighting {
            word: name.word(self.position),
            stem: name.stem(self.position),
            tail: name.tail(self.position),
            hint: hint(name).unwrap_or(Hint::Text),
            is_readable: name.words.get(self.position).is_some_and(|word| word.is_readable),
            first_ms: times().min().unwrap_or(0),
            last_ms: times().max().unwrap_or(0),
            names,
            runs,
        }
    }
}

/// Snakemake gives all the jobs of one execution the same UUID, so that must last longer.
fn is_reused(value: &Sighting) -> bool {
    let is_uuid = value.word.contains(['-', '_']);
    value.runs.len() > 1 && (!is_uuid || value.span() >= 7 * DAY)
}

fn could_be_random(value: &Sighting) -> bool {
    value.word.len() >= 4
        && !value.is_readable
        && value.hint != Hint::DayOrMonth
        && (value.runs.len() == 1 || (value.span() < NEXT_DAY && value.hint < Hint::Id))
}

/// The lengths of the random ids among `values`.
///
/// A generator's ids have one length. Those that look random vouch for those that happen not to.
fn random_lengths(values: &[Sighting]) -> Vec<usize> {
    let by_length = group_by(values.iter().filter(|value| value.word.len() >= 4), |v| v.word.len());
    let are_random = |same_length: &Vec<&Sighting>| {
        let fresh: Vec<_> = same_length.iter().copied().filter(|v| could_be_random(v)).collect();
        // `lr1e3` and `lr5e4` have the same letters, which random ids do not.
        let letters = |value: &&Sighting| value.word.replace(|c: char| c.is_ascii_digit(), "");
        let spellings = fresh.iter().map(letters).collect::<FxHashSet<_>>().len();
        let random = fresh.iter().filter(|value| looks_random(value.word)).count();
        let convincing = match fresh.len() {
            0 | 1 => false,
            2 => random == 2 && occasions(&fresh) == 2 && are_alike(&fresh),
            3..8 => random * 2 > fresh.len() && (occasions(&fresh) > 1 || are_alike(&fresh)),
            _ => random * 2 > fresh.len() || (occasions(&fresh) >= 8 && span(&fresh) >= 3 * DAY),
        };
        // Hashes and long numbers need nobody to vouch for them, and are judged as tails.
        let any_in_doubt = fresh.iter().any(|value| value.hint < Hint::Id);
        convincing
            && any_in_doubt
            && spellings * 2 > fresh.len()
            && fresh.len() * 2 > same_length.len()
    };
    by_length.into_iter().filter(are_random).map(|values| values[0].word.len()).collect()
}

/// Judges the tails of one stem, in the order of their first use. `bare` is the stem without one.
fn judge_tails<'a, 'b>(
    values: &[&'b Sighting<'a>],
    bare: Option<&Sighting>,
) -> Vec<(&'b Sighting<'a>, Ruling)> {
    let all = |ruling| values.iter().map(|value| (*value, ruling)).collect();
    let keep = |value: &Sighting, reason| {
        Ruling::Keep(value.hint.is_removed_by_default().then_some(reason))
    };
    let Some(hint) = values.iter().map(|value| value.hint).min() else { return Vec::new() };
    if hint == Hint::Certain || follows_the_calendar(values, hint) {
        return all(Ruling::RemoveTail);
    }
    if hint == Hint::DayOrMonth {
        return all(Ruling::Keep(None));
    }
    let (recurring, fresh) = split_recurring(values);
    // `indexer-2` is not a run of `indexer` if the two run side by side, or are unlike.
    let beside_bare = bare.is_some_and(|bare| {
        let overlaps = |v: &&Sighting| v.first_ms < bare.last_ms && bare.first_ms < v.last_ms;
        let is_unlike = values.len() == 1 && hint < Hint::Id && !are_alike(&[bare, values[0]]);
        is_unlike
            || (bare.runs.len() * 4 >= run_count(&recurring) && recurring.iter().any(overlaps))
    });
    if !beside_bare && !recurring.is_empty() && is_edition(values, hint) {
        return all(Ruling::RemoveTail);
    }
    // Among values that recur, a few new ones are more of the same.
    let are_ids =
        ((recurring.is_empty() && !beside_bare) || occasions(&fresh) >= 8) && are_run_ids(&fresh);
    let judge_fresh = |value: &'b Sighting<'a>| {
        let is_id = are_ids || (recurring.is_empty() && hint < Hint::Id && value.hint >= Hint::Id);
        let unsure = keep(value, GroupingReason::TooLittleHistory);
        (value, if is_id { Ruling::RemoveTail } else { unsure })
    };
    let kept = recurring.iter().map(|value| (*value, keep(value, GroupingReason::RecurringPart)));
    kept.chain(fresh.into_iter().map(judge_fresh)).collect()
}

/// The values that come back, and the rest.
fn split_recurring<'a, 'b>(
    values: &[&'b Sighting<'a>],
) -> (Vec<&'b Sighting<'a>>, Vec<&'b Sighting<'a>>) {
    // In a history of a few hours, a value comes back if it is in use for most of them.
    let long = NEXT_DAY.min(span(values) / 2 + 1).max(10 * MINUTE);
    let lasting = values.iter().filter(|value| value.span() >= long).count();
    // A run that is repeated by hand, or two random numbers that collide, prove nothing.
    let least_runs = if lasting * 2 >= values.len() { 2 } else { 3 };
    let (recurring, fresh): (Vec<_>, Vec<_>) =
        values.iter().partition(|value| value.span() >= long && value.runs.len() >= least_runs);
    if run_count(&recurring) * 4 < run_count(values) {
        return (Vec::new(), values.to_vec());
    }
    (recurring, fresh)
}

/// Whether each value replaces the one before, as a year or the hash of a deployment does.
fn is_edition(values: &[&Sighting], hint: Hint) -> bool {
    if values.len() == 1 {
        return hint.is_removed_by_default();
    }
    let is_year = |value: &&Sighting| matches!(value.tail.parse(), Ok(1990..2100));
    let overlaps = values.windows(2).filter(|pair| pair[1].first_ms <= pair[0].last_ms).count();
    (hint == Hint::Id || (hint == Hint::Number && values.iter().all(is_year)))
        && overlaps * 4 < values.len() - 1
        && (values.len() >= 4 || are_alike(values))
}

/// Whether values that have not come back never will. The less they look it, the more it takes.
fn are_run_ids(values: &[&Sighting]) -> bool {
    let (count, occasions, span) = (values.len(), occasions(values), span(values));
    let rising = || numbers(values.iter().copied()).is_sorted();
    match values.iter().map(|value| value.hint).min().unwrap_or(Hint::Text) {
        Hint::Certain => true,
        Hint::Id => {
            count >= 5
                || count == 1
                || Footprint::are_alike(footprints(values).map(Footprint::without_duration))
        }
        Hint::Number | Hint::Hour => {
            let in_turn = occasions * 2 > count || occasions >= 3;
            count == 1
                || (occasions >= 8 && span >= NEXT_DAY)
                || ((in_turn || count >= 24) && are_alike(values))
        }
        Hint::Inner => {
            // Numbers from 1 up may be the first few of a fixed set.
            let least = if values[0].tail.len() >= 2 { 3 } else { 5 };
            let enough = occasions >= 10 || (occasions >= least && rising());
            (occasions >= 24 && span >= 7 * DAY)
                || (enough && span >= NEXT_DAY && are_alike(values))
        }
        Hint::Label => occasions >= 24 && span >= 7 * DAY && are_alike(values),
        Hint::Text | Hint::DayOrMonth => false,
    }
}

/// Whether the values are hours, days or months, which come back without naming different work.
fn follows_the_calendar(values: &[&Sighting], hint: Hint) -> bool {
    let count = values.len();
    let in_turn = occasions(values) * 2 > count;
    match hint {
        Hint::Hour => in_turn && (count >= 7 || are_alike(values)),
        Hint::DayOrMonth => in_turn && count >= 3 && are_alike(values),
        Hint::Inner | Hint::Number | Hint::Id if in_turn && count >= 7 => {
            let mut runs: Vec<_> = (values.iter().zip(numbers(values.iter().copied())))
                .flat_map(|(value, number)| value.runs.iter().map(move |r| (r.submit_ms(), number)))
                .collect();
            runs.sort_unstable();
            runs.dedup_by_key(|(_, number)| *number);
            // Shards that run one after another count up too, but faster than the clock.
            let least_gap = if (23..=24).contains(&count) { 50 * MINUTE } else { NEXT_DAY };
            let ticks = runs.windows(2).filter(|pair| {
                pair[1].1.checked_sub(pair[0].1) == Some(1) && pair[1].0 - pair[0].0 >= least_gap
            });
            ticks.count() * 4 >= runs.len() * 3
        }
        _ => false,
    }
}

fn numbers<'a>(values: impl Iterator<Item = &'a Sighting<'a>>) -> impl Iterator<Item = u64> {
    values.map(|value| value.tail.parse().unwrap_or(0))
}

/// On how many separate occasions new values appeared.
fn occasions(values: &[&Sighting]) -> usize {
    values.chunk_by(|a, b| b.first_ms - a.first_ms < TOGETHER).count()
}

fn span(values: &[&Sighting]) -> Millis {
    let last = values.iter().map(|value| value.last_ms).max();
    last.map_or(0, |last| last - values[0].first_ms)
}

fn run_count(values: &[&Sighting]) -> usize {
    values.iter().map(|value| value.runs.len()).sum()
}

fn are_alike(values: &[&Sighting]) -> bool {
    Footprint::are_alike(footprints(values))
}

fn footprints(values: &[&Sighting]) -> impl Iterator<Item = Footprint> + Clone {
    values.iter().flat_map(|value| &value.runs).map(|run| run.footprint)
}
