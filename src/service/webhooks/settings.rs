//! `[[webhooks]]` in the config.

use std::collections::BTreeSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use ureq::http::Uri;

use crate::model::{InvalidInput, check_name, invalid};
use crate::plan::PlanEventKind::{self, *};
use crate::service::{Result, names};
use crate::store::{EventFilter, Tx};

/// Each has a thread, and labels in `/metrics`.
const MAX_WEBHOOKS: usize = 100;

const USUAL_KINDS: [PlanEventKind; 8] =
    [AtRisk, NoLongerAtRisk, DeadlineMissed, RunFailed, OutOfMemory, Moved, Dropped, SourceQuiet];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    pub(super) url: Hidden,
    /// With a name, it keeps its backlog when its address is corrected.
    name: Option<String>,
    secret: Option<Hidden>,
    events: Option<Vec<PlanEventKind>>,
    pipelines: Option<Vec<String>>,
}

/// Text that must not be printed.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Webhook {
    /// What people know it by, given its place in the config from 0.
    pub(super) fn label(&self, position: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("#{}", position + 1))
    }

    fn identity(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.url.0)
    }

    /// What the database knows it by.
    pub(super) fn key(&self, tx: &Tx) -> Result<String> {
        Ok(hex::encode(&Sha256::digest(format!("{} {}", tx.tag()?, self.identity()))[..16]))
    }

    /// A pipeline is matched by the name that was given, and by the one that it has now.
    pub(super) fn filter(&self, tx: &Tx) -> Result<EventFilter> {
        let mut pipelines = self.pipelines.clone();
        if let Some(names) = &mut pipelines {
            for given in names.clone() {
                names.push(names::current(tx, given)?);
            }
        }
        Ok(EventFilter { kinds: self.events.clone().unwrap_or(USUAL_KINDS.into()), pipelines })
    }

    /// As Standard Webhooks writes it, `whsec_` and base64. Any other text is the key itself.
    pub(super) fn signing_key(&self) -> Result<Option<Vec<u8>>, InvalidInput> {
        let Some(Hidden(secret)) = &self.secret else { return Ok(None) };
        let key = match secret.strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok(),
            None => Some(secret.as_bytes().into()),
        };
        let key = key.filter(|key| !key.is_empty());
        key.map(Some).ok_or("its secret is empty, or is not base64 after whsec_".into())
    }

    fn check(&self) -> Result<(), InvalidInput> {
        self.name.iter().try_for_each(|name| check_name("its name", name))?;
        let is_web = |url: Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
        };
        if !self.url.0.parse().is_ok_and(is_web) {
            return Err("its url is not an http:// or https:// address".into());
        } else if self.events.as_ref().is_some_and(Vec::is_empty)
            || self.pipelines.as_ref().is_some_and(Vec::is_empty)
        {
            return Err("its events or pipelines are an empty list; leave the key out".into());
        }
        self.signing_key().map(drop)
    }

    pub fn check_all(webhooks: &[Self]) -> Result<(), InvalidInput> {
        if webhooks.len() > MAX_WEBHOOKS {
            return Err(invalid!("there may be {MAX_WEBHOOKS} webhooks at most"));
        }
        let (mut identities, mut labels) = (BTreeSet::new(), BTreeSet::new());
        for (position, webhook) in webhooks.iter().enumerate() {
            let label = webhook.label(position);
            webhook.check().map_err(|flaw| invalid!("webhook {label}: {flaw}"))?;
            if !identities.insert(webhook.identity()) || !labels.insert(label.clone()) {
                return Err(invalid!("webhook {label} repeats another; give each its own name"));
            }
        }
        Ok(())
    }
}
