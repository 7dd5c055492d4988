//! What is posted for an event, and its signature by the Standard Webhooks specification 1.0.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::model::{ReservationId, word};
use crate::plan::{PlanEvent, PlanEventKind};
use crate::words::count;

/// The most of a cause that is sent, so that no event is too large for a receiver to take.
const MAX_CAUSE_BYTES: usize = 2000;

/// `console` is the server's address as people reach it. `dropped` counts the events before this one
/// that will never be sent.
pub(super) fn body(id: i64, event: &PlanEvent, console: &str, dropped: i64) -> String {
    let PlanEvent { at, kind, reservation, pipeline, occurrences, detail } = event;
    let reservation = Some(*reservation).filter(|id| *id != ReservationId::NONE);
    let cause = &detail[..detail.floor_char_boundary(MAX_CAUSE_BYTES)];
    let link = match (reservation, pipeline) {
        (Some(id), _) => format!("{console}/reservations/{id}"),
        (None, Some(name)) => {
            format!("{console}/pipeline?name={}", utf8_percent_encode(name, NON_ALPHANUMERIC))
        }
        (None, None) => format!("{console}/"),
    };
    let subject = pipeline.clone().or(reservation.map(|id| format!("reservation {id}")));
    let subject = subject.map(|subject| format!(", {subject}")).unwrap_or_default();
    let mut text = format!("{}{subject}: {cause}", headline(*kind)).replace(char::is_control, " ");
    if dropped > 0 {
        let events = count(dropped as usize, "earlier event");
        text += &format!("\n{events} could not be delivered; `skyline events` lists them.");
    }
    json!({
        "id": id,
        "kind": kind,
        "at": at,
        "warning": kind.is_warning(),
        "pipeline": pipeline,
        "reservation": reservation,
        "occurrences": occurrences,
        "cause": cause,
        "link": link,
        "dropped_before": dropped,
        "text": escape_for_slack(&format!("{text}\n{link}")),
        "mrkdwn": false,
    })
    .to_string()
}

fn headline(kind: PlanEventKind) -> String {
    let words = word(kind).replace('_', " ");
    match kind {
        PlanEventKind::Moved | PlanEventKind::Dropped => format!("Booking {words}"),
        _ => words[..1].to_uppercase() + &words[1..],
    }
}

/// Slack reads links and mentions, like `<!channel>`, between angle brackets.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The value of `webhook-signature`.
pub(super) fn signature(key: &[u8], id: &str, seconds: i64, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    let tag = hmac::sign(&key, format!("{id}.{seconds}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}
