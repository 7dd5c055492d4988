//! The lines of a YARN ResourceManager log, stock or in the wrapping that Hadoop's estimator reads.
//!
//! Messages are matched, not logger names, which differ between versions and distributions. A stock
//! log gives a container's life by its state transitions: the audit lines are absent from some
//! versions, and `Assigned container` can lag by seconds. A wrapped log has only the audit lines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use chrono::NaiveDate;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::fragment::Fragment;
use crate::ingest::fragment::yarn::{
    ApplicationSummary, LoggedContainer, YarnApplication, YarnContainerKey, earliest,
};
use crate::ingest::{diagnostics, lines};
use crate::model::mapreduce::is_reservations_queue;
use crate::model::time::{INSTANTS, MINUTE, Zone};
use crate::model::{Cause, Millis, Resource, Resources, Status};

pub(super) const STOCK: LogFormat = LogFormat::new(
    "yarn-rm",
    "a ResourceManager log",
    Recognition::Signature(
        r"^.{0,100} \d\d[-/]\d\d[-/]\d\d . \d\d: .*
          ( (resourcemanager|rmapp|rmcontainer)\. | Container\ Transitioned
          | Assigned\ container\  | appId=application_ )",
    ),
    Exactness::CONTAINERS,
    |log, findings| read(log, false, findings),
);

pub(super) const WRAPPED: LogFormat = LogFormat::new(
    "wrapped-rm",
    "a wrapped ResourceManager log",
    Recognition::Signature(
        r"^[^,\n]*, \d\d/\d\d/\d{4}\ \d\d:\d\d:\d\d, .* (resourcemanager|application_\d)",
    ),
    Exactness::CONTAINER_TIMES,
    |log, findings| read(log, true, findings),
);

const TRANSITION: &str = " Container Transitioned from ";
const ASSIGNED: &str = "Assigned container container_";
const SUMMARY: &str = "appId=application_";
const STORING: &str = "Storing application with id ";
const ACCEPTED: &str = "Accepted application application_";
const SUBMIT: &str = "=Submit Application Request";
const ALLOCATED: &str = "=AM Allocated Container";
const RELEASED: &str = "=AM Released Container";
const ATTEMPT_ENDED: &str = "Updating application attempt appattempt_";
const MASTER: &str = "MasterContainer: Container: ";

fn any_of(messages: &[&str]) -> Regex {
    pattern!(&messages.join("|"))
}

static STOCK_MESSAGES: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[TRANSITION, ASSIGNED, SUMMARY, STORING, ACCEPTED, SUBMIT, ALLOCATED, ATTEMPT_ENDED])
});
static WRAPPED_MESSAGES: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[SUMMARY, SUBMIT, ALLOCATED, RELEASED, MASTER]));

/// The time at which its ResourceManager started, and its number since.
type ApplicationKey = (u64, u64);

struct ResourceManagerReader<'a> {
    wrapped: bool,
    zone: Option<&'a Zone>,
    /// The time of the last line that mattered.
    now: Millis,
    offset: Option<Millis>,
    /// The log has `Assigned container` lines, so its audit lines add nothing.
    assigns: bool,
    open: BTreeMap<ApplicationKey, YarnApplication>,
    /// Applications whose summary came before their beginning, as when the newest file is piped in
    /// first. Any later line may be theirs.
    reversed: BTreeSet<ApplicationKey>,
}

fn read(log: OpenLog, wrapped: bool, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let messages = if wrapped { WRAPPED_MESSAGES.clone() } else { STOCK_MESSAGES.clone() };
    let mut reader = ResourceManagerReader {
        wrapped,
        zone: log.settings.timezone.as_ref(),
        now: 0,
        offset: None,
        assigns: false,
        open: BTreeMap::new(),
        reversed: BTreeSet::new(),
    };
    lines::each_matching(log.stream, &messages, findings, |line, found, findings| {
        let message = str::from_utf8(&line[found.clone()]).unwrap_or_default();
        reader.line(message, &line[..found.start], &line[found.start..], findings)
    })?;
    findings.line = 0;
    for key in reader.open.keys().copied().collect::<Vec<_>>() {
        if let Err(reason) = reader.close(key, findings) {
            findings.skip(reason);
        }
    }
    Ok(())
}

impl ResourceManagerReader<'_> {
    /// `rest` begins with `message`, and `prefix` is what comes before it.
    fn line(
        &mut self,
        message: &str,
        prefix: &[u8],
        rest: &[u8],
        findings: &mut Findings,
    ) -> Result<(), SkippedLine> {
        let wrapped = self.wrapped;
        let state = if message == TRANSITION {
            rest.trim_ascii_end().rsplit(|b| *b == b' ').next()
        } else {
            None
        };
        self.assigns |= message == ASSIGNED;
        if matches!(state, Some(b"ACQUIRED" | b"RUNNING" | b"RESERVED"))
            || (self.assigns && message == ALLOCATED)
            || (message == ATTEMPT_ENDED && memchr::memmem::find(rest, b"state: FAILED").is_none())
        {
            return Ok(());
        }
        let wall = if wrapped { wrapped_time(prefix) } else { stock_time(prefix) };
        let wall =
            wall.filter(|time| INSTANTS.contains(time)).ok_or("the line's time cannot be read")?;
        self.now = self.zone.map_or(wall, |zone| zone.instant(wall, self.now));
        let (logged, now) = (self.now, Some(self.now));
        // Checking first is several times faster than the lossy conversion alone.
        let rest =
            &*str::from_utf8(rest).map_or_else(|_| String::from_utf8_lossy(rest), Into::into);

        let key = match message {
            TRANSITION => {
                let (key, container) =
                    self.container(&prefix[memchr::memrchr(b' ', prefix).unwrap_or(0)..])?;
                match state {
                    Some(b"ALLOCATED") => container.start = earliest(container.start, now),
                    Some(b"COMPLETED" | b"RELEASED" | b"KILLED" | b"EXPIRED") => {
                        container.end = earliest(container.end, now)
                    }
                    _ => return Err("the container's new state cannot be read".into()),
                }
                key
            }
            ASSIGNED | ALLOCATED | RELEASED => {
                let (key, container) = self.container(rest.as_bytes())?;
                match message {
                    ASSIGNED => {
                        container.size =
                            Some(size(rest).ok_or("the container's size cannot be read")?)
                    }
                    ALLOCATED if wrapped => container.start = earliest(container.start, now),
                    ALLOCATED => container.size = container.size.take().or_else(|| size(rest)),
                    _ => container.end = earliest(container.end, now),
                }
                key
            }
            MASTER => {
                let (key, _) = self.container(rest.as_bytes())?;
                self.application(key).default_size = size(rest);
                key
            }
            ATTEMPT_ENDED => {
                let [start, number, attempt] =
                    numbers(&rest[message.len()..]).ok_or("the attempt's id cannot be read")?;
                let status = word_after(rest.trim_end(), "exit status: ");
                let status = status.and_then(|status| status.parse().ok());
                let exits = &mut self.application((start, number)).master_exits;
                exits.extend(status.map(|status: i32| (attempt, status)));
                (start, number)
            }
            SUBMIT if rest.contains("RESULT=FAILURE") => return Ok(()),
            _ => {
                let key = application_key(rest).ok_or("the application's id cannot be read")?;
                let application = self.application(key);
                if message == SUMMARY {
                    summarise(application, rest, logged)?;
                    if !application.has_beginning() {
                        self.reversed.insert(key);
                    }
                } else {
                    application.submitted = earliest(application.submitted, now);
                    note_submission(application, rest);
                }
                key
            }
        };
        // Only the summary and the ends that follow it can settle an application.
        let settled = (message == SUMMARY || state.is_some())
            && !self.reversed.contains(&key)
            && self.open[&key].is_settled();
        if settled { self.close(key, findings) } else { Ok(()) }
    }

    fn application(&mut self, key: ApplicationKey) -> &mut YarnApplication {
        let application = self.open.entry(key).or_insert_with(|| YarnApplication {
            id: format!("application_{}_{:04}", key.0, key.1),
            source: if self.wrapped { WRAPPED.source() } else { STOCK.source() },
            wrapped: self.wrapped,
            ..YarnApplication::default()
        });
        application.last_seen = application.last_seen.max(self.now);
        application
    }

    /// Finds the first container that `text` names: `container_[eEPOCH_]START_APP_ATTEMPT_N`.
    fn container(
        &mut self,
        text: &[u8],
    ) -> Result<(ApplicationKey, &mut LoggedContainer), SkippedLine> {
        static PREFIX: LazyLock<Finder> = LazyLock::new(|| Finder::new("container_"));
        let id = PREFIX.find(text).map(|at| &text[at + PREFIX.needle().len()..]);
        let parsed = id.and_then(|id| match id.strip_prefix(b"e") {
            Some(id) => numbers(id),
            None => {
                numbers(id).map(|[start, app, attempt, number]| [0, start, app, attempt, number])
            }
        });
        let [epoch, start, app, attempt, number] =
            parsed.ok_or("the container's id cannot be read")?;
        let containers = &mut self.application((start, app)).containers;
        Ok((
            (start, app),
            containers.entry(YarnContainerKey::new(attempt, epoch, number)).or_default(),
        ))
    }

    /// Hands an application over: whole if it is, and otherwise for other files to complete.
    fn close(&mut self, key: ApplicationKey, findings: &mut Findings) -> Result<(), SkippedLine> {
        let Some(mut application) = self.open.remove(&key) else { return Ok(()) };
        let [by_start, by_end] = application.offsets();
        self.offset = by_start.or(self.offset);
        application.nearby_offset = self.offset;
        let id = application.id.clone();
        if by_start
            .zip(by_end)
            .is_some_and(|(start, end)| start.abs_diff(end) >= 30 * MINUTE as u64)
        {
            findings.warn(format!(
                "the clock changed while {id} ran; import again with --timezone to correct it"
            ));
        }
        if application.has_only_a_summary() {
            findings.warn(
                "some applications have a summary and no container lines, so they have no skyline \
                 unless another file has those lines; import the whole log at the INFO level, or \
                 for flat skylines the JSON of /ws/v1/cluster/apps",
            );
        }
        if application.lacks_sizes() && !self.wrapped {
            findings.warn(
                "some containers have no `Assigned container` line, and count as \
                 1024 MB and 1 vcore",
            );
        }
        let job = application.to_job().map_err(|error| format!("{id}: {error}"))?;
        if application.is_settled() && job.status() != Status::Incomplete {
            return findings.job(&id, job);
        }
        findings.fragment(&id, Fragment::Yarn(Box::new(application)));
        Ok(())
    }
}

/// The first `N` numbers of `text`, which has one other character between each two.
fn numbers<const N: usize>(text: impl AsRef<[u8]>) -> Option<[u64; N]> {
    let mut rest = text.as_ref();
    let mut numbers = [0; N];
    for number in &mut numbers {
        let digits = rest.iter().take(18).take_while(|byte| byte.is_ascii_digit());
        let (value, length) = digits.fold((0, 0), |(value, length), digit| {
            (value * 10 + u64::from(digit - b'0'), length + 1)
        });
        *number = (length > 0).then_some(value)?;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    Some(numbers)
}

fn application_key(text: &str) -> Option<ApplicationKey> {
    numbers(text.split_once("application_")?.1).map(|[start, number]| (start, number))
}

fn wall_time(parts: [u64; 6], millis: u64) -> Option<Millis> {
    let [year, month, day, hour, minute, second] = parts.map(|part| part.min(9999) as u32);
    let date =
        NaiveDate::from_ymd_opt(if year < 100 { year + 2000 } else { year } as i32, month, day)?;
    Some(date.and_hms_milli_opt(hour, minute, second, millis as u32)?.and_utc().timestamp_millis())
}

/// `2024-01-31 02:00:00,123`, or the console's `24/01/31 02:00:00`. It usually begins the line, but
/// journald and container runtimes put their own words first.
fn stock_time(prefix: &[u8]) -> Option<Millis> {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| pattern!(r"(?-u)\d\d(\d\d)?[-/]\d\d[-/]\d\d.\d\d:\d\d:\d\d"));
    let read = |text: &[u8]| {
        let parts = numbers(text)?;
        let fraction = text
            .get(if parts[0] < 100 { 17 } else { 19 }..)
            .filter(|rest| matches!(rest, [b',' | b'.', ..]));
        let millis = fraction.and_then(|rest| numbers(rest.get(1..4)?));
        wall_time(parts, millis.map_or(0, |[millis]| millis))
    };
    read(prefix).or_else(|| read(&prefix[TIME.find(prefix)?.start()..]))
}

/// The second field, as `01/31/2024 02:00:00`.
fn wrapped_time(prefix: &[u8]) -> Option<Millis> {
    let field = prefix.split(|byte| *byte == b',').nth(1)?;
    let [month, day, year, hour, minute, second] = numbers(field)?;
    wall_time([year, month, day, hour, minute, second], 0)
}

/// The first `<memory:2048, vCores:1, yarn.io/gpu: 1>`.
fn size(text: &str) -> Option<Resources> {
    let inside = text.split_once('<')?.1.split_once('>')?.0;
    let amount = |part: &str| {
        let (name, amount) = part.rsplit_once(':')?;
        let resource = match name.trim() {
            "memory" => Resource::Memory,
            "vCores" => Resource::Vcores,
            name => Resource::Named(
                Some(name.trim_start_matches("yarn.io/"))
                    .filter(|name| (1..256).contains(&name.len()))?
                    .into(),
            ),
        };
        let amount = amount.trim().trim_end_matches(char::is_alphabetic).parse::<u32>().ok()?;
        Some((resource.clone(), resource.amount_of(amount.into()).ok()?))
    };
    inside.split(',').take(Resources::MAX_KINDS - 2).map(amount).collect()
}

/// The word after `label`.
fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.split_once(label)?.1.split([',', ' ', '\t', '"']).next().filter(|word| !word.is_empty())
}

fn note_submission(application: &mut YarnApplication, line: &str) {
    let word = |label| word_after(line, label).map(String::from);
    application.user = application.user.take().or_else(|| word("from user: "));
    application.queue = application
        .queue
        .take()
        .or_else(|| word("in queue: ").filter(|queue| !is_reservations_queue(queue)));
    application.execution =
        application.execution.take().or_else(|| word("CALLERCONTEXT=HIVE_QUERY_ID:"));
}

fn summarise(
    application: &mut YarnApplication,
    line: &str,
    logged: Millis,
) -> Result<(), SkippedLine> {
    let fields = summary_fields(line);
    let field = |key| fields.iter().find(|(other, _)| *other == key).map(|(_, value)| *value);
    let text = |key| field(key).map(unescape).filter(|text| !text.is_empty());
    let epoch = |key| field(key)?.parse().ok().filter(|time| *time > 0 && INSTANTS.contains(time));
    let outcome = field("finalStatus").map(|status| status.trim_end_matches('"'));
    let status = match (field("state"), outcome) {
        (Some("KILLED"), _) | (_, Some("KILLED")) => Status::Killed,
        (Some("FAILED"), _) | (_, Some("FAILED")) => Status::Failed,
        (_, Some("SUCCEEDED" | "ENDED" | "UNDEFINED")) => Status::Succeeded,
        _ => return Err("the application's summary is cut off before its final status".into()),
    };
    application.user = text("user").or(application.user.take());
    application.queue =
        text("queue").filter(|queue| !is_reservations_queue(queue)).or(application.queue.take());
    application.summary.get_or_insert(ApplicationSummary {
        logged,
        name: text("name"),
        status,
        // Any other cause that it names may be that of any of its containers.
        timed_out: field("diagnostics").and_then(|text| diagnostics::cause(text.as_bytes()))
            == Some(Cause::Timeout),
        is_mapreduce: field("applicationType") == Some("MAPREDUCE"),
        submit_epoch: epoch("submitTime").or_else(|| epoch("startTime")),
        finish_epoch: epoch("finishTime"),
        memory_seconds: field("memorySeconds").and_then(|seconds| seconds.parse().ok()),
    });
    Ok(())
}

/// Splits `key=value,...` at the commas that no backslash escapes.
fn summary_fields(line: &str) -> Vec<(&str, &str)> {
    let mut escaped = false;
    let fields = line.split(|c| {
        let splits = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    });
    fields
        .filter_map(|field| field.split_once('='))
        .map(|(key, value)| (key.trim(), value.trim()))
        .collect()
}

fn unescape(value: &str) -> String {
    let mut chars = value.chars();
    let next = || match chars.next()? {
        '\\' => {
            chars.next().map(|escaped| if matches!(escaped, 'n' | 'r') { ' ' } else { escaped })
        }
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
