//! Query strings.

use actix_web::HttpRequest;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::{Problem, openapi};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mode {
    /// Answer as if it were done, and change nothing.
    pub dry_run: bool,
}

type Pairs = Vec<(String, String)>;

pub(super) fn pairs(request: &HttpRequest) -> Result<Pairs, Problem> {
    serde_urlencoded::from_str(request.query_string()).map_err(Problem::invalid)
}

/// A key that the route does not take is refused: `?dry_run=true` must never be ignored.
pub(super) fn check(request: &HttpRequest) -> Result<(), Problem> {
    let has_query = !request.query_string().is_empty();
    let Some(known) = has_query.then(|| openapi::query_keys(request)).flatten() else {
        return Ok(());
    };
    let Some((key, _)) = pairs(request)?.into_iter().find(|(key, _)| !known.contains(&&**key))
    else {
        return Ok(());
    };
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Problem::invalid(format!("unknown parameter {key:?}; this route takes {known}")))
}

pub(super) fn parameters<A: DeserializeOwned + IntoParams, B: DeserializeOwned>(
    request: &HttpRequest,
) -> Result<(A, B), Problem> {
    split(pairs(request)?)
}

/// `A` takes its own keys, and `B` all the others.
pub(super) fn split<A: DeserializeOwned + IntoParams, B: DeserializeOwned>(
    pairs: Pairs,
) -> Result<(A, B), Problem> {
    fn parse<T: DeserializeOwned>(pairs: Pairs) -> Result<T, Problem> {
        serde_urlencoded::from_str(&serde_urlencoded::to_string(pairs).map_err(Problem::invalid)?)
            .map_err(Problem::invalid)
    }
    let own = A::into_params(|| None);
    let (first, second) =
        pairs.into_iter().partition(|(key, _)| own.iter().any(|own| own.name == *key));
    Ok((parse(first)?, parse(second)?))
}
