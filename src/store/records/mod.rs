//! The stored form of every value that is not a plain number or text.
//!
//! These records are part of the database format, and are written out here apart from the types
//! that the program works with. Each mirrors its type through serde's `remote`, so changing the type
//! stops the build here until somebody has decided what is to be stored:
//!
//! - A renamed field or variant keeps its stored name, with `#[serde(rename)]`.
//! - A new field has a default, which is what it means in the rows that exist.
//! - Anything else takes a migration, and so a new format.

mod estimates;
mod history;
mod operations;
mod plan;
mod scheduler;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::time::Zone;
use crate::model::{Resources, Sums};

/// A type that has a stored form. In a record, such a field is marked `#[serde(with = "Stored")]`.
pub(super) trait Stored: Sized {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error>;
    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error>;
}

/// Says which record stores each type.
macro_rules! stored_as {
    ($($type:ty => $record:ty),* $(,)?) => {$(
        impl super::Stored for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                <$record>::serialize(self, to)
            }

            fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <$record>::deserialize(from)
            }
        }
    )*};
}
use stored_as;

/// A type whose one written form is already fixed, by the HTTP API or by JSON itself.
trait Plain: Serialize + serde::de::DeserializeOwned {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for i64 {}
impl Plain for String {}
impl Plain for BTreeSet<String> {}
impl Plain for Resources {}
impl Plain for Sums {}
impl Plain for Zone {}

impl<T: Plain> Stored for T {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Serialize::serialize(self, to)
    }

    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(from)
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter().map(JsonColumn))
    }

    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let items: Vec<JsonColumn<T>> = Deserialize::deserialize(from)?;
        Ok(items.into_iter().map(|item| item.0).collect())
    }
}

impl<K: Ord + Serialize + serde::de::DeserializeOwned, T: Stored> Stored for BTreeMap<K, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter().map(|(key, value)| (key, JsonColumn(value))))
    }

    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let entries: BTreeMap<K, JsonColumn<T>> = Deserialize::deserialize(from)?;
        Ok(entries.into_iter().map(|(key, value)| (key, value.0)).collect())
    }
}

impl<T: Stored> Stored for Option<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Serialize::serialize(&self.as_ref().map(JsonColumn), to)
    }

    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(from)
            .map(|value: Option<JsonColumn<T>>| value.map(|value| value.0))
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, to)
    }

    fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(from).map(Self::new)
    }
}

/// A column that holds a record as JSON.
pub(super) struct JsonColumn<T>(pub T);

impl<T: Stored> Serialize for JsonColumn<&T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::serialize(self.0, to)
    }
}

impl<'de, T: Stored> Deserialize<'de> for JsonColumn<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(from).map(Self)
    }
}

impl<T: Stored> ToSql for JsonColumn<&T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        write_json(self)
    }
}

impl<T: Stored> FromSql for JsonColumn<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
    }
}

/// A column that holds an enum, or a zone, as one word.
pub(super) struct WordColumn<T>(pub T);

impl<T: Stored> ToSql for WordColumn<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(crate::model::word(JsonColumn(&self.0)).into())
    }
}

impl<T: Stored> FromSql for WordColumn<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::deserialize(StrDeserializer::<ValueError>::new(value.as_str()?))
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

/// A column of a cache. It needs no record, since only the build that wrote it reads it.
pub(super) struct CacheColumn<T>(pub T);

impl<T: Serialize> ToSql for CacheColumn<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        write_json(&self.0)
    }
}

impl<T: serde::de::DeserializeOwned> FromSql for CacheColumn<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

fn write_json(value: &impl Serialize) -> rusqlite::Result<ToSqlOutput<'static>> {
    let text = serde_json::to_string(value);
    text.map(Into::into).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
