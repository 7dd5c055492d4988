//! Applications and their requests.

use std::ops::RangeInclusive;

use rusqlite::{Params, params};

use super::records::{JsonColumn, WordColumn};
use super::{Result, Tx};
use crate::model::{ApplicationId, BookingId, Millis, ReservationId};
use crate::scheduler::{Application, ApplicationState, Ask, Container, Event, Request};

/// An application with its live containers.
type WithContainers = (Application, Vec<Container>);

/// Every part must match.
#[derive(Clone, Debug, Default)]
pub(crate) struct ApplicationFilter {
    pub states: Option<Vec<ApplicationState>>,
    pub name: Option<String>,
    pub user: Option<String>,
    pub queue: Option<String>,
    pub submitted: Option<RangeInclusive<Millis>>,
    pub finished: Option<RangeInclusive<Millis>>,
    /// Its id, or part of its name, user or pipeline.
    pub search: Option<String>,
    pub before: Option<ApplicationId>,
}

impl Tx<'_> {
    pub fn application(&self, id: ApplicationId) -> Result<Option<WithContainers>> {
        Ok(self.applications_where("id = ?", [id.0])?.pop())
    }

    /// `None` if there is no such application.
    pub fn application_user(&self, id: ApplicationId) -> Result<Option<Option<String>>> {
        self.first("SELECT user FROM applications WHERE id = ?", [id.0], |row| row.get(0))
    }

    /// In order of id from the first that is `from` or later, or without `from` newest first.
    pub fn applications(
        &self,
        filter: &ApplicationFilter,
        from: Option<ApplicationId>,
        limit: usize,
    ) -> Result<Vec<WithContainers>> {
        let ApplicationFilter { states, name, user, queue, submitted, finished, search, before } =
            filter;
        let ends =
            |range: &Option<RangeInclusive<Millis>>| range.clone().map(|r| r.into_inner()).unzip();
        let (submitted, finished) = (ends(submitted), ends(finished));
        self.applications_where(
            &format!(
                "id >= ?1
                 AND (?2 IS NULL OR coalesce(outcome, iif(start_ms IS NULL, 'pending', 'running'))
                      IN (SELECT value FROM json_each(?2)))
                 AND (?3 IS NULL OR user = ?3) AND (?4 IS NULL OR queue = ?4)
                 AND (?5 IS NULL OR submit_ms BETWEEN ?5 AND ?6)
                 AND (?7 IS NULL OR finish_ms BETWEEN ?7 AND ?8) AND (?10 IS NULL OR name = ?10)
                 AND (?11 IS NULL OR CAST(id AS TEXT) = ?11
                      OR instr(lower(concat_ws(' ', name, user, pipeline)), lower(?11)))
                 AND id < ?12
                 ORDER BY id {} LIMIT ?9",
                if from.is_some() { "ASC" } else { "DESC" }
            ),
            params![
                from.unwrap_or_default().0,
                states.as_ref().map(JsonColumn),
                user,
                queue,
                submitted.0,
                submitted.1,
                finished.0,
                finished.1,
                limit as i64,
                name,
                search,
                before.map_or(i64::MAX, |id| id.0),
            ],
        )
    }

    pub(super) fn live_applications(&self) -> Result<Vec<WithContainers>> {
        self.applications_where("finish_ms IS NULL", [])
    }

    fn applications_where(&self, clause: &str, params: impl Params) -> Result<Vec<WithContainers>> {
        let sql = format!(
            "SELECT id, name, queue, user, pipeline, reservation_id, occurrence, priority,
                 submit_ms, start_ms, finish_ms, outcome, failure, throttled, together, deadline_ms, profile
             FROM applications WHERE {clause}"
        );
        let heads = self.all(&sql, params, |row| {
            let outcome = row.get::<_, Option<WordColumn<_>>>("outcome")?.map(|word| word.0);
            let reservation = row.get::<_, Option<_>>("reservation_id")?.map(ReservationId);
            let occurrence = row.get("occurrence")?;
            Ok(Application {
                id: ApplicationId(row.get("id")?),
                name: row.get("name")?,
                queue: row.get("queue")?,
                user: row.get("user")?,
                pipeline: row.get("pipeline")?,
                booking: reservation.map(|reservation| BookingId { reservation, occurrence }),
                priority: row.get("priority")?,
                together: row.get::<_, u32>("together")? as usize,
                deadline_ms: row.get("deadline_ms")?,
                profile: row.get::<_, Option<JsonColumn<_>>>("profile")?.map(|json| json.0),
                submit_ms: row.get("submit_ms")?,
                start_ms: row.get("start_ms")?,
                finish: row.get::<_, Option<_>>("finish_ms")?.zip(outcome),
                failure: row
                    .get::<_, Option<JsonColumn<_>>>("failure")?
                    .map(|json| Box::new(json.0)),
                throttled: row.get("throttled")?,
                asks: Vec::new(),
            })
        })?;
        let complete = |head: Application| {
            let application = Application { asks: self.asks(head.id)?, ..head };
            let containers = self.live_containers(&application)?;
            Ok((application, containers))
        };
        heads.into_iter().map(complete).collect()
    }

    /// A request's progress follows from its containers. Each number that was given out is served,
    /// unless every container that had it was taken away.
    fn asks(&self, id: ApplicationId) -> Result<Vec<Ask>> {
        self.all(
            "SELECT body, asked_ms,
                 (SELECT coalesce(max(number) + 1, 0) FROM containers
                  WHERE application_id = ?1 AND request = position),
                 (SELECT json_group_array(number) FROM (
                      SELECT number FROM containers WHERE application_id = ?1 AND request = position
                      GROUP BY number HAVING min(coalesce(exit, '') IN ('preempted', 'lost'))))
             FROM requests WHERE application_id = ?1 ORDER BY position",
            [id.0],
            |row| {
                let (JsonColumn(request), asked_ms, given, JsonColumn(again)): (
                    JsonColumn<Request>,
                    _,
                    u32,
                    JsonColumn<Vec<u64>>,
                ) = row.try_into()?;
                let waiting = request.containers.saturating_sub(given.into()) + again.len() as u64;
                Ok(Ask { request: request.into(), asked_ms, waiting, again })
            },
        )
    }

    pub(super) fn save_event(&self, event: &Event) -> Result<()> {
        match event {
            Event::Application(application) => self.save_application(application),
            Event::Asked { application, index, ask } => self.execute(
                "INSERT INTO requests (application_id, position, asked_ms, body)
                 VALUES (?, ?, ?, ?)",
                params![application.0, *index as i64, ask.asked_ms, JsonColumn(&ask.request)],
            ),
            Event::Started(new) => self.execute(
                "INSERT INTO containers (id, application_id, request, number, node, start_ms)
                 VALUES (?, ?, ?, ?, ?, ?)",
                (
                    new.id.0,
                    new.application.0,
                    new.ask as i64,
                    new.index as i64,
                    &new.node,
                    new.start_ms,
                ),
            ),
            Event::Noticed { container, preempt_ms } => self.execute(
                "UPDATE containers SET preempt_ms = ? WHERE id = ?",
                params![preempt_ms, container.0],
            ),
            Event::Ended { container, at, exit } => self.execute(
                "UPDATE containers SET end_ms = max(?, start_ms), exit = ? WHERE id = ?",
                params![at, WordColumn(*exit), container.0],
            ),
            Event::Node(node) => self.save_node(node),
            Event::NodeRemoved(name) => self.execute("DELETE FROM nodes WHERE name = ?", [name]),
        }
        .map(drop)
    }

    fn save_application(&self, app: &Application) -> Result<usize> {
        let (finish_ms, outcome) = app.finish.unzip();
        self.execute(
            "INSERT INTO applications
                 (id, name, queue, user, pipeline, reservation_id, occurrence, priority, submit_ms,
                  start_ms, finish_ms, outcome, failure, throttled, together, deadline_ms, profile)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)
             ON CONFLICT (id) DO UPDATE
             SET (start_ms, finish_ms, outcome, failure, throttled) = (?10, ?11, ?12, ?13, ?14)",
            params![
                app.id.0,
                app.name,
                app.queue,
                app.user,
                app.pipeline,
                app.booking.map(|id| id.reservation.0),
                app.booking.unwrap_or_default().occurrence,
                app.priority,
                app.submit_ms,
                app.start_ms,
                finish_ms,
                outcome.map(WordColumn),
                app.failure.as_deref().map(JsonColumn),
                app.throttled,
                app.together as i64,
                app.deadline_ms,
                app.profile.as_ref().map(JsonColumn),
            ],
        )
    }
}
