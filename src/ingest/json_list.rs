//! Walks a list inside a JSON document, one item at a time, so that it is never held whole.

use std::fmt;
use std::io::{BufRead, BufReader};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;

use super::collector::Findings;
use super::error::{SkippedLine, UnreadableLog};

/// Calls `read` on each item of the list that `path` leads to, and reports those that it fails on.
///
/// Documents may follow one another, and one may be the bare list, as `jq` prints it. If the stream
/// breaks off, the items before the break stand.
pub(super) fn each<T: DeserializeOwned>(
    stream: &mut dyn BufRead,
    path: &[&str],
    findings: &mut Findings,
    mut read: impl FnMut(T, &mut Findings) -> Result<(), SkippedLine>,
) -> Result<(), UnreadableLog> {
    let mut count = 0;
    let mut visit = |item: &RawValue| {
        count += 1;
        // The parser's own message could quote a password.
        let item = serde_json::from_str(item.get());
        let item = item.map_err(|_| SkippedLine::new("it lacks a key, or one has the wrong type"));
        if let Err(reason) = item.and_then(|item| read(item, findings)) {
            findings.skip(format!("item {count} of the list: {reason}"));
        }
    };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(stream));
    let error = loop {
        if let Err(error) = (ListAt { path, visit: &mut visit }).deserialize(&mut json) {
            break error;
        }
        match json.end() {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io() => break error,
            Err(_) => {}
        }
    };
    findings.line = (error.line() as u64).saturating_sub(1);
    findings.broke_off(match error.is_data() {
        true => std::io::Error::other("it is not a list of jobs"),
        false => error.into(),
    })
}

struct ListAt<'a> {
    path: &'a [&'a str],
    visit: &'a mut dyn FnMut(&RawValue),
}

impl<'de> DeserializeSeed<'de> for ListAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ListAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of jobs")
    }

    /// An empty list is sometimes written as null.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            (self.visit)(&item);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match self.path.split_first() {
                Some((wanted, path)) if *wanted == key => {
                    object.next_value_seed(ListAt { path, visit: &mut *self.visit })?;
                }
                _ => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
