//! Posts events to the addresses in a server's config, at least once and in order.
//!
//! Each webhook has a thread and a place in the table of events, so a dead address holds up nothing
//! else, and a restart loses nothing. An address is often itself a secret, so it is never logged,
//! stored or given in a reply.

mod message;
mod sender;
mod settings;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::sender::Sender;
pub(super) use self::settings::Webhook;
use super::{Result, Service};
use crate::model::time::Timestamp;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Webhook)]
pub(crate) struct WebhookView {
    /// Its `name`, or else its place in the config, like `#2`.
    pub name: String,
    /// Events that it has yet to deliver.
    pub waiting: usize,
    /// Events that it gave up on, because its backlog was too long or too old.
    pub dropped: i64,
    /// When it last delivered one.
    pub delivered: Option<Timestamp>,
    /// Why its last attempt failed.
    pub error: Option<String>,
}

/// Gives each new webhook its place. Call it before the server can raise any event.
pub(super) fn register(Service { store, config, .. }: &Service) -> Result<()> {
    if config.webhooks.is_empty() {
        return Ok(());
    }
    store.write(|tx| config.webhooks.iter().try_for_each(|one| Ok(tx.add_webhook(&one.key(tx)?)?)))
}

pub(crate) fn all(Service { store, config, .. }: &Service) -> Result<Vec<WebhookView>> {
    store.read(|tx| {
        let view = |(position, webhook): (usize, &Webhook)| {
            let progress = tx.webhook(&webhook.key(tx)?)?;
            let after = progress.as_ref().map_or(i64::MAX, |progress| progress.event_id);
            let progress = progress.unwrap_or_default();
            Ok(WebhookView {
                name: webhook.label(position),
                waiting: tx.backlog(after, &webhook.filter(tx)?)?.len(),
                dropped: progress.dropped,
                delivered: progress.delivered_ms.map(Timestamp),
                error: progress.error,
            })
        };
        config.webhooks.iter().enumerate().map(view).collect()
    })
}
