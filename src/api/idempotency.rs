//! The digest that tells a retry from another request under the same key.
//!
//! It is stored, and a retry may come after an upgrade, so it must never change for a request that
//! could be made before. It is therefore taken from the request's JSON in a fixed layout, and not
//! from the order or the number of our fields. The keys listed here come first, even when null.
//! Any other key follows in alphabetical order, and only if it is set. Never add to these lists.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

const REQUEST: &str = "pipeline name queue label user priority arrival deadline repeat placement \
    or_less estimate follow skyline container_sizes stages interpreter jobs key";
const REPEAT: &str = "cron every timezone by within until";
const ESTIMATE: &str =
    "confidence max_slowdown input_bytes at model last min_runs interval alpha beta solver";
const STAGE: &str = "containers resources gang_size duration_ms";

pub(super) fn digest(mut request: Value) -> String {
    lay_out(&mut request, REQUEST);
    lay_out(&mut request["repeat"], REPEAT);
    lay_out(&mut request["estimate"], ESTIMATE);
    request["stages"].as_array_mut().into_iter().flatten().for_each(|stage| lay_out(stage, STAGE));
    for (key, default) in [("priority", json!(0)), ("or_less", json!(false))] {
        if request[key].is_null() {
            request[key] = default;
        }
    }
    hex::encode(Sha256::digest(request.to_string()))
}

fn lay_out(object: &mut Value, first: &str) {
    let Value::Object(given) = object else { return };
    let take = |key: &str| (key.to_owned(), given.remove(key).unwrap_or_default());
    let mut ordered: Map<_, _> = first.split(' ').map(take).collect();
    given.retain(|_, value| ![Value::Null, json!(false), json!([]), json!({})].contains(value));
    given.sort_keys();
    ordered.append(given);
    *given = ordered;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request() -> Value {
        json!({
            "key": "nightly",
            "estimate": {},
            "container_sizes": [],
            "stages": [{"duration_ms": 60000, "containers": 2, "resources": {"memory_mb": 1024, "vcores": 1}}],
            "repeat": {"within": "2h", "every": "1d"},
            "arrival": "2040-01-31T02:00:00Z",
            "user": "ops",
            "placement": "lowest-cost",
        })
    }

    #[test]
    fn it_is_the_digest_that_format_1_stored() {
        assert_eq!(
            digest(request()),
            "ca44699aab3c6cb3470276a1684954303d0f0ee109d37696044d30845268fd5d"
        );
    }

    #[test]
    fn a_new_field_counts_only_when_it_is_set() {
        let with = |value: Value| {
            let mut request = request();
            request["by_step"] = value.clone();
            request["stages"][0]["after"] = value;
            digest(request)
        };
        assert_eq!(with(json!(false)), digest(request()));
        assert_eq!(with(Value::Null), digest(request()));
        assert_ne!(with(json!(true)), digest(request()));
    }
}
