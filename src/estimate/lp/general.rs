//! States the LP for good_lp.

use good_lp::{Expression, ProblemVariables, Solution, SolverModel, constraint, microlp, variable};

use super::LinearProgram;
use crate::estimate::EstimateError;

pub(super) fn solve(program: &LinearProgram) -> Result<Vec<u64>, EstimateError> {
    let mut variables = ProblemVariables::new();
    let mut objective = Expression::default();
    let mut constraints = Vec::new();

    // X[j]. A level is the difference of two neighbours.
    let mut ahead = variables.add_vector(variable().min(0), program.intervals());
    ahead.push(variables.add(variable().min(0).max(0)));

    // A level climbs its ladder rung by rung, and convexity fills the cheaper rungs first.
    for (k, ladder) in program.ladders().iter().enumerate() {
        let mut level = Expression::from(ladder.levels[0] as f64);
        for (pair, slope) in ladder.levels.windows(2).zip(&ladder.slopes) {
            let rung = variables.add(variable().min(0).max((pair[1] - pair[0]) as f64));
            objective += *slope * rung;
            level += rung;
        }
        constraints.push(constraint!(ahead[k] - ahead[k + 1] == level));
    }

    for (run, remaining) in program.demand.iter().zip(program.remaining()) {
        let debt = variables.add(variable().min(0));
        objective += (1.0 - program.alpha) * debt;
        // Where a run wants nothing, the next row implies this one.
        for j in (0..run.len()).filter(|j| run[*j] > 0) {
            constraints.push(constraint!(debt + ahead[j] >= remaining[j] as f64));
        }
    }

    let model = variables.minimise(objective).using(microlp).with_all(constraints);
    let solution = model.solve().map_err(|error| EstimateError::Solver(error.to_string()))?;
    // Every vertex is whole, so rounding only removes floating-point noise.
    let whole = |variable| solution.value(variable).round() as u64;
    Ok(ahead.windows(2).map(|pair| whole(pair[0]).saturating_sub(whole(pair[1]))).collect())
}
