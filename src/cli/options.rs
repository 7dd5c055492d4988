//! The options and kinds of value that many commands share.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{ValueParser, ValueParserFactory};

use crate::clock::Clock;
use crate::model::time::{Duration, Timestamp};
use crate::model::{InvalidInput, invalid};

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// The database (default: skyline.db). If a server has it open, the command goes to that server
    #[arg(long, global = true, env = "SKYLINE_DB", value_name = "FILE")]
    pub db: Option<PathBuf>,
    /// Send the command to this server
    #[arg(long, global = true, env = "SKYLINE_SERVER", value_name = "URL")]
    pub server: Option<String>,
    /// Settings, as TOML or as Hadoop's resourceestimator-config.xml; may be repeated
    #[arg(long, global = true, env = "SKYLINE_CONFIG", value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// A file with the token (default: $SKYLINE_TOKEN, or the server's own <database>.token)
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn database(&self) -> PathBuf {
        self.db.clone().unwrap_or_else(|| "skyline.db".into())
    }

    /// For a report: the `logs` that it is about, or else the history, and the config.
    pub fn sources(&self, logs: &[PathBuf]) -> Vec<(&'static str, String)> {
        let list = |paths: &[PathBuf]| {
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            Some(names.join(", ")).filter(|_| !paths.is_empty())
        };
        let history = self.server.clone().unwrap_or(self.database().display().to_string());
        vec![
            ("Logs", list(logs).unwrap_or(format!("the history in {history}"))),
            ("Config", list(&self.config).unwrap_or("none was given".into())),
        ]
    }
}

/// Makes every option that takes a time read it with [`time`], wherever the option is declared.
impl ValueParserFactory for Timestamp {
    type Parser = ValueParser;

    fn value_parser() -> ValueParser {
        ValueParser::new(time)
    }
}

/// An RFC 3339 time, `now`, or a time from now like `30m`.
fn time(text: &str) -> Result<Timestamp, InvalidInput> {
    let now = Clock::system().now();
    match text.trim_start_matches('+').parse::<Duration>() {
        Ok(from_now) => Ok(Timestamp(now + from_now.0)),
        Err(_) if text == "now" => Ok(Timestamp(now)),
        Err(_) if text.contains(':') => text.parse(),
        Err(_) => Err(invalid!(
            "{text:?} is not a time, like 2030-01-31T02:00:00Z in RFC 3339, now or 30m"
        )),
    }
}
