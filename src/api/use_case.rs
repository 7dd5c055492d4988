//! What a use case is.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa::openapi::ResponseBuilder;
use utoipa::openapi::security::SecurityRequirement;

use super::request::{Description, Message, Part};
use crate::service::{Caller, Error, Result, Rights, Service};

/// One thing that a user can ask for. `I` is its request, made of [`Part`]s, and `O` its reply.
pub(crate) struct UseCase<I, O> {
    /// OpenAPI's `operationId`, after which generated clients name their methods.
    pub(super) name: &'static str,
    pub route: Route,
    pub(super) rights: Rights,
    /// A summary, and perhaps a description after an empty line.
    pub(super) about: &'static str,
    pub(super) reply: Success<O>,
    /// It is private, so that nothing can run it without [`Self::call`] checking the rights.
    pub(super) run: fn(&Service, &Caller, I) -> Result<O>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

/// A method, and a path below [`Self::PREFIX`] such as `/nodes/{name}`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route(pub Method, pub &'static str);

impl Route {
    pub const PREFIX: &str = "/api/v1";
}

/// The status of a reply, and how OpenAPI describes it.
pub(super) enum Success<O> {
    Ok(&'static str),
    NoContent(&'static str),
    /// 201 with the new thing's `Location`. Where `id` gives none, nothing was made, and it is 200.
    Created {
        about: &'static str,
        otherwise: Option<&'static str>,
        id: fn(&O) -> Option<i64>,
    },
}

impl<I: Part, O> UseCase<I, O> {
    pub fn call(&self, service: &Service, by: &Caller, request: I) -> Result<O> {
        by.require(self.rights)?;
        (self.run)(service, by, request)
    }

    pub fn only_reads(&self, request: &I) -> bool {
        self.route.0 == Method::Get || request.is_dry_run()
    }
}

/// A reply as it travels.
pub(crate) struct Response {
    pub status: u16,
    pub location: Option<String>,
    pub json: Option<Vec<u8>>,
}

/// A request that has been understood, and is ready to run on a thread that may block.
pub(crate) type Call = Box<dyn FnOnce(&Service, &Caller) -> Result<Response> + Send>;

/// Any use case, whatever its types, as a server sees it.
pub(crate) trait Endpoint: Sync {
    fn route(&self) -> Route;
    fn describe(&self) -> Description;
    fn accept(&'static self, message: Message) -> Result<Call>;
}

impl<I: Part, O: Serialize + ToSchema + 'static> Endpoint for UseCase<I, O> {
    fn route(&self) -> Route {
        self.route
    }

    fn describe(&self) -> Description {
        let names =
            self.route.1.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut description = Description { segments: names.collect(), ..Description::default() };
        I::describe(&mut description);
        let replies = match self.reply {
            Success::Ok(about) => vec![("200", about)],
            Success::NoContent(about) => vec![("204", about)],
            Success::Created { about, otherwise, .. } => {
                [("201", about)].into_iter().chain(otherwise.map(|about| ("200", about))).collect()
            }
        };
        for (status, about) in replies {
            let mut response = ResponseBuilder::new().description(about);
            if status != "204" {
                response = response.content("application/json", description.json_of::<O>());
            }
            description
                .operation
                .responses
                .responses
                .insert(status.into(), response.build().into());
        }
        let mut paragraphs = self.about.splitn(2, "\n\n").map(String::from);
        let operation = &mut description.operation;
        (operation.summary, operation.description) = (paragraphs.next(), paragraphs.next());
        operation.operation_id = Some(self.name.into());
        operation.security = (self.rights.needs_token)
            .then(|| vec![SecurityRequirement::new("token", std::iter::empty::<&str>())]);
        description
    }

    fn accept(&'static self, mut message: Message) -> Result<Call> {
        let request = I::read(&mut message)?;
        Ok(Box::new(move |service, by| {
            let reply = self.call(service, by, request)?;
            let (status, new_id) = match self.reply {
                Success::NoContent(_) => {
                    return Ok(Response { status: 204, location: None, json: None });
                }
                Success::Ok(_) => (200, None),
                Success::Created { id, .. } => id(&reply).map_or((200, None), |id| (201, Some(id))),
            };
            let location = new_id.map(|id| format!("{}{}/{id}", Route::PREFIX, self.route.1));
            let json =
                serde_json::to_vec(&reply).map_err(|error| Error::Storage(error.to_string()))?;
            Ok(Response { status, location, json: Some(json) })
        }))
    }
}
