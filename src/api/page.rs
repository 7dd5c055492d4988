//! Long lists, a page at a time.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, Ref, RefOr, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::model::invalid;
use crate::service::{Error, Result};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
pub(crate) struct PageQuery {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// The most items to return (default: 500).
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}

impl PageQuery {
    const MAX_LIMIT: usize = 1000;

    pub fn first(limit: usize) -> Self {
        Self { cursor: None, limit: Some(limit) }
    }

    /// Goes through every page of a list.
    pub fn each<T, E>(
        mut fetch: impl FnMut(Self) -> Result<Page<T>, E>,
        mut take: impl FnMut(Vec<T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut query = Self::first(Self::MAX_LIMIT);
        loop {
            let Page { items, next } = fetch(query.clone())?;
            take(items)?;
            query.cursor = next;
            if query.cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// `fetch` gets a number of items from a key on, or from the default key. A cursor is the key
    /// of the first item that did not fit, in hexadecimal so that it needs no escaping.
    pub(super) fn fetch<K: Serialize + DeserializeOwned + Default, T>(
        &self,
        key: impl Fn(&T) -> K,
        fetch: impl FnOnce(K, usize) -> Result<Vec<T>>,
    ) -> Result<Page<T>> {
        let limit = self.limit.unwrap_or(500);
        if !(1..=Self::MAX_LIMIT).contains(&limit) {
            return Err(Error::Invalid(invalid!(
                "limit is {limit}; expected 1 to {}",
                Self::MAX_LIMIT
            )));
        }
        let decode = |cursor: &String| serde_json::from_slice(&hex::decode(cursor).ok()?).ok();
        let from = self.cursor.as_ref().map_or(Some(K::default()), decode);
        let from = from.ok_or_else(|| {
            Error::Invalid("cursor is not the `next` of a page of this list".into())
        })?;
        let mut items = fetch(from, limit + 1)?;
        let beyond = if items.len() > limit { items.pop() } else { None };
        let next = beyond.and_then(|item| serde_json::to_vec(&key(&item)).ok()).map(hex::encode);
        Ok(Page { items, next })
    }
}

impl<T> Page<T> {
    pub(super) fn try_map<U>(self, change: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        Ok(Page {
            items: self.items.into_iter().map(change).collect::<Result<_>>()?,
            next: self.next,
        })
    }
}

// Derived, every kind of page would have the same name.
impl<T: ToSchema> ToSchema for Page<T> {
    fn name() -> Cow<'static, str> {
        format!("Page_{}", T::name()).into()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((T::name().into(), T::schema()));
        T::schemas(schemas);
    }
}

impl<T: ToSchema> PartialSchema for Page<T> {
    fn schema() -> RefOr<Schema> {
        let next = ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::String, Type::Null]))
            .description(Some("The `cursor` of the next page; null on the last."));
        ObjectBuilder::new()
            .property("items", ArrayBuilder::new().items(Ref::from_schema_name(T::name())))
            .required("items")
            .property("next", next)
            .into()
    }
}
