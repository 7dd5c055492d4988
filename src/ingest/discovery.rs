//! Finds the files behind a list of paths, and puts together those that form one log.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::format::LogFormat;
use super::input::Input;
use super::settings::ReaderSettings;
use super::{codec, formats};

/// Empty files that Spark and Hadoop leave beside their output.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern!(r"(^|[/\\])(appstatus_[^/\\]*|_SUCCESS)$"));

impl Input {
    /// Every file under `paths`, once, with its format's companion. `-` is standard input.
    pub fn find(paths: &[PathBuf]) -> io::Result<Vec<Self>> {
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() {
                let walk =
                    walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
                let visible = |entry: &walkdir::DirEntry| {
                    entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
                };
                for entry in walk.filter_entry(visible) {
                    match entry {
                        Ok(entry) if entry.file_type().is_file() => {
                            files.push(entry.path().to_owned())
                        }
                        Ok(_) => {}
                        // Opening it fails again, which reports it without stopping the rest.
                        Err(error) => files.extend(error.path().map(Path::to_owned)),
                    }
                }
            } else if path == Path::new("-") {
                files.push(path.clone());
            } else {
                path.metadata()
                    .map_err(|e| io::Error::new(e.kind(), format!("{}: {e}", path.display())))?;
                files.push(path.clone());
                files.extend(
                    companion_of(&path.to_string_lossy())
                        .map(PathBuf::from)
                        .filter(|companion| companion.is_file()),
                );
            }
        }
        let mut seen = BTreeSet::new();
        files.retain(|path| seen.insert(path.clone()));
        let input = |path: PathBuf| match path.to_str() {
            Some("-") => Self::standard_input(),
            _ => Self::file(path.to_string_lossy(), &path),
        };
        Ok(files.into_iter().map(input).collect())
    }

    /// The same for all the files that, by their names, may have to be read together.
    pub fn log_name(&self) -> String {
        let rolled = formats::ALL.iter().find_map(|format| (format.rolled_part)(&self.name));
        let shared = rolled.map(|part| part.log).or_else(|| companion_of(&self.name));
        shared.unwrap_or_else(|| self.name.clone())
    }
}

/// Files that are read as one stream.
#[derive(Debug)]
pub(super) struct Log {
    pub parts: Vec<Input>,
    /// A second file that its reader wants, such as the `_conf.xml` of a `.jhist`.
    pub companion: Option<Input>,
}

impl Log {
    pub fn name(&self) -> String {
        match self.parts.len() - 1 {
            0 => self.parts[0].name.clone(),
            more => format!("{} (and {more} more)", self.parts[0].name),
        }
    }
}

fn companion_of(name: &str) -> Option<String> {
    formats::ALL.iter().find_map(|format| (format.companion)(name))
}

pub(super) fn into_logs(inputs: Vec<Input>) -> Vec<Log> {
    let wanted: BTreeSet<_> = inputs.iter().filter_map(|input| companion_of(&input.name)).collect();
    let (companions, inputs): (Vec<_>, Vec<_>) =
        inputs.into_iter().partition(|input| wanted.contains(&input.name));
    let companions: BTreeMap<_, _> =
        companions.into_iter().map(|input| (input.name.clone(), input)).collect();

    let mut logs = Vec::new();
    let mut rolled = BTreeMap::<_, Vec<_>>::new();
    for input in inputs.into_iter().filter(|input| !MARKER.is_match(&input.name)) {
        // A name only suggests a rolled log, so the content must agree before files are joined.
        let part = formats::ALL.iter().find_map(|format| {
            (format.rolled_part)(&input.name).filter(|_| may_be(format, &input))
        });
        if let Some(part) = part {
            rolled.entry(part.log).or_default().push((part.position, input));
        } else {
            let companion = companion_of(&input.name).and_then(|name| companions.get(&name));
            logs.push(Log { parts: vec![input], companion: companion.cloned() });
        }
    }
    for mut parts in rolled.into_values() {
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        let parts = parts.into_iter().map(|(_, part)| part).collect();
        logs.push(Log { parts, companion: None });
    }
    logs
}

/// A part that has just been rolled over is still empty, and so may be of any format.
fn may_be(format: &LogFormat, input: &Input) -> bool {
    let mut head = Vec::new();
    let _ = codec::open(std::slice::from_ref(input), &|_| {}).take(4096).read_to_end(&mut head);
    let found = formats::recognise(&head, &ReaderSettings::default());
    head.is_empty() || found.is_ok_and(|found| found.name == format.name)
}
