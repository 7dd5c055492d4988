//! `skyline savings`: ranks the waste in some logs or in the stored history.

use std::path::PathBuf;

use anyhow::Result;

use super::import::LogsOrHistory;
use super::options::Global;
use super::output::{Printer, print, printable, table, time, write_report};
use crate::api::Query;
use crate::api::savings::{Ranking, SAVINGS, Savings, SavingsOptions, SavingsRow};
use crate::console;
use crate::model::time::Zone;
use crate::sizing::savings::Waste;
use crate::words::count;

#[derive(clap::Args)]
#[group(id = "savings")]
pub(super) struct SavingsArguments {
    /// Which ranking to print
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Print it as CSV, with up to 10,000 rows
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write a page with all three rankings, which needs no other file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    options: SavingsOptions,
    #[command(flatten)]
    source: LogsOrHistory,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum By {
    #[default]
    Pipeline,
    User,
    Queue,
}

pub(super) fn run(global: &Global, arguments: SavingsArguments, out: Printer) -> Result<()> {
    let SavingsArguments { by, csv, report, mut options, source } = arguments;
    options.top = options.top.or(csv.then_some(SavingsOptions::MAX_ROWS));
    let zone = source.read.timezone.clone().unwrap_or(Zone::UTC);
    let about = global.sources(&source.paths);
    let found = source.open(global.clone())?.call(&SAVINGS, Query(options))?;
    found.warnings.iter().for_each(|warning| say!("warning: {warning}"));
    if let Some(path) = report {
        write_report(&path, console::savings::page(&found, &zone, false), about)?;
    }
    let (noun, ranking) = match by {
        By::Pipeline => ("pipeline", &found.pipelines),
        By::User => ("user", &found.users),
        By::Queue => ("queue", &found.queues),
    };
    if csv {
        print(as_csv(noun, ranking)?)
    } else {
        out.one(&found, |found| show(found, noun, ranking))
    }
}

fn show(found: &Savings, noun: &str, ranking: &Ranking) -> String {
    let (Some(from), Some(to)) = (found.from, found.to) else { return "There are no runs.".into() };
    let row = |name: &str, row: &SavingsRow| {
        [name.into()].into_iter().chain(row.waste.cells(found.prices)).chain([row.line()]).collect()
    };
    let rows = ranking.rows.iter().map(|own| row(own.name.as_deref().unwrap_or("(none)"), own));
    let headings = [noun].into_iter().chain(Waste::HEADINGS).chain(["Change"]);
    let headings: Vec<_> = headings.map(str::to_uppercase).collect();
    let rows = table(
        &headings.iter().map(String::as_str).collect::<Vec<_>>(),
        rows.chain([row("Total", &found.total)]),
    );
    let left_out = match ranking.left_out {
        0 => String::new(),
        more => format!(" The total counts {} more; --top shows them.", count(more, noun)),
    };
    let Waste { jobs, retries, .. } = found.total.waste;
    let killed = match retries {
        0 => "Right-sizing would have had no job killed.".into(),
        _ => format!(
            "Right-sizing is net of retrying the {} that it would have had killed.",
            count(retries as usize, "job")
        ),
    };
    format!(
        "{} from {} to {}, in {}:\n\n{rows}\n\n{killed}{left_out}",
        count(jobs as usize, "job"),
        time(from.0),
        time(to.0),
        found.total.waste.units(found.prices),
    )
}

fn as_csv(noun: &str, ranking: &Ranking) -> Result<Vec<u8>> {
    let parts = ["allocated", "right_sizing", "shape", "failed", "realised", "measured"];
    let amounts = parts
        .iter()
        .flat_map(|part| ["core", "gb", "gpu"].map(|unit| format!("{part}_{unit}_hours")));
    let mut csv = csv::Writer::from_writer(Vec::new());
    let [first, last] = [[noun, "jobs"], ["cost", "change"]].map(|names| names.map(String::from));
    csv.write_record(first.into_iter().chain(["retries".into()]).chain(amounts).chain(last))?;
    for row @ SavingsRow { name, waste, cost, .. } in &ranking.rows {
        let hours = waste.amounts().into_iter().chain([waste.measured]);
        let hours = hours
            .flat_map(|one| [one.core_hours, one.gb_hours, one.gpu_hours])
            .map(|one| format!("{:.3}", one + 0.0));
        let first = [
            as_text(name.as_deref().unwrap_or_default()),
            waste.jobs.to_string(),
            waste.retries.to_string(),
        ];
        let last =
            [cost.map(|cost| format!("{cost:.2}")).unwrap_or_default(), as_text(&row.line())];
        csv.write_record(first.into_iter().chain(hours).chain(last))?;
    }
    Ok(csv.into_inner()?)
}

/// A spreadsheet would run a cell that begins like a formula.
fn as_text(cell: &str) -> String {
    let quote = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{}", printable(cell))
}
