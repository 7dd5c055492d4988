//! Finds the files behind a list of paths, and puts together those that form one log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// A file to import. Its name is for messages, and for telling which files belong together.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: String,
    data: Data,
}

#[derive(Clone, Debug)]
enum Data {
    File(PathBuf),
    Stdin,
    Bundled(&'static [u8]),
}

impl Input {
    pub fn file(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), data: Data::File(path.into()) }
    }

    pub fn bundled(name: &str, bytes: &'static [u8]) -> Self {
        Self { name: name.into(), data: Data::Bundled(bytes) }
    }

    /// Every file under `paths`, once, with the conf beside each `.jhist`. `-` is standard input.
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
                    conf_beside(&path.to_string_lossy())
                        .map(PathBuf::from)
                        .filter(|conf| conf.is_file()),
                );
            }
        }
        let mut seen = BTreeSet::new();
        files.retain(|path| seen.insert(path.clone()));
        let input = |path: PathBuf| match path.to_str() {
            Some("-") => Self { name: "standard input".into(), data: Data::Stdin },
            _ => Self::file(path.to_string_lossy(), &path),
        };
        Ok(files.into_iter().map(input).collect())
    }

    /// Its size, where that is known beforehand.
    pub fn bytes(&self) -> Option<u64> {
        match &self.data {
            Data::File(path) => path.metadata().ok().map(|metadata| metadata.len()),
            Data::Stdin => None,
            Data::Bundled(bytes) => Some(bytes.len() as u64),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.data {
            Data::File(path) => Box::new(File::open(path)?),
            Data::Stdin => Box::new(io::stdin()),
            Data::Bundled(bytes) => Box::new(*bytes),
        })
    }
}

/// Files that are read as one stream.
#[derive(Debug)]
pub(super) struct Log {
    pub parts: Vec<Input>,
    /// The `_conf.xml` of a `.jhist`.
    pub conf: Option<Input>,
}

impl Log {
    pub fn name(&self) -> String {
        match self.parts.len() - 1 {
            0 => self.parts[0].name.clone(),
            more => format!("{} (and {more} more)", self.parts[0].name),
        }
    }
}

static JHIST: LazyLock<Regex> =
    LazyLock::new(|| pattern!(r"^(.*job_\d+_\d+)[^/\\]*\.jhist[^/\\]*$"));
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern!(r"(^|[/\\])(appstatus_[^/\\]*|_SUCCESS)$"));
/// Spark numbers its parts. Databricks dates them, and leaves the newest bare.
static ROLLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?x) ^(?<folder>.*[/\\])?
          ( events_ (?<number>\d+) _ (?<app>[^/\\.]+) [^/\\]*
          | eventlog (?<date>-\d{4}-[^/\\]*)? (\.gz)? )$"
    )
});

fn conf_beside(name: &str) -> Option<String> {
    JHIST.captures(name).map(|jhist| format!("{}_conf.xml", &jhist[1]))
}

/// Names only suggest a rolled log, so `is_spark` is asked before any files are joined.
pub(super) fn into_logs(inputs: Vec<Input>, is_spark: impl Fn(&Input) -> bool) -> Vec<Log> {
    let wanted: BTreeSet<_> = inputs.iter().filter_map(|input| conf_beside(&input.name)).collect();
    let (confs, inputs): (Vec<_>, Vec<_>) =
        inputs.into_iter().partition(|input| wanted.contains(&input.name));
    let confs: BTreeMap<_, _> = confs.into_iter().map(|conf| (conf.name.clone(), conf)).collect();

    let mut logs = Vec::new();
    let mut rolled = BTreeMap::<_, Vec<_>>::new();
    for input in inputs.into_iter().filter(|input| !MARKER.is_match(&input.name)) {
        if let Some(part) = ROLLED.captures(&input.name).filter(|_| is_spark(&input)) {
            let text = |group| part.name(group).map(|found| found.as_str().to_owned());
            let number = text("number").and_then(|number| number.parse::<u64>().ok());
            let (log, order) =
                ((text("folder"), text("app")), (number, text("date").is_none(), text("date")));
            rolled.entry(log).or_default().push((order, input));
        } else {
            let conf = conf_beside(&input.name).and_then(|name| confs.get(&name).cloned());
            logs.push(Log { parts: vec![input], conf });
        }
    }
    for mut parts in rolled.into_values() {
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        logs.push(Log { parts: parts.into_iter().map(|(_, part)| part).collect(), conf: None });
    }
    logs
}
