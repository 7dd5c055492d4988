//! Tokens, roles, owners, origins, and the audit log.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{CLUSTER, Server, Site, booking, each, history, slots};

const DAY: [&str; 2] = ["2998-01-01T00:00:00Z", "2998-01-02T00:00:00Z"];

/// Somebody with a token.
struct User<'a>(&'a Server, String);

impl<'a> User<'a> {
    fn new(site: &Site, server: &'a Server, name: &str, role: &str) -> Self {
        Self(server, site.text(&["tokens", "create", name, "--role", role]).trim().into())
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let bearer = format!("Bearer {}", self.1);
        let reply = self.0.request(method, path, &[("authorization", &bearer)], body.as_bytes());
        let reply = reply.unwrap();
        (reply.status().as_u16(), serde_json::from_str(reply.body()).unwrap_or_default())
    }
}

fn guarded() -> (Site, Server) {
    let site = Site::new();
    site.write("cluster.toml", format!("require_tokens = true\n{CLUSTER}"));
    site.write("etl.csv", history("etl", 1));
    site.text(&["import", "etl.csv"]);
    let server = site.serve(&[]);
    (site, server)
}

/// Every operation of the OpenAPI document, and the routes that are not in it.
fn routes(document: &Value) -> Vec<(String, String)> {
    let others = [
        "GET /",
        "GET /plan",
        "GET /queues",
        "GET /import",
        "GET /pipeline?name=etl",
        "POST /import",
        "POST /pipeline?name=etl",
        "POST /exclude",
        "POST /reservations/1/cancel",
        "GET /metrics",
        "GET /api/v1/docs/",
        "GET /api/v1/openapi.json",
        "GET /cluster",
        "GET /ws/v1/cluster/apps",
        "POST /ws/v1/cluster/reservation/new-reservation",
        "GET /resourceestimator/estimator/etl",
        "POST /resourceestimator/translator/x",
        "DELETE /resourceestimator/skylinestore/history/etl/1",
    ];
    let others = others.map(|route| route.split_once(' ').unwrap());
    let mut all: Vec<_> = others.map(|(method, path)| (method.into(), path.into())).into();
    for (path, item) in document["paths"].as_object().unwrap() {
        let path = path.split('/').map(|part| if part.starts_with('{') { "1" } else { part });
        let path = path.collect::<Vec<_>>().join("/");
        all.extend(
            item.as_object().unwrap().keys().map(|verb| (verb.to_uppercase(), path.clone())),
        );
    }
    all
}

#[test]
fn off_loopback_every_route_needs_a_token_with_the_right_role() {
    let site = Site::new();
    let server = Server::launch(site.command(&["serve", "--listen", "0.0.0.0:0"]));
    let [reader, agent] = ["read", "agent"].map(|role| User::new(&site, &server, "someone", role));
    let guesser = User(&server, "skyline_guess".into());
    let all = routes(&reader.send("GET", "openapi.json", &Value::Null).1);
    assert!(all.len() > 70);
    for (method, path) in &all {
        let status = |user: &User| user.send(method, path, &Value::Null).0;
        let bare = server.request(method, path, &[], b"").unwrap().status().as_u16();
        assert_eq!([bare, status(&guesser)], [401; 2], "{method} {path}");
        let private = ["/tokens", "/audit", "/output"].iter().any(|end| path.ends_with(end));
        assert_eq!(status(&reader) == 403, method != "GET" || private, "{method} {path}");
        assert_eq!(status(&agent) == 403, !path.ends_with("/heartbeats"), "{method} {path}");
    }
    assert_eq!(server.get("/healthz")["status"], "ok");
}

#[test]
fn a_writer_cannot_administer() {
    let (site, server) = guarded();
    let [writer, admin] = ["write", "admin"].map(|role| User::new(&site, &server, "someone", role));
    for (method, path, body) in [
        ("POST", "tokens", json!({"user": "me", "role": "admin"})),
        ("DELETE", "tokens/99", Value::Null),
        ("GET", "audit", Value::Null),
        ("POST", "prune", json!({"runs": "1d"})),
        ("POST", "regroup", json!({})),
        ("POST", "logs?rule=x", json!("x")),
        ("POST", "reload", Value::Null),
        ("POST", "%72eload", Value::Null),
        (
            "POST",
            "%68eartbeats",
            json!({
                "agent": "",
                "node": {"name": "", "rack": "", "capacity": {}},
                "output": [],
                "ended": [],
            }),
        ),
        ("POST", "maintenance", json!({"start": DAY[0], "end": DAY[1]})),
        ("DELETE", "maintenance/1", Value::Null),
        ("PATCH", "nodes/worker-1", json!({"draining": true})),
        ("DELETE", "nodes/worker-1", Value::Null),
        ("PUT", "deliveries?target=slurm", json!([])),
    ] {
        assert_eq!(writer.send(method, path, &body).1["code"], "not_allowed", "{path}");
        assert_ne!(admin.send(method, path, &body).0, 403, "{path}");
    }
}

#[test]
fn the_token_decides_the_user_and_only_owners_and_admins_change_things() {
    let (site, server) = guarded();
    let [owner, other] = ["owner", "other"].map(|name| User::new(&site, &server, name, "write"));
    let admin = User::new(&site, &server, "root", "admin");
    let mut request = booking("etl", "2000-01-01T00:00:00Z", DAY[1]);
    (request["user"], request["placement"]) = ("other".into(), "earliest".into());
    assert_eq!(owner.send("POST", "reservations", &request).1["user"], "owner");
    let mut work = json!({"name": "x", "user": "other", "pipeline": "etl", "requests": slots(1)});
    let own = owner.send("POST", "applications", &work).1;
    assert_eq!((&own["user"], &own["reservation"]), (&json!("owner"), &json!(1)));
    assert_eq!(other.send("POST", "applications", &work).1["reservation"], Value::Null);

    work["reservation"] = 1.into();
    let yarn = json!({"queue": "batch", "reservation-id": "reservation_0_0001"});
    for (method, path, body) in [
        ("POST", "applications", &work),
        ("POST", "applications/1/requests", &json!({"requests": slots(1)})),
        ("GET", "applications/1/output", &Value::Null),
        ("DELETE", "applications/1/containers/1", &Value::Null),
        ("POST", "applications/1/finish", &json!({})),
        ("PUT", "reservations/1", &request),
        ("PATCH", "reservations/1/occurrences/0", &json!({"skipped": true})),
        ("DELETE", "reservations/1", &Value::Null),
        ("POST", "/ws/v1/cluster/reservation/delete?user.name=owner", &yarn),
        ("POST", "/reservations/1/cancel", &Value::Null),
    ] {
        assert_eq!(other.send(method, path, body).0, 403, "{method} {path}");
    }
    assert_eq!(owner.send("POST", "applications/1/finish", &json!({"status": "killed"})).0, 200);
    assert_eq!(admin.send("POST", "applications/2/finish", &json!({"status": "killed"})).0, 200);
    assert_eq!(owner.send("PUT", "reservations/1", &request).1["user"], "owner");
    let replace = ["reserve", "etl", "--model", "lp", "--deadline", "9h", "--replace", "1"];
    assert!(site.command(&replace).env("USER", "operator").output().unwrap().status.success());
    assert_eq!(site.json(&["reservations", "1"])["user"], "owner");
    assert_eq!(admin.send("PUT", "reservations/1", &request).1["user"], "other");
    assert_eq!(other.send("DELETE", "reservations/1", &Value::Null).0, 204);
}

#[test]
fn a_token_is_kept_nowhere_and_stops_when_it_is_revoked() {
    let (site, server) = guarded();
    let user = User::new(&site, &server, "airflow", "write");
    let (secret, id) = (user.1.clone(), site.json(&["tokens"])[1]["id"].to_string());
    let browser = format!("Basic {}", BASE64_STANDARD.encode(format!("anyone:{secret}")));
    assert!(server.page("/", &[("authorization", &browser)]).body().contains("etl"));
    let prompt = server.page("/", &[("accept", "text/html")]);
    let mut challenges = prompt.headers().get_all("www-authenticate").iter();
    assert!(challenges.any(|challenge| challenge.as_bytes().starts_with(b"Basic")));

    assert_eq!(user.send("POST", "reservations", &booking("etl", DAY[0], DAY[1])).0, 201);
    site.text(&["tokens", "revoke", &id]);
    let (status, problem) = user.send("GET", "pipelines", &Value::Null);
    assert_eq!(status, 401);
    let files =
        ["skyline.db", "skyline.db-wal"].map(|file| std::fs::read(site.path(file)).unwrap());
    let stored = String::from_utf8_lossy(&files.concat()).into_owned();
    for text in
        [stored, problem.to_string(), site.text(&["tokens"]), site.text(&["audit"]), server.log()]
    {
        assert!(!text.contains(&secret[8..]));
    }
}

#[test]
fn the_audit_log_has_each_change_once_and_nothing_else() {
    let (site, server) = guarded();
    let user = User::new(&site, &server, "airflow", "write");
    let mut request = booking("etl", DAY[0], DAY[1]);
    request["key"] = "once".into();
    for path in ["reservations?dry_run=true", "reservations", "reservations"] {
        assert!(user.send("POST", path, &request).0 < 300);
    }
    assert_eq!(user.send("DELETE", "reservations/2", &Value::Null).0, 404);
    assert_eq!(user.send("PATCH", "pipelines/etl/runs/9", &json!({"excluded": true})).0, 404);
    assert_eq!(user.send("POST", "/reservations/1/cancel", &Value::Null).0, 303);
    site.text(&["import", "etl.csv", "--dry-run"]);
    drop(server);
    site.text(&["exclude", "etl", "1"]);

    let log = site.json(&["audit"]);
    let actions = ["import", "create-token", "create-token", "reserve", "cancel", "exclude"];
    assert_eq!(each(&log, "action"), json!(actions));
    assert_eq!(each(&log, "token"), json!([null, null, 1, 2, 2, null]));
    let own = site.json(&["audit", "--user", "airflow", "--since", "1d"]);
    assert_eq!(each(&own, "subject"), json!(["reservation 1, \"etl\"", "reservation 1"]));
    assert_eq!(own[0]["origin"], "127.0.0.1");
}

#[test]
fn an_open_server_answers_only_what_comes_straight_from_its_own_machine() {
    let site = Site::new();
    let server = site.serve(&[]);
    let code =
        |method, headers: &[_]| server.send(method, "regroup", headers, b"{}").1["code"].take();
    let rebound = [("host", "rebound.example"), ("origin", "http://rebound.example")];
    assert_eq!(code("POST", &rebound), "foreign_host");
    assert_eq!(code("GET", &[("host", "localhost.example:9998")]), "foreign_host");
    assert_eq!(code("POST", &[("origin", "null")]), "foreign_origin");
    assert_eq!(code("POST", &[("origin", "http://127.0.0.1:1")]), "foreign_origin");
    assert_eq!(code("POST", &[("x-forwarded-for", "192.0.2.1")]), "needs_token");
    for host in ["localhost:1", "[::1]:1", "127.0.0.1"] {
        assert_eq!(code("POST", &[("host", host)]), Value::Null, "{host}");
    }
    let request = json!({"user": "me", "role": "admin"});
    assert_eq!(server.post("tokens", &request).0, 401, "it would lead to running commands");
}

#[test]
fn a_databases_token_goes_to_no_other_server() {
    let ((site, _guarded), other) = (guarded(), Site::new());
    let open = other.serve(&[]);
    assert_eq!(site.json(&["pipelines", "--server", &open.url]), json!([]));
}

#[test]
fn a_large_upload_that_is_refused_ends_with_the_reason() {
    let (site, _server) = guarded();
    site.write("large.log", "x".repeat(32 << 20));
    site.write("wrong.token", "wrong");
    let import = ["import", "large.log", "--token-file", "wrong.token"];
    assert_eq!(site.spawn(&import).output().0, 1);
    assert!(site.error(&import).contains("unknown or revoked"));
}
