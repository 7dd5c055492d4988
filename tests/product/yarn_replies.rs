//! Sends the same requests to a real ResourceManager and to our YARN routes, and compares replies.

use serde_json::{Value, json};

use crate::harness::{Server, Site, slots};
use crate::yarn_cluster::{CLUSTER, Hadoop, request};

const APP_FILTERS: &str = "state states finalStatus user queue limit startedTimeBegin \
    startedTimeEnd finishedTimeBegin finishedTimeEnd applicationTypes applicationTags name";
const APP_QUERIES: &str = "queue=default queue=root.default queue=root queue=batch queue=root.batch \
    limit=0 limit=-1 limit=1 limit=1&limit=x states=finished,killed states=KILLED&states=FINISHED \
    states=KILLED, state=finished state=KILLED&states=FINISHED finalStatus=SUCCEEDED user=root \
    finalStatus=FAILED startedTimeBegin=-1 startedTimeBegin=5&startedTimeEnd=4 startedTimeEnd=4 \
    finishedTimeBegin=0 finishedTimeEnd=4";
const LIST_QUERIES: &str = "start-time= end-time= reservation-id= include-resource-allocations= \
    start-time=5&end-time=4 start-time=-5&end-time=5 reservation-id=nope \
    reservation-id=reservation_1_x reservation-id=reservation_1_1 include-resource-allocations=x";
const ROUTES: &str = "info info/ metrics metrics/ scheduler nodes nodes/ nodes?states=lost \
    nodes?states=running,lost nodes?states=nope nodes/nope:1 apps/nope apps/application_1_x \
    apps/application_1_0001 apps/application_1_0001/state nope reservation/list \
    reservation/list?queue= reservation/list?queue=nope reservation/list?queue=default";
/// Each with YARN's status and ours. `docs/yarn.md` lists them.
const DELIBERATE: [(&str, u16, u16); 5] = [
    ("nodes?states=", 400, 200),
    ("nodes/nope", 400, 404),
    ("apps?finalStatus=succeeded", 400, 200),
    ("apps?deSelects=nope", 400, 200),
    ("reservation/list?queue=batch&start-time=x", 503, 400),
];

struct Comparison {
    /// YARN's, and ours.
    urls: [String; 2],
    differences: Vec<String>,
}

impl Comparison {
    /// `send` gets each server's address and place. Returns the two replies.
    fn compare(&mut self, what: &str, send: impl Fn(&str, usize) -> (u16, Value)) -> [Value; 2] {
        let [(their_status, theirs), (our_status, ours)] = [0, 1].map(|n| send(&self.urls[n], n));
        let is_error = |reply: &Value| reply["RemoteException"]["message"].is_string();
        let count = |reply: &Value| reply["apps"]["app"].as_array().map(Vec::len);
        let difference = if their_status != our_status {
            Some(format!("{their_status} {theirs} against our {our_status} {ours}"))
        } else if their_status >= 400 {
            (is_error(&theirs) && !is_error(&ours)).then(|| format!("our error is {ours}"))
        } else if count(&theirs) != count(&ours) {
            Some(format!("{:?} applications against our {:?}", count(&theirs), count(&ours)))
        } else {
            unlike(&theirs, &without_extras(ours.clone()))
        };
        self.differences.extend(difference.map(|difference| format!("{what}: {difference}")));
        [theirs, ours]
    }

    fn get(&mut self, route: &str) -> [Value; 2] {
        self.compare(route, |url, _| request(url, route, None))
    }

    /// Sends `body` with each server's own id.
    fn post(&mut self, route: &str, ids: &[Value; 2], body: &Value) -> [Value; 2] {
        self.compare(&format!("{route} {body}"), |url, place| {
            let mut body = body.clone();
            body["reservation-id"] = ids[place].clone();
            request(url, &format!("reservation/{route}"), Some(&body))
        })
    }

    fn new_ids(&mut self) -> [Value; 2] {
        let new = |url: &str, _| request(url, "reservation/new-reservation", Some(&json!({})));
        self.compare("new-reservation", new).map(|mut reply| reply["reservation-id"].take())
    }

    /// The two must list it alike, but for its id and when it was accepted.
    fn list(&mut self, ids: &[Value; 2]) {
        let [theirs, ours] = self.compare("list", |url, place| {
            let query = "queue=batch&include-resource-allocations=true&reservation-id";
            request(
                url,
                &format!("reservation/list?{query}={}", ids[place].as_str().unwrap()),
                None,
            )
        });
        let [theirs, ours] = [theirs, ours].map(|mut reply| {
            remove(&mut reply, &["reservation-id", "acceptance-time", "resourceInformations"]);
            reply
        });
        self.differences
            .extend((theirs != ours).then(|| format!("listed {theirs} against our {ours}")));
    }
}

/// Where ours has a key that YARN's lacks, or a value of another type. YARN's may have more.
fn unlike(theirs: &Value, ours: &Value) -> Option<String> {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) if theirs.is_empty() == ours.is_empty() => {
            let differing = ours.iter().filter_map(|(key, own)| match theirs.get(key) {
                Some(other) => Some(format!("{key}: {}", unlike(other, own)?)),
                None => Some(format!("{key}: YARN has none")),
            });
            differing.reduce(|a, b| format!("{a}; {b}"))
        }
        (Value::Array(theirs), Value::Array(ours)) => {
            let leaf = |item: &&Value| item["queueName"] != "batch";
            unlike(theirs.iter().find(leaf)?, ours.iter().find(leaf)?)
        }
        (Value::Number(_), Value::Number(_)) | (Value::String(_), Value::String(_)) => None,
        _ => (theirs != ours).then(|| format!("{theirs} against our {ours}")),
    }
}

/// We describe the root as fully as any queue, and keep a node's empty labels and idle users.
fn without_extras(mut ours: Value) -> Value {
    if let Some(Value::Object(root)) = ours.pointer_mut("/scheduler/schedulerInfo") {
        let extras = "state numApplications resourcesUsed allocatedContainers pendingContainers \
            reservedContainers absoluteCapacity absoluteUsedCapacity absoluteMaxCapacity";
        root.retain(|key, _| !extras.split(' ').any(|extra| extra == key));
    }
    remove(&mut ours, &["nodeLabels", "users"]);
    ours
}

fn remove(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, keys)),
        Value::Object(fields) => {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
            fields.values_mut().for_each(|field| remove(field, keys));
        }
        _ => {}
    }
}

fn beside(hadoop: &Hadoop, site: &Site) -> (Server, Comparison) {
    site.write("cluster.toml", CLUSTER);
    let server = site.serve(&[]);
    let urls = [hadoop.active.clone(), server.url.clone()];
    (server, Comparison { urls, differences: Vec::new() })
}

#[test]
#[ignore = "needs tests/yarn.sh"]
fn the_cluster_and_its_applications_are_shown_as_yarn_shows_them() {
    let (hadoop, site) = (Hadoop::get(), Site::new());
    let (server, mut both) = beside(&hadoop, &site);
    let options = "-Dsample.maps=1 -Dmapreduce.job.ubertask.enable=true -Dmapreduce.job.reduces=0";
    assert_eq!(hadoop.run("compared", options), "SUCCEEDED");
    let own = json!({"name": "compared", "queue": "default", "user": "root", "requests": slots(1)});
    let id = server.create("applications", &own);
    assert_eq!(server.post(&format!("applications/{id}/finish"), &json!({})).0, 200);

    let filters =
        APP_FILTERS.split(' ').flat_map(|name| ["", "nope"].map(|is| format!("{name}={is}")));
    for query in filters.chain(APP_QUERIES.split(' ').map(String::from)) {
        // YARN has the other tests' jobs too.
        both.get(&format!("apps?{query}&name=compared"));
    }
    let listed = both.get("apps/?name=compared");
    for part in ["", "/state"] {
        both.compare(&format!("apps/ID{part}"), |url, place| {
            let id = listed[place]["apps"]["app"][0]["id"].as_str().unwrap();
            request(url, &format!("apps/{id}{part}"), None)
        });
    }
    ROUTES.split(' ').for_each(|route| drop(both.get(route)));
    assert!(both.differences.is_empty(), "{:#?}", both.differences);
    for (route, theirs, ours) in DELIBERATE {
        assert_eq!(
            [0, 1].map(|n| request(&both.urls[n], route, None).0),
            [theirs, ours],
            "{route}"
        );
    }
}

#[test]
#[ignore = "needs tests/yarn.sh"]
fn reservations_are_taken_refused_and_listed_as_in_yarn() {
    let (hadoop, site) = (Hadoop::get(), Site::new());
    let (_server, mut both) = beside(&hadoop, &site);
    let arrival = (jiff::Timestamp::now().as_second() + 86_400) * 1000;
    let stage = |count: u64| {
        json!({"capability": {"memory": 1024, "vCores": 1},
               "num-containers": count, "min-concurrency": count, "duration": 60_000})
    };
    let sound = json!({"queue": "batch", "reservation-definition": {
        "arrival": arrival, "deadline": arrival + 120_000, "reservation-name": "compared",
        "reservation-requests":
            {"reservation-request-interpreter": 3, "reservation-request": [stage(2), stage(4)]}}});
    let definition = "/reservation-definition";
    let stages = "/reservation-definition/reservation-requests/reservation-request";
    let with = |place: &str, value: Value| {
        let mut body = sound.clone();
        *body.pointer_mut(place).unwrap() = value;
        body
    };

    let ids = both.new_ids();
    let shorter = with(
        stages,
        json!([{"capability": {"memory": "2048", "vCores": "2"},
        "num-containers": "1", "min-concurrency": "1", "duration": "120000"}]),
    );
    for (route, body) in [
        ("update", &sound),
        ("submit", &sound),
        ("submit", &sound),
        ("submit", &shorter),
        ("update", &shorter),
    ] {
        both.post(route, &ids, body);
        both.list(&ids);
    }
    for query in LIST_QUERIES.split(' ') {
        // YARN has the other tests' reservations too, so only whether this one is listed counts.
        both.compare(query, |url, place| {
            let route = format!("reservation/list?queue=batch&{query}");
            let (status, reply) = request(url, &route, None);
            (status, json!(reply.to_string().contains(ids[place].as_str().unwrap())))
        });
    }
    for _twice in 0..2 {
        both.post("delete", &ids, &json!({}));
        both.list(&ids);
    }
    for id in [json!("nope"), json!("reservation_1_1")] {
        both.post("delete", &[id.clone(), id], &json!({}));
    }

    for body in [
        with("/queue", json!("root.batch")),
        with("/queue", json!("nope")),
        with("/queue", json!("default")),
        with("/queue", json!("")),
        with("/queue", Value::Null),
        with(definition, Value::Null),
        with(&format!("{definition}/deadline"), json!(arrival + 119_000)),
        with(&format!("{definition}/deadline"), json!(1_000_000)),
        with(&format!("{definition}/reservation-name"), Value::Null),
        with(stages, json!([])),
        with(stages, json!([stage(17)])),
        with(&format!("{stages}/0/num-containers"), json!(3)),
        with(&format!("{stages}/0/min-concurrency"), json!(0)),
        with(&format!("{stages}/0/capability/memory"), json!(1 << 20)),
    ] {
        let ids = both.new_ids();
        both.post("submit", &ids, &body);
        both.post("delete", &ids, &json!({}));
    }
    assert!(both.differences.is_empty(), "{:#?}", both.differences);
}
