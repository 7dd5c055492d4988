//! Deliveries to a receiver on loopback, timed by a clock that the test sets.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::sender::{MAX_AGE, MAX_BACKLOG};
use super::{Sender, message};
use crate::api::tests::TestService;
use crate::model::ReservationId;
use crate::model::time::{MINUTE, SECOND, Timestamp};
use crate::plan::PlanEvent;
use crate::plan::PlanEventKind::{self, *};
use crate::service::Config;

/// It gives its planned answers in turn, and then 200.
#[derive(Default)]
struct Receiver {
    answers: VecDeque<String>,
    /// The headers and body of each request.
    got: Vec<(BTreeMap<String, String>, String)>,
}

struct Hooked {
    site: TestService,
    config: String,
    sender: Sender,
    receiver: Arc<Mutex<Receiver>>,
}

fn listen(receiver: Arc<Mutex<Receiver>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hooks/T0KEN", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let headers: BTreeMap<_, _> = head
                .filter_map(|line| {
                    line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned()))
                })
                .collect();
            let length = headers.get("content-length").map_or(0, |text| text.parse().unwrap());
            let body = std::io::read_to_string(stream.by_ref().take(length)).unwrap();
            let mut receiver = receiver.lock().unwrap();
            receiver.got.push((headers, body));
            let answer = receiver.answers.pop_front().unwrap_or("200 OK".into());
            let reply =
                format!("HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
            stream.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    url
}

impl Hooked {
    /// An event from before the webhook was configured is already there.
    fn new(settings: &str) -> Self {
        let (site, receiver) = (TestService::new(""), Arc::<Mutex<Receiver>>::default());
        raise(&site, RunFailed, Some("earlier"), 1);
        let config = format!("[[webhooks]]\nurl = '{}'\n{settings}", listen(receiver.clone()));
        Self::start(site, config, receiver)
    }

    fn start(site: TestService, config: String, receiver: Arc<Mutex<Receiver>>) -> Self {
        let site = site.reopen(Config::parse(&config).unwrap());
        site.service.prepare_to_serve().unwrap();
        let sender = Sender::all(&site.service, "http://skyline.example").unwrap().remove(0);
        Self { site, config, sender, receiver }
    }

    fn restart(self) -> Self {
        Self::start(self.site, self.config, self.receiver)
    }

    fn answer(&self, answers: &[&str]) {
        self.receiver.lock().unwrap().answers.extend(answers.iter().map(|text| text.to_string()));
    }

    /// The bodies that arrive once some time has passed.
    fn after(&mut self, millis: i64) -> Vec<Value> {
        self.site.advance(millis);
        let before = self.receiver.lock().unwrap().got.len();
        self.sender.deliver(&self.site.service).unwrap();
        let got = &self.receiver.lock().unwrap().got[before..];
        got.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }

    fn ids_after(&mut self, millis: i64) -> Vec<i64> {
        self.after(millis).iter().map(|body| body["id"].as_i64().unwrap()).collect()
    }

    fn state(&self) -> Value {
        self.site.get("/webhooks")["items"][0].clone()
    }
}

fn raise(site: &TestService, kind: PlanEventKind, pipeline: Option<&str>, times: usize) {
    let event = PlanEvent {
        at: Timestamp(site.now()),
        kind,
        reservation: ReservationId::NONE,
        pipeline: pipeline.map(String::from),
        occurrences: Vec::new(),
        detail: "step join is late".into(),
    };
    site.service.store.write(|tx| (0..times).try_for_each(|_| tx.save_plan_event(&event))).unwrap();
}

#[test]
fn an_event_is_posted_once_with_its_cause_a_link_and_text_that_stays_text() {
    let mut hooked = Hooked::new("secret = 'whsec_a2V5'");
    raise(&hooked.site, Booked, Some("etl"), 1);
    raise(&hooked.site, DeadlineMissed, Some("<!channel> R&D\n"), 1);
    let link = "http://skyline.example/pipeline?name=%3C%21channel%3E%20R%26D%0A";
    let expected = json!({
        "id": 3, "kind": "deadline_missed", "at": "2030-01-01T00:00:00Z", "warning": true,
        "pipeline": "<!channel> R&D\n", "reservation": null, "occurrences": [],
        "cause": "step join is late", "link": link, "dropped_before": 0,
        "text": format!("Deadline missed, &lt;!channel&gt; R&amp;D : step join is late\n{link}"),
        "mrkdwn": false,
    });
    assert_eq!(hooked.after(5 * SECOND), [expected]);
    let (headers, body) = hooked.receiver.lock().unwrap().got[0].clone();
    let seconds = hooked.site.now() / SECOND;
    assert_eq!(headers["webhook-timestamp"], seconds.to_string());
    let signature = message::signature(b"key", &headers["webhook-id"], seconds, &body);
    assert_eq!(headers["webhook-signature"], signature);
    assert!(hooked.after(MINUTE).is_empty() && hooked.restart().after(MINUTE).is_empty());
}

/// The value is what the specification's own Python library, standardwebhooks 1.1.0, gives.
#[test]
fn the_signature_is_that_of_standard_webhooks() {
    let key = BASE64_STANDARD.decode("c2t5bGluZSB0ZXN0IGtleSBvZiAyNCBi").unwrap();
    let signature = message::signature(&key, "msg_1", 1_893_456_000, r#"{"kind":"at_risk"}"#);
    assert_eq!(signature, "v1,yd8Qr7NJWOh357ws95O3hf/vfY5S0p6Vn1vXpk1R5Q0=");
}

#[test]
fn failures_back_off_and_the_order_survives_a_restart() {
    let mut hooked = Hooked::new("");
    raise(&hooked.site, AtRisk, Some("etl"), 2);
    hooked.answer(&["500 Oops"; 13]);
    assert_eq!(hooked.ids_after(0), [2]);
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600] {
        assert!(hooked.after(seconds * 749).is_empty(), "{seconds}");
        assert_eq!(hooked.ids_after(seconds * 251), [2], "{seconds}");
    }
    let state = hooked.state();
    assert_eq!((&state["name"], &state["waiting"]), (&json!("#1"), &json!(2)));
    assert_eq!(state["error"], "it answered 500 Internal Server Error");

    let mut hooked = hooked.restart();
    assert_eq!(hooked.ids_after(0), [2, 3]);
    assert_eq!((&hooked.state()["waiting"], &hooked.state()["error"]), (&json!(0), &Value::Null));
    let got = &hooked.receiver.lock().unwrap().got;
    let id = |attempt: usize| &got[attempt].0["webhook-id"];
    assert!(id(0) == id(13) && id(13) != id(14) && !got[0].0.contains_key("webhook-signature"));
}

#[test]
fn retry_after_is_kept_to_and_a_redirect_is_not_followed() {
    let mut hooked = Hooked::new("");
    raise(&hooked.site, RunFailed, Some("etl"), 1);
    hooked.answer(&[
        "429 Slow\r\nRetry-After: 120",
        "503 Down\r\nRetry-After: Tue, 01 Jan 2030 00:30:00 GMT",
        "302 Found\r\nLocation: /elsewhere",
    ]);
    let attempts = [0, 119, 1, 27 * 60, 60].map(|seconds| hooked.after(seconds * SECOND).len());
    assert_eq!(attempts, [1, 0, 1, 0, 1]);
    assert_eq!(hooked.state()["error"], "it answered 302 Found, and redirects are not followed");
    assert_eq!(hooked.ids_after(MINUTE), [2]);
}

#[test]
fn a_backlog_that_is_too_long_or_too_old_says_what_it_dropped() {
    let mut hooked = Hooked::new("");
    raise(&hooked.site, RunFailed, Some("etl"), MAX_BACKLOG + 5);
    hooked.answer(&["500 Oops"]);
    assert_eq!(hooked.ids_after(0), [7]);
    assert_eq!((&hooked.state()["waiting"], &hooked.state()["dropped"]), (&json!(1000), &json!(5)));

    hooked.site.advance(MAX_AGE + 1);
    raise(&hooked.site, OutOfMemory, Some("etl"), 2);
    let bodies = hooked.restart().after(0);
    assert_eq!(bodies.iter().map(|body| &body["dropped_before"]).collect::<Vec<_>>(), [1005, 0]);
    assert!(bodies[0]["text"].as_str().unwrap().contains("1005 earlier events could not be"));
}

#[test]
fn filters_choose_kinds_and_pipelines() {
    let mut hooked = Hooked::new("events = ['booked', 'source_quiet']\npipelines = ['etl']");
    for (kind, pipeline) in [
        (Booked, Some("etl")),
        (Booked, Some("other")),
        (Booked, None),
        (AtRisk, Some("etl")),
        (SourceQuiet, None),
    ] {
        raise(&hooked.site, kind, pipeline, 1);
    }
    assert_eq!(hooked.ids_after(0), [2, 6]);
}

#[test]
fn a_mistake_in_the_config_is_named_without_the_address_or_the_secret() {
    let hook = "[[webhooks]]\nurl = 'https://hooks.example/T0KEN'";
    for (config, flaw) in [
        ("[[webhooks]]\nurl = 'ftp://hooks.example/T0KEN'".into(), "#1: its url is not"),
        ("[[webhooks]]\nurl = 'https://hooks.example/T0KEN".into(), "line 2"),
        ("[[webhooks]]\nuri = 'https://hooks.example/T0KEN'".into(), "unknown field `uri`"),
        ("webhooks = ['https://hooks.example/T0KEN']".into(), "line 1: invalid type"),
        (
            "webhooks = [{ url = 'https://hooks.example/T0KEN', events = ['late'] }]".into(),
            "`late`",
        ),
        (format!("{hook}\nsecret = T0KEN"), "line 3"),
        (format!("{hook}\nsecret = 'whsec_T0KEN!'"), "not base64"),
        (format!("{hook}\nevents = []"), "empty list"),
        (format!("{hook}\n{hook}"), "#2 repeats another"),
        (format!("public_url = 'skyline.example'\n{hook}"), "public_url"),
    ] {
        let error = format!("{:#}", Config::parse(&config).unwrap_err());
        assert!(error.contains(flaw) && !error.contains("T0KEN"), "{error}");
    }
    let config = Config::parse(&format!("{hook}\nsecret = 'T0KEN'")).unwrap();
    assert!(!format!("{config:?}").contains("T0KEN"));
}
