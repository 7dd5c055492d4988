//! Where logs are dropped, and what became of them.

use maud::{Markup, html};

use super::parts::{figures, pipeline_link, sentence, table};
use super::{HtmlPage, Viewer};
use crate::ingest::{LogProblem, SACCT_COMMAND};
use crate::service::Rights;
use crate::service::importer::ImportReport;

/// Longer lists are folded after so many rows.
const SHOWN: usize = 10;

/// The flags that messages about logs name, and their fields in the form.
const FIELDS: [(&str, &str); 6] = [
    ("--timezone", "Time zone"),
    ("--format", "Format"),
    ("--columns", "Columns"),
    ("--date-order", "Date order"),
    ("--decimal", "Decimal mark"),
    ("--workflow", "Workflow"),
];

/// `first` is for a server that has no history yet.
pub(crate) fn page(
    first: bool,
    outcome: Option<Result<ImportReport, String>>,
    viewer: &Viewer,
) -> HtmlPage {
    if !viewer.may(Rights::WRITE) {
        let detail = if first { "there are no logs yet, and importing" } else { "importing" };
        return HtmlPage::problem("Import logs", &format!("{detail} takes the write role"));
    }
    let title = if first { "Start with your job logs" } else { "Import logs" };
    let sacct = format!("{SACCT_COMMAND} > jobs.txt");
    let body = html! {
        h1 { (title) }
        p.lead { "Skyline finds the jobs that recur, and learns what each one needs over time." }
        form #upload.card action="/import" method="post" enctype="multipart/form-data" {
            div.drop {
                strong { "Drop log files or folders here" }
                label { "or choose them: " input type="file" name="log" multiple required; }
                noscript { button { "Import" } }
            }
            details {
                summary { "Options, to set before you choose the files" }
                div.fields {
                    label { "Time zone, for times that name none" input data-name="timezone" placeholder="UTC"; }
                    label { "Format, such as sacct or csv" input data-name="format" placeholder="as the file shows"; }
                    label { "Columns, for sacct output with no header" input data-name="columns" placeholder="JobID,JobName,Submit,…"; }
                    label { "Workflow, for Nextflow traces" input data-name="workflow"; }
                    label { "Cluster" input data-name="cluster" placeholder="default"; }
                    label {
                        "Date order: 01/02/2024 is in"
                        select data-name="date_order" {
                            option value="" { "as the file shows" }
                            option value="dmy" { "February (dmy)" }
                            option value="mdy" { "January (mdy)" }
                        }
                    }
                    label {
                        "Decimal mark"
                        select data-name="decimal" {
                            option value="" { "as the file shows" }
                            option { "point" }
                            option { "comma" }
                        }
                    }
                }
            }
            p #progress hidden { progress aria-label="Import" {} " " span role="status" {} }
        }
        div #result aria-live="polite" {
            @match outcome {
                Some(Ok(report)) => (imported(&report)),
                Some(Err(why)) => p.notice.bad role="alert" { "Nothing was imported: " (in_form_terms(&why)) },
                None => {},
            }
        }
        section.card {
            h2 { "Where to find them" }
            dl.facts {
                dt { "YARN" } dd { code { "$HADOOP_HOME/logs/*-resourcemanager-*.log*" } }
                dt { "Spark" } dd { "The folder that " code { "spark.eventLog.dir" } " names" }
                dt { "MapReduce" }
                dd {
                    "The history server's " code { ".jhist" } " and " code { "_conf.xml" } " files"
                }
                dt { "Slurm" } dd { code { (sacct) } }
                dt { "Anything else" }
                dd { "A CSV of " code { "pipeline,run,start,end,memory_mb,vcores" } }
                dt { "No logs at hand" }
                dd { code { "skyline demo" } " serves a generated history" }
            }
            p.muted { "They may be compressed. Importing a log again changes nothing." }
        }
    };
    HtmlPage::new(if first { "Pipelines" } else { "Import" }, title, body)
}

fn imported(report: &ImportReport) -> Markup {
    let figure = |name, count: usize, remark: &str| (name, count.to_string(), remark.into());
    let (files, lines) = report.reasons.iter().partition(|problem| problem.line.is_none());
    let listed: usize = report.pipelines.iter().map(|one| one.jobs).sum();
    let unlisted = (report.added + report.updated + report.unchanged).saturating_sub(listed);
    html! {
        (figures(&[
            figure("Added", report.added, "jobs"),
            figure("Updated", report.updated, "jobs"),
            figure("Unchanged", report.unchanged, "jobs"),
            figure("Skipped", report.skipped as usize, "lines or files"),
        ]))
        (problems("Skipped files and jobs", files))
        (problems("Skipped lines", lines))
        @if report.skipped > report.reasons.len() as u64 {
            p.muted { "Of the " (report.skipped) " that were skipped, the first " (report.reasons.len()) " are listed." }
        }
        (problems("Warnings", report.warnings.iter().collect()))
        section.card {
            div.heading { h2 { "Where the jobs went" } a href="/" { "All pipelines" } }
            (folded("Pipelines", &["Pipeline", "#Runs", "#Jobs"], &report.pipelines, |one| html! {
                tr {
                    td { (pipeline_link(&one.pipeline)) }
                    td.number { (one.runs) }
                    td.number { (one.jobs) }
                }
            }))
            @if unlisted > 0 { p.muted { (unlisted) " more jobs went to smaller pipelines." } }
        }
    }
}

fn problems(title: &str, all: Vec<&LogProblem>) -> Markup {
    let row = |LogProblem { file, line, reason }: &&LogProblem| {
        html! {
            tr {
                td.name { (file) }
                td.number { @if let Some(line) = line { (line) } }
                td.prose { (sentence(&in_form_terms(reason))) }
            }
        }
    };
    html! {
        @if !all.is_empty() {
            section.card { h2 { (title) } (folded(title, &["File", "#Line", "Why"], &all, row)) }
        }
    }
}

fn folded<T>(label: &str, headings: &[&str], all: &[T], row: impl Fn(&T) -> Markup) -> Markup {
    let (first, rest) = all.split_at(all.len().min(SHOWN));
    let of = |some: &[T]| table(label, headings, html! { @for one in some { (row(one)) } });
    html! { (of(first)) @if !rest.is_empty() { details { summary { (rest.len()) " more" } (of(rest)) } } }
}

fn in_form_terms(message: &str) -> String {
    let replace =
        |text: String, (flag, field)| text.replace(flag, &format!("the option “{field}”"));
    FIELDS.into_iter().fold(message.into(), replace)
}
