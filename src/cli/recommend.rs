//! Recommendations as people read them.

use super::history::NO_HISTORY;
use super::output::{Listed, printable, table};
use crate::api::recommendations::RecommendationView;
use crate::sizing::ContainerAdvice;
use crate::words::percent;

impl Listed for RecommendationView {
    const HEADER: &[&str] = &["PIPELINE", "REQUESTED", "USED", "RECOMMENDED", "KILLS", ""];
    const NONE: &str = NO_HISTORY;

    /// It shows the kind of container that holds most.
    fn row(&self) -> Vec<String> {
        let Some((main, others)) = self.recommendation.containers.split_first() else {
            return [&self.pipeline, "", "", "", "", "no run has started"].map(String::from).into();
        };
        let rows = main.rows();
        let column = |index: usize| {
            let named = |row: &[String; 4]| match (&*row[0], &*row[index]) {
                ("Heap" | "Overhead", _) | (_, "unknown" | "as it is") => None,
                ("Cores", "1") => Some("1 core".into()),
                ("Cores", cores) => Some(format!("{cores} cores")),
                (_, amount) => Some(amount.to_owned()),
            };
            rows.iter().filter_map(named).collect::<Vec<_>>().join(", ")
        };
        let all = self.recommendation.containers.iter();
        let kills: usize = all.map(|one| one.evidence.memory_kills + one.evidence.timeouts).sum();
        let more = (!others.is_empty())
            .then(|| format!("for {}, and {} more", main.title(), others.len()));
        vec![
            self.pipeline.clone(),
            column(1),
            column(2),
            column(3),
            kills.to_string(),
            more.unwrap_or_default(),
        ]
    }
}

pub(super) fn show(RecommendationView { pipeline, recommendation }: &RecommendationView) -> String {
    if recommendation.containers.is_empty() {
        return format!("No run of {} has started.", printable(pipeline));
    }
    let warnings =
        recommendation.warnings.iter().map(|warning| format!("Warning: {}.", printable(warning)));
    let next =
        "`skyline export TARGET PIPELINE --right-size` writes these for your cluster.".to_owned();
    let ending = warnings.chain([next]).collect::<Vec<_>>().join("\n");
    recommendation.containers.iter().map(kind).chain([ending]).collect::<Vec<_>>().join("\n\n")
}

fn kind(advice: &ContainerAdvice) -> String {
    let title = printable(&advice.title());
    let amounts = table(
        &[&title, "REQUESTED", "USED", "RECOMMENDED"],
        advice.rows().into_iter().map(Vec::from),
    );
    let chance = advice
        .evidence
        .kill_chance
        .map(|chance| format!("the chance of a kill for memory is {}", percent(chance)));
    let reasons = advice
        .evidence
        .reasons
        .iter()
        .chain(&chance)
        .map(|reason| format!("\n- {}", printable(reason)));
    amounts + &reasons.collect::<String>()
}
