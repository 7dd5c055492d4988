//! The parts that a use case's request is made of.
//!
//! A request is one [`Part`], or a tuple of them. Each part knows where it goes in a [`Message`], so
//! the client writes, the server reads and OpenAPI describes the same thing.

use std::collections::VecDeque;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::openapi::path::{Operation, Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{Content, Ref, RefOr, Required, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::ingest::Input;
use crate::service::{Error, Result};

/// A request as it travels, with nothing escaped.
#[derive(Clone, Default)]
pub(crate) struct Message {
    /// What stands for each `{name}` of the route's path, in order.
    pub segments: VecDeque<String>,
    pub query: Vec<(String, String)>,
    pub idempotency_key: Option<String>,
    pub json: Option<Vec<u8>>,
    pub upload: Option<Upload>,
}

#[derive(Clone)]
pub(crate) struct Upload {
    pub files: Vec<Input>,
    /// Told of each count of bytes that has been read or sent.
    pub progress: Arc<dyn Fn(u64) + Send + Sync>,
}

impl From<Vec<Input>> for Upload {
    fn from(files: Vec<Input>) -> Self {
        Self { files, progress: Arc::new(|_| {}) }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum BodyKind {
    #[default]
    None,
    Json,
    Upload,
}

/// A use case in OpenAPI's terms.
#[derive(Default)]
pub(crate) struct Description {
    pub operation: Operation,
    /// Those that the operation refers to.
    pub schemas: Vec<(String, RefOr<Schema>)>,
    pub body: BodyKind,
    /// The names in the path that no part has described yet.
    pub(super) segments: VecDeque<&'static str>,
}

impl Description {
    pub(super) fn add_parameter(&mut self, parameter: Parameter) {
        self.operation.parameters.get_or_insert_default().push(parameter.into());
    }

    /// Adds `T` and the types within it to the schemas.
    pub(super) fn json_of<T: ToSchema>(&mut self) -> Content {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        Content::new(Some(Ref::from_schema_name(T::name())))
    }

    pub fn query_keys(&self) -> impl Iterator<Item = &str> {
        self.operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
            RefOr::T(Parameter { name, parameter_in: ParameterIn::Query, .. }) => Some(&**name),
            _ => None,
        })
    }
}

pub(crate) trait Part: Sized + Send + 'static {
    fn write(self, message: &mut Message);

    /// Takes this part out of the message.
    fn read(message: &mut Message) -> Result<Self>;

    fn describe(description: &mut Description);

    /// Whether it asks that nothing be changed.
    fn is_dry_run(&self) -> bool {
        false
    }
}

/// The next `{name}` of the route's path.
pub(crate) struct Path<T>(pub T);

impl<T: Display + FromStr + PartialSchema + Send + 'static> Part for Path<T> {
    fn write(self, message: &mut Message) {
        message.segments.push_back(self.0.to_string());
    }

    fn read(message: &mut Message) -> Result<Self> {
        let segment = message.segments.pop_front().and_then(|segment| segment.parse().ok());
        segment.map(Self).ok_or(Error::UnknownRoute)
    }

    fn describe(description: &mut Description) {
        let name = description.segments.pop_front().expect("the route has a name for each Path");
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        description
            .add_parameter(parameter.required(Required::True).schema(Some(T::schema())).build());
    }
}

/// Query parameters: one for each field of `T`.
pub(crate) struct Query<T>(pub T);

impl<T: Serialize + DeserializeOwned + IntoParams + Send + 'static> Part for Query<T> {
    fn write(self, message: &mut Message) {
        let encoded = serde_urlencoded::to_string(self.0).expect("query parameters are flat");
        let pairs: Vec<_> = serde_urlencoded::from_str(&encoded).expect("it was just encoded");
        message.query.extend(pairs);
    }

    fn read(message: &mut Message) -> Result<Self> {
        let own = if message.query.is_empty() { Vec::new() } else { T::into_params(|| None) };
        let pairs = message.query.extract_if(.., |(key, _)| own.iter().any(|own| own.name == *key));
        let encoded =
            serde_urlencoded::to_string(pairs.collect::<Vec<_>>()).map_err(Error::invalid)?;
        serde_urlencoded::from_str(&encoded).map(Self).map_err(Error::invalid)
    }

    fn describe(description: &mut Description) {
        let parameters = T::into_params(|| Some(ParameterIn::Query));
        parameters.into_iter().for_each(|parameter| description.add_parameter(parameter));
    }
}

/// The body.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Part for Json<T> {
    fn write(self, message: &mut Message) {
        message.json = Some(serde_json::to_vec(&self.0).expect("requests are plain data"));
    }

    fn read(message: &mut Message) -> Result<Self> {
        let body = message.json.take().unwrap_or_default();
        serde_json::from_slice(&body).map(Self).map_err(Error::invalid)
    }

    fn describe(description: &mut Description) {
        let body =
            RequestBodyBuilder::new().content("application/json", description.json_of::<T>());
        description.operation.request_body =
            Some(body.required(Some(Required::True)).build().into());
        description.body = BodyKind::Json;
    }
}

/// `?dry_run=true`
#[derive(Clone, Copy)]
pub(crate) struct DryRun(pub bool);

#[derive(Serialize, Deserialize, IntoParams)]
struct DryRunQuery {
    /// Answer as if it were done, and change nothing.
    dry_run: Option<bool>,
}

impl Part for DryRun {
    fn write(self, message: &mut Message) {
        Query(DryRunQuery { dry_run: Some(self.0) }).write(message);
    }

    fn read(message: &mut Message) -> Result<Self> {
        Query::read(message).map(|Query(DryRunQuery { dry_run })| Self(dry_run.unwrap_or(false)))
    }

    fn describe(description: &mut Description) {
        Query::<DryRunQuery>::describe(description);
    }

    fn is_dry_run(&self) -> bool {
        self.0
    }
}

impl Part for () {
    fn write(self, _: &mut Message) {}

    fn read(_: &mut Message) -> Result<Self> {
        Ok(())
    }

    fn describe(_: &mut Description) {}
}

impl<A: Part, B: Part> Part for (A, B) {
    fn write(self, message: &mut Message) {
        self.0.write(message);
        self.1.write(message);
    }

    fn read(message: &mut Message) -> Result<Self> {
        Ok((A::read(message)?, B::read(message)?))
    }

    fn describe(description: &mut Description) {
        A::describe(description);
        B::describe(description);
    }

    fn is_dry_run(&self) -> bool {
        self.0.is_dry_run() || self.1.is_dry_run()
    }
}

impl<A: Part, B: Part, C: Part> Part for (A, B, C) {
    fn write(self, message: &mut Message) {
        ((self.0, self.1), self.2).write(message);
    }

    fn read(message: &mut Message) -> Result<Self> {
        Part::read(message).map(|((a, b), c)| (a, b, c))
    }

    fn describe(description: &mut Description) {
        <((A, B), C)>::describe(description);
    }

    fn is_dry_run(&self) -> bool {
        self.0.is_dry_run() || self.1.is_dry_run() || self.2.is_dry_run()
    }
}
