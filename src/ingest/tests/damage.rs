//! No input makes a reader panic or hang, or yields a job that breaks the model's rules.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::testing::seeded;

const LOGS: &[&str] = &[
    "logs/runs.csv",
    "logs/native.txt",
    "logs/wrapped-rm.txt",
    "logs/resourcemanager.log",
    "logs/job_1772400000000_0001.jhist",
    "logs/binary.jhist",
    "logs/sacct.txt",
    "logs/workload.swf",
    "batch/sacct.txt",
    "batch/sacct.json",
    "batch/pbs",
    "batch/grid-engine",
    "batch/yarn-apps.json",
    "airflow/replies.json",
    "nextflow/default.txt",
    "nextflow/raw.csv",
    "spark/measured",
    "spark/events",
    "spark/events.lz4",
    "spark/events.snappy",
    "spark/events.zstd",
];

/// What readers treat specially, and numbers at the edges of their types.
const SPLINTERS: &[&str] = &[
    "",
    "\n",
    "\r",
    "\"",
    ",",
    "|",
    " ",
    "-",
    ".",
    ":",
    "\\",
    "é",
    "\0",
    "0",
    "99999",
    "-1",
    "1e308",
    "NaN",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
];

#[derive(Clone, Debug)]
enum Harm {
    Cut(Index),
    Flip(Index, u8),
    Splice(Index, usize, &'static str),
    /// Replaces a whole number, which a splice seldom does.
    Number(Index, &'static str),
}

fn harms() -> impl Strategy<Value = Vec<Harm>> {
    let harm = prop_oneof![
        1 => any::<Index>().prop_map(Harm::Cut),
        2 => any::<(Index, u8)>().prop_map(|(at, bits)| Harm::Flip(at, bits)),
        3 => (any::<Index>(), 0..12usize, select(SPLINTERS)).prop_map(|(at, n, text)| Harm::Splice(at, n, text)),
        6 => (any::<Index>(), select(&SPLINTERS[13..])).prop_map(|(at, text)| Harm::Number(at, text)),
    ];
    prop::collection::vec(harm, 1..5)
}

fn apply(log: &mut Vec<u8>, harm: &Harm) {
    let (Harm::Cut(at) | Harm::Flip(at, _) | Harm::Splice(at, ..) | Harm::Number(at, _)) = harm;
    let at = at.index(log.len() + 1);
    let skip = |from: usize, digits: bool| {
        from + log[from..].iter().take_while(|b| b.is_ascii_digit() == digits).count()
    };
    match harm {
        Harm::Cut(_) => log.truncate(at),
        Harm::Flip(_, bits) => log.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= bits),
        Harm::Splice(_, length, text) => {
            drop(log.splice(at..(at + length).min(log.len()), text.bytes()))
        }
        Harm::Number(_, text) => {
            let start = skip(skip(at, true), false);
            let number = start..skip(start, true);
            log.splice(number, text.bytes());
        }
    }
}

proptest! {
    #![proptest_config(seeded(3500))]

    #[test]
    fn a_damaged_log_gives_sound_jobs_or_a_cause(path in select(LOGS), harms in harms()) {
        let mut log = fixture(path);
        harms.iter().for_each(|harm| apply(&mut log, harm));
        let outcome = read_one(&log);
        prop_assert!(outcome.refused.iter().all(|cause| !cause.is_empty()));
        let attempts = outcome.jobs.iter().filter(|job| identities_with_same_id(job).is_some());
        let mut known = Vec::new();
        for attempt in attempts {
            let (chains, _) = add_attempt(known.clone(), attempt.clone(), OnTie::TakeNew);
            prop_assert!(chains.iter().flat_map(|chain| chain.to_job()).count() <= known.len() + 1);
            known.push(attempt.clone());
        }
        for job in outcome.jobs {
            prop_assert_eq!(job.clone().holding(job.spans()), Ok(job.clone()));
            let run = place_alone(&job);
            prop_assert!(crate::model::RunId::new(run.pipeline, run.run).is_ok());
        }
    }
}

#[test]
fn a_cut_archive_keeps_the_rows_before_the_cut() {
    let rows: String = (0..5000).map(|run| format!("p,{run},0,9,1024,16\n")).collect();
    let packed = gzip(format!("pipeline,run,start,end,memory_mb,vcores\n{rows}").as_bytes());
    let outcome = read_one(&packed[..packed.len() / 2]);
    assert!(
        (1000..5000).contains(&outcome.jobs.len()) && outcome.skipped[0].contains("cut off"),
        "{:?}",
        outcome.skipped
    );
    assert!(outcome.jobs.iter().all(|job| sizes(job) == ["1 x 1 GiB, 16 vcores"]));
}

#[test]
fn an_endless_line_refuses_the_whole_file() {
    let frame = zstd::encode_all(&vec![b'x'; 1 << 20][..], 1).unwrap();
    let log = [zstd::encode_all(&*fixture("logs/native.txt"), 1).unwrap(), frame.repeat(100_000)]
        .concat();
    let outcome = read_one(log);
    assert_eq!(
        (outcome.jobs.len(), outcome.refused),
        (0, vec!["a line is longer than the limit of 64 MiB".into()])
    );
}
