//! A scratch folder with a database, and the means to run commands and servers on it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::{Request, Response};

const BINARY: &str = env!("CARGO_BIN_EXE_skyline");

/// Two nodes with four slots of 1 GiB and one vcore each.
pub const CLUSTER: &str = r#"
[[nodes]]
name = "worker"
count = 2
resources = { memory_mb = 4096, vcores = 4 }

[queues.batch]
capacity = 100
reservable = true
"#;

pub fn fixture(path: &str) -> String {
    format!("{}/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Three equal runs that hold some slots for an hour.
pub fn history(pipeline: &str, slots: u64) -> String {
    let row = |day: i64| {
        format!("\"{pipeline}\",{day},{},{},{slots},1024,1\n", day * 86_400, day * 86_400 + 3600)
    };
    format!(
        "pipeline,run,start,end,containers,memory_mb,vcores\n{}",
        (1..=3).map(row).collect::<String>()
    )
}

/// A request to book the bare LP, whose answer for [`history`] is exactly one of its runs.
pub fn booking(pipeline: &str, arrival: &str, deadline: &str) -> Value {
    json!({
        "pipeline": pipeline,
        "queue": "batch",
        "arrival": arrival,
        "deadline": deadline,
        "estimate": {"model": "lp"},
    })
}

pub fn slots(containers: u64) -> Value {
    json!([{"containers": containers, "resources": {"memory_mb": 1024, "vcores": 1}}])
}

/// One field of each item of a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Waits for something that other processes do. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("cluster.toml", CLUSTER);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for variable in ["SKYLINE_DB", "SKYLINE_SERVER", "SKYLINE_CONFIG", "SKYLINE_TOKEN"] {
            command.env_remove(variable);
        }
        command.current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// What a command that must fail says.
    #[track_caller]
    pub fn error(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]), "{arguments:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process(
            self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
        )
    }

    pub fn serve(&self, more: &[&str]) -> Server {
        self.start(&[&["serve", "--config", "cluster.toml"], more].concat())
    }

    /// Runs a command that serves on a free port of loopback.
    pub fn start(&self, arguments: &[&str]) -> Server {
        Server::launch(self.command(&[arguments, &["--listen", "127.0.0.1:0"]].concat()))
    }

    /// Serves after a line of shell has set limits or variables.
    pub fn serve_after(&self, line: &str) -> Server {
        let serve = "serve --config cluster.toml --listen 127.0.0.1:0";
        let mut shell = self.program("sh");
        shell.args(["-c", &format!("{line} && exec \"$0\" {serve}"), BINARY]);
        Server::launch(shell)
    }

    /// Opens the database behind the product's back.
    pub fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("skyline.db")).unwrap()
    }
}

/// Dropping it kills the process without warning, as `kill -9` does.
pub struct Process(Child);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// Waits for its status and its standard output, which must be short.
    #[track_caller]
    pub fn output(mut self) -> (i32, String) {
        eventually("it ends", || self.0.try_wait().unwrap().is_some());
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code().unwrap(), stdout)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

pub struct Server {
    pub process: Process,
    pub url: String,
    agent: ureq::Agent,
    log: JoinHandle<String>,
}

impl Server {
    /// Waits until it says where it serves.
    pub fn launch(mut command: Command) -> Self {
        let mut process =
            Process(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines =
            BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut said = String::new();
        let url = lines.find_map(|line| {
            said += &line;
            line.strip_prefix("Serving on ").map(String::from)
        });
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        Self {
            process,
            url: url.expect(&said),
            agent: config.proxy(None).build().into(),
            log: std::thread::spawn(move || said + &lines.collect::<String>()),
        }
    }

    /// Kills it, and returns what it logged.
    pub fn log(self) -> String {
        drop(self.process);
        self.log.join().unwrap()
    }

    /// Sends the head of a POST and the start of its body, and waits until the server has read the
    /// head. The rest is left to the caller.
    pub fn begin(&self, path: &str, length: usize, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let head =
            "Host: localhost\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length:";
        write!(stream, "POST /api/v1/{path} HTTP/1.1\r\n{head} {length}\r\n\r\n{start}").unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
        stream
    }

    /// A path without a leading slash is below `/api/v1`.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<String>, ureq::Error> {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = Request::builder().method(method).uri(format!("{}{prefix}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match body {
            [] => self.agent.run(request.body(())?)?,
            _ => self.agent.run(request.body(body)?)?,
        };
        let (head, mut body) = response.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    }

    pub fn page(&self, path: &str, headers: &[(&str, &str)]) -> Response<String> {
        self.request("GET", path, headers, b"").unwrap()
    }

    pub fn form(&self, path: &str, headers: &[(&str, &str)], fields: &str) -> Response<String> {
        let headers = [headers, &[("content-type", "application/x-www-form-urlencoded")]].concat();
        self.request("POST", path, &headers, fields.as_bytes()).unwrap()
    }

    /// The status, and the body as JSON or else null.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> (u16, Value) {
        let response = self.request(method, path, headers, body).unwrap();
        if response.status().as_u16() >= 400 && !path.starts_with("/ws/") {
            assert_eq!(
                response.headers()["content-type"],
                "application/problem+json",
                "{method} {path}"
            );
        }
        (response.status().as_u16(), serde_json::from_str(response.body()).unwrap_or_default())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = self.send("GET", path, &[], b"");
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub fn text(&self, path: &str) -> String {
        self.page(path, &[]).into_body()
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send(
            "POST",
            path,
            &[("content-type", "application/json")],
            body.to_string().as_bytes(),
        )
    }

    /// The id of what a POST creates.
    #[track_caller]
    pub fn create(&self, path: &str, body: &Value) -> Value {
        let (status, body) = self.post(path, body);
        assert_eq!(status, 201, "{path}: {body}");
        body["id"].clone()
    }

    pub fn delete(&self, path: &str) -> u16 {
        self.send("DELETE", path, &[], b"").0
    }

    #[track_caller]
    pub fn upload(&self, log: impl AsRef<[u8]>) -> Value {
        let (status, body) = self.send("POST", "logs", &[], log.as_ref());
        assert_eq!(status, 200, "{body}");
        body
    }

    /// How many containers an application holds.
    pub fn held(&self, application: &Value) -> usize {
        self.get(&format!("applications/{application}"))["containers"].as_array().unwrap().len()
    }
}
