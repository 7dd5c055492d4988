//! Each webhook's place in the feed of events. The events themselves are its backlog.

use rusqlite::{named_params, params};

use super::records::JsonColumn;
use super::{Result, Tx};
use crate::model::Millis;
use crate::plan::PlanEventKind;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WebhookProgress {
    /// Every event up to this one has been delivered, filtered out or dropped.
    pub event_id: i64,
    pub delivered_ms: Option<Millis>,
    pub dropped: i64,
    /// How many of those its receiver has not been told of yet.
    pub untold: i64,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

/// The events that a webhook wants. A source feeds many pipelines, so its events pass any list.
pub(crate) struct EventFilter {
    pub kinds: Vec<PlanEventKind>,
    pub pipelines: Option<Vec<String>>,
}

impl Tx<'_> {
    /// One that is new starts after the events that there are.
    pub fn add_webhook(&self, key: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO webhooks (key, event_id) VALUES (?, ?)";
        self.execute(sql, params![key, self.last_event_id()?]).map(drop)
    }

    pub fn webhook(&self, key: &str) -> Result<Option<WebhookProgress>> {
        let sql =
            "SELECT event_id, delivered_ms, dropped, untold, error FROM webhooks WHERE key = ?";
        self.first(sql, [key], |row| {
            let (event_id, delivered_ms, dropped, untold, error) = row.try_into()?;
            Ok(WebhookProgress { event_id, delivered_ms, dropped, untold, error })
        })
    }

    pub fn save_webhook(&self, key: &str, progress: &WebhookProgress) -> Result<()> {
        let WebhookProgress { event_id, delivered_ms, dropped, untold, error } = progress;
        self.execute(
            "UPDATE webhooks SET (event_id, delivered_ms, dropped, untold, error) = (?, ?, ?, ?, ?)
             WHERE key = ?",
            params![event_id, delivered_ms, dropped, untold, error, key],
        )
        .map(drop)
    }

    pub fn last_event_id(&self) -> Result<i64> {
        self.value("SELECT coalesce(max(id), 0) FROM events", [])
    }

    /// The id and time of each event after some id that passes a filter, oldest first.
    pub fn backlog(&self, after: i64, filter: &EventFilter) -> Result<Vec<(i64, Millis)>> {
        self.all(
            "SELECT id, at_ms FROM events NOT INDEXED
             WHERE id > :after AND kind IN (SELECT value FROM json_each(:kinds))
                 AND (:pipelines IS NULL OR kind IN ('source_quiet', 'source_back')
                      OR pipeline IN (SELECT value FROM json_each(:pipelines)))
             ORDER BY id",
            named_params! {
                ":after": after,
                ":kinds": JsonColumn(&filter.kinds),
                ":pipelines": filter.pipelines.as_ref().map(JsonColumn),
            },
            |row| row.try_into(),
        )
    }
}
