//! A job's `_conf.xml`: the sizes that it asks for, and the few settings that are kept.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::LazyLock;

use regex::Regex;

use super::MAX_BYTES;
use crate::ingest::error::UnreadableLog;
use crate::ingest::input::Input;
use crate::ingest::{codec, hadoop_xml};
use crate::model::mapreduce::{MASTER, MAXIMUM_ALLOCATION, MapReduceRole, ROLES};

/// What a task gets if nothing says otherwise.
const TASK_MB: u64 = 1024;
const MASTER_MB: u64 = 1536;

/// It is empty for a job whose conf is missing.
#[derive(Default)]
pub(super) struct JobConf(BTreeMap<String, String>);

impl JobConf {
    /// A conf holds passwords, so no message quotes it.
    pub fn read(conf: &Input) -> Result<Self, UnreadableLog> {
        let mut xml = String::new();
        let content = codec::open(std::slice::from_ref(conf), &|_| {});
        content.take(MAX_BYTES as u64).read_to_string(&mut xml)?;
        let properties = hadoop_xml::properties(&xml);
        properties.map(Self).map_err(|_| UnreadableLog::new("it is not well-formed"))
    }

    pub fn is_missing(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Hadoop 3 writes -1 for a size that it derives.
    pub fn amount(&self, key: &str) -> Option<u64> {
        self.text(key)?.parse::<u32>().ok().filter(|amount| *amount > 0).map(u64::from)
    }

    /// What each of the role's containers asks for, before YARN rounds it up.
    pub fn memory_mb(&self, role: &MapReduceRole) -> u64 {
        let for_its_heap = || Some(self.stated_heap_mb(role)? as f32 / self.heap_ratio(role)?);
        self.amount(role.memory)
            .or_else(|| for_its_heap().map(|mb| mb.ceil() as u64))
            .unwrap_or(if role.name == MASTER.name { MASTER_MB } else { TASK_MB })
    }

    /// The most that the role's heap may grow to, if that is known.
    pub fn heap_mb(&self, role: &MapReduceRole) -> Option<u64> {
        // A variable may stand for anything, and Hadoop expands it only when it starts the task.
        let options = self.java_options(role).filter(|options| !options.contains('$'))?;
        match options.contains("-Xmx") {
            true => self.stated_heap_mb(role),
            false => Some((self.memory_mb(role) as f32 * self.heap_ratio(role)?).ceil() as u64),
        }
    }

    /// The settings that say how the job was launched.
    pub fn launch(&self) -> BTreeMap<String, String> {
        let sizes = ROLES.into_iter().flat_map(|role| [role.memory, role.vcores]);
        let keys = sizes.chain(["mapreduce.job.reduces", MAXIMUM_ALLOCATION]);
        let options = ROLES.into_iter().filter_map(|role| {
            let options = self.java_options(role)?;
            options.split_whitespace().all(holds_no_secret).then_some((role.java_options, options))
        });
        let kept = keys.filter_map(|key| Some((key, self.text(key)?))).chain(options);
        kept.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// Those that the role's JVMs are given, from whichever setting.
    fn java_options(&self, role: &MapReduceRole) -> Option<&str> {
        let own = self.text(role.java_options);
        match role.name == MASTER.name {
            true => own,
            // Hadoop 2 has a default here, and in Hadoop 3 there may be none.
            false => {
                own.or(self.text("mapred.child.java.opts")).or(self.heap_ratio(role).and(Some("")))
            }
        }
    }

    /// As in the JVM, the last `-Xmx` wins.
    fn stated_heap_mb(&self, role: &MapReduceRole) -> Option<u64> {
        let options = self.java_options(role)?.split_whitespace();
        let size = options.rev().find_map(|option| option.strip_prefix("-Xmx"))?.to_lowercase();
        let unit = ["k", "m", "g", "t"].iter().position(|unit| size.ends_with(unit));
        let digits = if unit.is_some() { &size[..size.len() - 1] } else { &size };
        let bytes =
            digits.parse::<u64>().ok()?.checked_mul(1 << unit.map_or(0, |n| 10 * (n + 1)))?;
        Some(bytes >> 20).filter(|mb| (1..=u32::MAX.into()).contains(mb))
    }

    /// The share of a task's container that is heap, where only one is given. Hadoop 2 has none.
    fn heap_ratio(&self, role: &MapReduceRole) -> Option<f32> {
        let ratio = self.text("mapreduce.job.heap.memory-mb.ratio")?.parse().ok()?;
        ((0.01..=1.0).contains(&ratio) && role.name != MASTER.name).then_some(ratio)
    }
}

/// A JVM's own switches and sizes do not, and nor do a few well-known properties.
fn holds_no_secret(option: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern!(
            r"(?x-u) ^( -server | -verbose:gc | -X(mx|ms|mn|ss)\d+[kKmMgGtT]?
                      | -XX:[+-]\w+ | -XX:\w+=[\d.]+[kKmMgG]?
                      | -D[\w.]+=(true|false) | --add-(opens|exports)=[\w./]+=ALL-UNNAMED
                      | -D(file\.encoding|user\.timezone|hdp\.version)=[\w./+-]+ )$"
        )
    });
    HARMLESS.is_match(option)
}
