//! Prints results: for people, or with `--json` as one value. Warnings go to standard error.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::api::{Page, PageQuery, Query};
use crate::console;
use crate::export::{Export, Setting, quoted};
use crate::ingest::{Input, LogProblem};
use crate::model::Millis;
use crate::model::time::{Timestamp, Zone, whole_seconds};
pub(super) use crate::words::printable;

/// How many of an import's problems are shown to people.
const SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub(super) struct Closed;

impl Closed {
    pub fn or_other(error: io::Error) -> anyhow::Error {
        if error.kind() == io::ErrorKind::BrokenPipe { Self.into() } else { error.into() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn one<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        print(if self.json { serde_json::to_string(value)? } else { text(value) } + "\n")
    }

    /// Prints each page of a list as it comes, so a long list is never held.
    pub fn list<T: Serialize + Listed>(
        self,
        mut fetch: impl FnMut(Query<PageQuery>) -> Result<Page<T>>,
    ) -> Result<()> {
        let mut opening = "[";
        PageQuery::each(
            |page| fetch(Query(page)),
            |items| {
                if self.json {
                    let items =
                        items.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
                    print(format!("{}{}", std::mem::replace(&mut opening, ","), items.join(",")))
                } else if items.is_empty() {
                    print(format!("{}\n", T::NONE))
                } else {
                    print(table(T::HEADER, items.iter().map(T::row)) + "\n")
                }
            },
        )?;
        if self.json { print("]\n") } else { Ok(()) }
    }

    /// Only what the target reads goes to standard output.
    pub fn export(self, export: &Export, only_arguments: bool) -> Result<()> {
        self.one(export, |Export { translation, .. }| match only_arguments {
            true => quoted(&translation.arguments),
            false => translation.text.clone(),
        })?;
        let Export { translation: export, warnings, .. } = export;
        if !self.json {
            if !export.settings.is_empty() {
                let rows = export.settings.iter().map(Setting::cells).map(Vec::from);
                say!("\n{}\n", table(&["SETTING", "PRESENT", "OURS", "IF EXCEEDED"], rows));
            }
            say!(
                "{}: {}",
                if export.enforced { "enforced" } else { "not enforced" },
                export.enforcement
            );
            export.losses.iter().for_each(|loss| say!("lost: {}", printable(loss)));
            warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
        }
        Ok(())
    }
}

/// Something that is listed one to a row.
pub(super) trait Listed {
    const HEADER: &[&str];
    /// What to say when there are none.
    const NONE: &str;
    fn row(&self) -> Vec<String>;
}

pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(
        rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub(super) fn time(millis: Millis) -> String {
    Timestamp(whole_seconds(millis)).to_string()
}

/// The row of a report that says when its runs were.
pub(super) fn period(from: Millis, to: Millis, zone: &Zone) -> (&'static str, String) {
    let [from, to] = [from, to].map(|at| zone.format(at, "%-d %b %Y, %H:%M"));
    ("Period", format!("{from} to {to} ({zone})"))
}

/// It replaces only an earlier report, since a log is easily mistaken for the option's value.
pub(super) fn write_report(
    path: &Path,
    page: console::HtmlPage,
    mut about: Vec<(&str, String)>,
) -> Result<()> {
    let is_report =
        |old: String| old.starts_with(maud::DOCTYPE.0) && old.contains(console::MADE_BY);
    if path.is_file()
        && !std::fs::read_to_string(path).is_ok_and(|old| old.is_empty() || is_report(old))
    {
        bail!("{} is not a report, so it is not replaced", path.display());
    }
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    about.push(("Command", format!("skyline {}", quoted(&words))));
    std::fs::write(path, page.report(&about))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// It shows only on a terminal.
pub(super) fn progress_bar(inputs: &[Input]) -> Result<ProgressBar> {
    let (bar, template) = match inputs.iter().map(Input::bytes).sum() {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{bytes} read"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

pub(super) fn warn_of(skipped: &[LogProblem], warnings: &[LogProblem]) {
    for (kind, problems) in [("skipped", skipped), ("warning", warnings)] {
        for problem in problems.iter().take(SHOWN) {
            say!("{kind}: {}", printable(&problem.to_string()));
        }
        if problems.len() > SHOWN {
            say!("{kind}: and more, which `import --json` lists");
        }
    }
}

pub(super) fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref()).and_then(|()| out.flush()).map_err(Closed::or_other)
}
