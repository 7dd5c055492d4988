//! YARN's JSON: its errors, resources and lists.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError, web};
use serde_json::{Value, json};

use crate::export::vcores;
use crate::http::problem::Problem;
use crate::model::{Resource, Resources};

pub(super) type YarnReply = Result<web::Json<Value>, RemoteException>;

#[derive(Debug)]
pub(in crate::http) struct RemoteException(Problem);

impl From<Problem> for RemoteException {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl fmt::Display for RemoteException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResponseError for RemoteException {
    fn status_code(&self) -> StatusCode {
        self.0.status_code()
    }

    fn error_response(&self) -> HttpResponse {
        let (package, exception) = match self.0.status {
            400 => ("org.apache.hadoop.yarn.webapp", "BadRequestException"),
            401 => ("org.apache.hadoop.security.authorize", "AuthorizationException"),
            403 => ("org.apache.hadoop.yarn.webapp", "ForbiddenException"),
            404 => ("org.apache.hadoop.yarn.webapp", "NotFoundException"),
            _ => ("org.apache.hadoop.yarn.exceptions", "YarnRuntimeException"),
        };
        self.0.head().json(json!({"RemoteException": {
            "exception": exception,
            "message": format!("java.lang.Exception: {self}"),
            "javaClassName": format!("{package}.{exception}"),
        }}))
    }
}

pub(super) fn memory(resources: &Resources) -> u64 {
    resources.get(&Resource::Memory)
}

pub(super) fn resource(resources: &Resources) -> Value {
    let named = resources.iter().filter(|(kind, _)| matches!(kind, Resource::Named(_)));
    fn entry(name: &str, units: &str, value: u64) -> Value {
        json!({"name": name, "resourceType": "COUNTABLE", "units": units, "value": value})
    }
    let all = [entry("memory-mb", "Mi", memory(resources)), entry("vcores", "", vcores(resources))];
    let all: Vec<_> =
        all.into_iter().chain(named.map(|(kind, n)| entry(kind.key(), "", n))).collect();
    json!({
        "memory": memory(resources),
        "vCores": vcores(resources),
        "resourceInformations": {"resourceInformation": all},
    })
}

/// YARN wraps a list twice, and leaves out one that is empty.
pub(super) fn wrapped(outer: &str, inner: &str, items: Vec<Value>) -> Value {
    json!({outer: if items.is_empty() { json!({}) } else { json!({inner: items}) }})
}

/// The words of a filter like `states=running,accepted`, each one of those `known`.
pub(super) fn words(filter: Option<&str>, known: &[&str]) -> Result<Vec<String>, Problem> {
    let words = filter.unwrap_or_default().split(',').map(|word| word.trim().to_uppercase());
    let check = |word: String| match known.contains(&word.as_str()) {
        true => Ok(word),
        false => Err(Problem::invalid(format!("{word:?} is not one of {}", known.join(", ")))),
    };
    words.filter(|word| !word.is_empty()).map(check).collect()
}
