//! Where logs are dropped, and what became of them.

use maud::{Markup, html};

use super::HtmlPage;
use super::parts::{figures, pipeline_link, sentence, table};
use crate::ingest::{LogProblem, SACCT_COMMAND};
use crate::service::importer::ImportReport;

const SHOWN: usize = 50;

/// `first` is for a server that has no history yet.
pub(crate) fn page(first: bool, outcome: Option<Result<ImportReport, String>>) -> HtmlPage {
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
                    label {
                        "Zone of times that name none" input data-name="timezone" placeholder="UTC";
                    }
                    label { "Cluster" input data-name="cluster" placeholder="default"; }
                    label {
                        "01/02/2024 is in"
                        select data-name="date_order" {
                            option value="" { "as the file shows" }
                            option value="dmy" { "February" }
                            option value="mdy" { "January" }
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
                Some(Err(why)) => p.notice.bad role="alert" { "Nothing was imported: " (why) },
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
    html! {
        (figures(&[
            figure("Added", report.added, "jobs"),
            figure("Updated", report.updated, "jobs"),
            figure("Unchanged", report.unchanged, "jobs"),
            figure("Skipped", report.skipped as usize, "lines or files"),
        ]))
        (problems("Skipped", &report.reasons))
        (problems("Warnings", &report.warnings))
        section.card {
            div.heading { h2 { "Where the jobs went" } a href="/" { "All pipelines" } }
            (table("Pipelines", &["Pipeline", "#Runs", "#Jobs"], html! {
                @for one in report.pipelines.iter().take(10) {
                    tr {
                        td { (pipeline_link(&one.pipeline)) }
                        td.number { (one.runs) }
                        td.number { (one.jobs) }
                    }
                }
            }))
        }
    }
}

fn problems(title: &str, all: &[LogProblem]) -> Markup {
    html! {
        @if !all.is_empty() {
            section.card {
                h2 { (title) }
                (table(title, &["File", "#Line", "Why"], html! {
                    @for LogProblem { file, line, reason } in all.iter().take(SHOWN) {
                        tr {
                            td.name { (file) }
                            td.number { @if let Some(line) = line { (line) } }
                            td.prose { (sentence(reason)) }
                        }
                    }
                }))
                @if all.len() > SHOWN { p.muted { "These are the first " (SHOWN) "." } }
            }
        }
    }
}
