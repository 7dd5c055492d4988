//! How low each placement keeps a plan's peak, against the optimum of an integer program that sees
//! all the requests at once.

use fastrand::Rng;
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, microlp, variable};

use super::{engine, report};
use crate::model::Skyline;
use crate::plan::{Definition, Demand, Placement};
use crate::testing::{once, shape, slots};

const CASES: u64 = 100;
const REQUESTS: usize = 8;
const HORIZON: usize = 24;

/// Its slots in each second, and the starts that its window allows.
struct BookingRequest(Vec<u64>, std::ops::RangeInclusive<usize>);

fn case(seed: u64) -> Vec<BookingRequest> {
    let mut random = Rng::with_seed(seed);
    let request = |_| {
        let levels: Vec<_> = (0..random.usize(1..=3))
            .flat_map(|_| vec![random.u64(1..=6); random.usize(1..=2)])
            .collect();
        let arrival = random.usize(..10);
        BookingRequest(levels, arrival..=arrival + random.usize(2..=8))
    };
    (0..REQUESTS).map(request).collect()
}

fn optimum(requests: &[BookingRequest]) -> f64 {
    let mut variables = ProblemVariables::new();
    let peak = variables.add(variable().integer().min(0).max(100));
    let (mut loads, mut once_each) = (vec![Expression::from(0); HORIZON], Vec::new());
    for BookingRequest(levels, starts) in requests {
        let mut chosen = Expression::from(0);
        for start in starts.clone() {
            let here = variables.add(variable().binary());
            chosen += here;
            loads[start..]
                .iter_mut()
                .zip(levels)
                .for_each(|(load, level)| *load += here * *level as f64);
        }
        once_each.push(chosen.eq(1));
    }
    let below = loads.into_iter().map(|load| load.leq(peak));
    variables
        .minimise(peak)
        .using(microlp)
        .with_all(below.chain(once_each))
        .solve()
        .unwrap()
        .value(peak)
        .round()
}

fn peak(requests: &[BookingRequest], placement: Placement) -> f64 {
    let mut engine = engine(1, slots(100));
    let book = |BookingRequest(levels, starts): &BookingRequest| {
        let skyline = shape(&levels.iter().map(|level| (1, *level)).collect::<Vec<_>>());
        let window = *starts.start() as i64..(starts.end() + levels.len()) as i64;
        let definition = Definition {
            placement,
            ..once(Demand::whole(&skyline, vec![slots(1)]).unwrap(), window)
        };
        engine.reserve(None, definition, false).unwrap().first.guarantee()
    };
    slots(1).count_in(&Skyline::sum(requests.iter().map(book).collect()).unwrap().peak()) as f64
}

pub fn run() -> bool {
    let cases: Vec<_> =
        (0..CASES).map(case).map(|requests| (optimum(&requests), requests)).collect();
    let mean_ratio = |placement| {
        let ratios: Vec<_> =
            cases.iter().map(|(best, requests)| peak(requests, placement) / best).collect();
        assert!(ratios.iter().all(|ratio| *ratio >= 1.0), "nothing beats the optimum");
        let mean = ratios.iter().sum::<f64>() / CASES as f64;
        let worst = ratios.iter().fold(0.0, |worst, ratio| ratio.max(worst));
        let optimal = ratios.iter().filter(|ratio| **ratio == 1.0).count();
        print!("       {placement:?}: {mean:.2} times the optimum, {worst:.2} at worst, ");
        println!("optimal in {optimal} of {CASES}");
        mean
    };
    let [earliest, latest, lowest] =
        [Placement::Earliest, Placement::Latest, Placement::LowestCost].map(mean_ratio);
    report("the lowest cost has the lowest peak".into(), lowest < earliest.min(latest))
}
