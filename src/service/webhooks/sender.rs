//! Delivers one webhook's backlog.

use std::time::Duration as Wait;

use ureq::Agent;
use ureq::http::{Uri, header};

use super::{Webhook, message};
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND};
use crate::outbound;
use crate::plan::PlanEvent;
use crate::service::{Error, Result, Service};
use crate::store::WebhookProgress;
use crate::words::count;

/// Beyond either limit, the oldest events are dropped.
pub(super) const MAX_BACKLOG: usize = 1000;
pub(super) const MAX_AGE: Millis = 3 * DAY;

const FIRST_PAUSE: Millis = SECOND;
const LONGEST_PAUSE: Millis = 10 * MINUTE;
const LONGEST_RETRY_AFTER: Millis = 6 * HOUR;
const TIMEOUT: Wait = Wait::from_secs(20);
/// How often new events are looked for.
const PERIOD: Wait = Wait::from_millis(500);

pub(crate) struct Sender {
    webhook: Webhook,
    label: String,
    key: String,
    signing_key: Option<Vec<u8>>,
    /// The start of each `webhook-id`, which keeps those of two databases apart.
    database: String,
    console: String,
    agent: Agent,
    /// It runs ahead of `saved` while the database cannot be written, so nothing is sent twice then.
    progress: WebhookProgress,
    saved: WebhookProgress,
    failures: u32,
    retry_ms: Millis,
}

/// Why an attempt failed, in words that hold no part of the address.
struct Failure {
    reason: String,
    retry_after: Option<Millis>,
}

impl Sender {
    /// One for each webhook of a service that is prepared to serve at `url`.
    pub fn all(service: &Service, url: &str) -> Result<Vec<Self>> {
        let console = service.config.public_url.as_deref().unwrap_or(url).trim_end_matches('/');
        let new = |(position, webhook): (usize, &Webhook)| {
            let (key, database, progress) = service.store.read(|tx| {
                let key = webhook.key(tx)?;
                let progress = tx.webhook(&key)?.unwrap_or_default();
                Ok::<_, Error>((key, tx.tag()?, progress))
            })?;
            let mut config = outbound::config().max_redirects(0).timeout_global(Some(TIMEOUT));
            let address = webhook.url.0.parse::<Uri>();
            if address.is_ok_and(|url| url.host().is_some_and(outbound::names_loopback)) {
                config = config.proxy(None);
            }
            Ok(Self {
                webhook: webhook.clone(),
                label: webhook.label(position),
                key,
                signing_key: webhook.signing_key()?,
                database,
                console: console.into(),
                agent: config.build().into(),
                saved: progress.clone(),
                progress,
                failures: 0,
                retry_ms: 0,
            })
        };
        service.config.webhooks.iter().enumerate().map(new).collect()
    }

    /// Runs for a server's whole life. A lasting error is logged when it begins.
    pub fn serve(mut self, service: &Service) -> ! {
        let mut failing = false;
        loop {
            let outcome = self.deliver(service);
            if let (Err(error), false) = (&outcome, failing) {
                tracing::error!("webhook {}: {error}", self.label);
            }
            failing = outcome.is_err();
            std::thread::sleep(PERIOD);
        }
    }

    /// Sends events until none is left or one fails, unless it is too soon to try again.
    pub(super) fn deliver(&mut self, service: &Service) -> Result<()> {
        let mut unsaved = Ok(());
        while service.clock.now() >= self.retry_ms {
            let next = self.next_event(service)?;
            if let Some((id, event)) = &next {
                let outcome = self.post(*id, event, service.clock.now());
                self.note(*id, outcome, service.clock.now());
            }
            // A full disk is no reason to hold warnings back.
            unsaved = self.save(service);
            if next.is_none() {
                break;
            }
        }
        unsaved
    }

    /// Moves past whatever is filtered out or has to be dropped.
    fn next_event(&mut self, service: &Service) -> Result<Option<(i64, PlanEvent)>> {
        let too_old = service.clock.now() - MAX_AGE;
        service.store.read(|tx| {
            let (filter, progress) = (self.webhook.filter(tx)?, &mut self.progress);
            let backlog = tx.backlog(progress.event_id, &filter)?;
            let excess = backlog.len().saturating_sub(MAX_BACKLOG);
            let expired = backlog[excess..].iter().take_while(|(_, at)| *at < too_old).count();
            let (dropped, kept) = backlog.split_at(excess + expired);
            if let (Some((first, _)), Some((last, _))) = (dropped.first(), dropped.last()) {
                let (label, events) = (&self.label, count(dropped.len(), "event"));
                tracing::warn!("webhook {label} has dropped {events}, from {first} to {last}");
                progress.dropped += dropped.len() as i64;
                progress.untold += dropped.len() as i64;
                progress.event_id = *last;
            }
            let Some((id, _)) = kept.first() else {
                progress.event_id = progress.event_id.max(tx.last_event_id()?);
                return Ok(None);
            };
            Ok(tx.events(*id, None, None, &filter.kinds, 1)?.pop())
        })
    }

    fn post(&self, id: i64, event: &PlanEvent, now: Millis) -> Result<(), Failure> {
        let body = message::body(id, event, &self.console, self.progress.untold);
        // A restored backup gives the same ids to other events, so the time is a part of it.
        let (id, seconds) = (format!("msg_{}_{id}_{}", self.database, event.at.0), now / SECOND);
        let mut request = (self.agent.post(&self.webhook.url.0))
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", seconds);
        if let Some(key) = &self.signing_key {
            request =
                request.header("webhook-signature", message::signature(key, &id, seconds, &body));
        }
        let response = request
            .send(&body)
            .map_err(|error| Failure { reason: describe(&error), retry_after: None })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let remark = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|text| text.to_str().ok());
        Err(Failure {
            reason: format!("it answered {status}{remark}"),
            retry_after: asked.and_then(|text| retry_after(text, now)),
        })
    }

    fn note(&mut self, id: i64, outcome: Result<(), Failure>, now: Millis) {
        let (label, progress) = (&self.label, &mut self.progress);
        match outcome {
            Ok(()) => {
                if progress.error.take().is_some() {
                    tracing::warn!("webhook {label} is delivering again");
                }
                (progress.event_id, progress.delivered_ms, progress.untold) = (id, Some(now), 0);
                self.failures = 0;
            }
            Err(Failure { reason, retry_after }) => {
                if self.failures == 0 || progress.error.as_ref() != Some(&reason) {
                    tracing::warn!("webhook {label} failed: {reason}; it will be tried again");
                }
                progress.error = Some(reason);
                let pause = (FIRST_PAUSE << self.failures.min(20)).min(LONGEST_PAUSE);
                let pause = pause - fastrand::i64(0..=pause / 4);
                self.retry_ms = now + pause.max(retry_after.unwrap_or(0).min(LONGEST_RETRY_AFTER));
                self.failures = self.failures.saturating_add(1);
            }
        }
    }

    fn save(&mut self, service: &Service) -> Result<()> {
        if self.progress != self.saved {
            service.store.write(|tx| tx.save_webhook(&self.key, &self.progress))?;
            self.saved = self.progress.clone();
        }
        Ok(())
    }
}

/// The client's own messages can quote the address.
fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => format!("it did not answer within {TIMEOUT:?}"),
        ureq::Error::HostNotFound => "its host was not found".into(),
        ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            "its TLS handshake failed, or its certificate is not trusted".into()
        }
        ureq::Error::Io(error) if error.raw_os_error().is_some() => {
            format!("it could not be reached ({})", error.kind())
        }
        ureq::Error::Protocol(_) => "its answer was not HTTP".into(),
        _ => "it could not be reached".into(),
    }
}

/// The header holds seconds, or an HTTP date.
fn retry_after(text: &str, now: Millis) -> Option<Millis> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds = text.trim().parse::<u32>().ok().map(|seconds| Millis::from(seconds) * SECOND);
    seconds.or_else(|| Some(until()?.as_millisecond() - now))
}
