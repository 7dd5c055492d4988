//! The token that a request brings.

use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::header::AUTHORIZATION;
use actix_web::{FromRequest, HttpRequest};

use super::Problem;
use crate::scheduler::Request;
use crate::service::{Result, Service};

pub(super) struct Bearer(Option<String>);

impl Bearer {
    pub fn require(&self, service: &Service) -> Result<()> {
        service.require_token(self.0.as_deref())
    }

    pub fn require_for_commands(&self, service: &Service, requests: &[Request]) -> Result<()> {
        let commands = requests.iter().any(|request| request.command.is_some());
        if commands { self.require(service) } else { Ok(()) }
    }
}

impl FromRequest for Bearer {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = (header.and_then(|header| header.split_once(' ')))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        ready(Ok(Self(bearer.map(|(_, token)| token.trim().into()))))
    }
}
