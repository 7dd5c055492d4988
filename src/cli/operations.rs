//! The commands for looking after a server: tokens, the audit log, pruning and backups.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::json;

use super::backend::Backend;
use super::options::Global;
use super::output::{Listed, Printer, printable, time};
use crate::api::operations::{
    CREATE_TOKEN, LIST_AUDIT, LIST_TOKENS, LIST_WEBHOOKS, PRUNE, REVOKE_TOKEN, TokenRequest,
    WhichChanges,
};
use crate::api::{DryRun, Json, Path, Query};
use crate::clock::Clock;
use crate::model::{TokenId, word};
use crate::service::retention::Pruned;
use crate::service::{Retention, backup};
use crate::store::{AuditEntry, Token};
use crate::words::count;

#[derive(Subcommand)]
pub(super) enum Operation {
    /// List tokens, or create or revoke one
    #[command(after_help = "Examples:
  skyline tokens create airflow --role write > airflow.token
  skyline tokens create worker-1 --role agent --node worker-1
  skyline tokens revoke 2")]
    Tokens {
        #[command(subcommand)]
        command: Option<TokenCommand>,
    },
    /// List who changed what
    #[command(after_help = "Example:
  skyline audit --since 7d --user airflow")]
    Audit(WhichChanges),
    /// List the webhooks of the server's config, with what each has yet to deliver
    Webhooks,
    /// Delete what has grown old, by these ages or else by [retention] in the config
    #[command(after_help = "Example:
  skyline prune --runs 400d --applications 30d --dry-run")]
    Prune {
        #[command(flatten)]
        ages: Retention,
        /// Count what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Copy the database to a new file, even while a server has it open
    #[command(after_help = "Example:
  skyline backup /backups/skyline-$(date +%F).db")]
    Backup { file: PathBuf },
    /// Put a backup in the database's place, and keep the old one beside it
    #[command(after_help = "Example:
  skyline restore /backups/skyline-2030-01-31.db")]
    Restore { file: PathBuf },
}

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token, and print it this once
    Create(TokenRequest),
    /// Stop a token from working, at once
    Revoke { id: TokenId },
}

pub(super) fn run(
    global: &Global,
    backend: &Backend,
    operation: Operation,
    out: Printer,
) -> Result<()> {
    let database = || match global.server {
        Some(_) => bail!("this works on files: run it on the server's machine, with --db"),
        None => Ok(global.database()),
    };
    match operation {
        Operation::Tokens { command: None } => out.list(|page| backend.call(&LIST_TOKENS, page)),
        Operation::Tokens { command: Some(TokenCommand::Create(request)) } => {
            out.one(&backend.call(&CREATE_TOKEN, Json(request))?, |new| {
                say!("This is token {}. It cannot be shown again.", new.token.id);
                new.secret.clone()
            })
        }
        Operation::Tokens { command: Some(TokenCommand::Revoke { id }) } => {
            backend.call(&REVOKE_TOKEN, Path(id))?;
            out.one(&json!({"revoked": id}), |_| format!("Token {id} works no more."))
        }
        Operation::Audit(which) => {
            out.list(|page| backend.call(&LIST_AUDIT, (Query(which.clone()), page)))
        }
        Operation::Webhooks => out.list(|_| backend.call(&LIST_WEBHOOKS, ())),
        Operation::Prune { ages, dry_run } => {
            out.one(&backend.call(&PRUNE, (DryRun(dry_run), Json(ages)))?, pruned)
        }
        Operation::Backup { file } => {
            let bytes = backup::back_up(&database()?, &file)?;
            let file = file.display().to_string();
            out.one(&json!({"backup": file, "bytes": bytes}), |_| {
                format!("Wrote and checked {}, {}.", printable(&file), indicatif::HumanBytes(bytes))
            })
        }
        Operation::Restore { file } => {
            let replaced = backup::restore(&file, &database()?, Clock::system().now())?;
            let replaced = replaced.map(|path| path.display().to_string());
            out.one(&json!({"replaced": replaced}), |_| match &replaced {
                Some(path) => format!("Restored. What it replaced is now {}.", printable(path)),
                None => "Restored.".into(),
            })
        }
    }
}

fn pruned(Pruned { dry_run, runs, applications, reservations, events, audit }: &Pruned) -> String {
    format!(
        "{} {}, {}, {}, {} and {} of the audit log.",
        if *dry_run { "This would delete" } else { "Deleted" },
        count(*runs, "run"),
        count(*applications, "application"),
        count(*reservations, "reservation"),
        count(*events, "event"),
        count(*audit, "line"),
    )
}

impl Listed for Token {
    const HEADER: &[&str] = &["ID", "USER", "ROLE", "CREATED", "REVOKED", "NODES"];
    const NONE: &str = "There are no tokens. Make one with `skyline tokens create`.";

    fn row(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.user.clone().unwrap_or_else(|| "(the server's own)".into()),
            word(self.role),
            time(self.created.0),
            self.revoked.map(|at| time(at.0)).unwrap_or_default(),
            Vec::from_iter(self.nodes.clone()).join(", "),
        ]
    }
}

impl Listed for AuditEntry {
    const HEADER: &[&str] = &["TIME", "USER", "TOKEN", "FROM", "ACTION", "SUBJECT"];
    const NONE: &str = "No change matches.";

    fn row(&self) -> Vec<String> {
        vec![
            time(self.at.0),
            self.change.user.clone().unwrap_or_default(),
            self.change.token.map(|id| id.to_string()).unwrap_or_default(),
            self.change.origin.clone(),
            self.change.action.clone(),
            self.change.subject.clone(),
        ]
    }
}
