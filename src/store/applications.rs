//! Applications, their requests and their containers.

use rusqlite::{Params, params};

use super::codec::{Json, Word};
use super::{Result, Tx};
use crate::model::{ApplicationId, ContainerId, Millis, ReservationId, Span};
use crate::scheduler::{Application, Ask, Container, Event, Request};

impl Tx<'_> {
    /// In order of id, from the first that is `from` or later, each with its live containers.
    pub fn applications(
        &self,
        from: ApplicationId,
        limit: usize,
    ) -> Result<Vec<(Application, Vec<Container>)>> {
        self.applications_where("id >= ? ORDER BY id LIMIT ?", [from.0, limit as i64])
    }

    pub(super) fn live_applications(&self) -> Result<Vec<(Application, Vec<Container>)>> {
        self.applications_where("finish_ms IS NULL", [])
    }

    /// What an application's ended containers held.
    pub fn spans_of(&self, application: &Application) -> Result<Vec<Span>> {
        self.all(
            "SELECT request, start_ms, end_ms, count(*) FROM containers
             WHERE application_id = ? AND end_ms IS NOT NULL GROUP BY 1, 2, 3",
            [application.id.0],
            |row| {
                let size =
                    application.asks[row.get::<_, u32>(0)? as usize].request.resources.clone();
                Ok(Span {
                    when: row.get(1)?..row.get(2)?,
                    size,
                    count: row.get::<_, u32>(3)?.into(),
                })
            },
        )
    }

    /// For each of an application's asks, how long the containers that it gave back were held.
    pub fn lengths_of(&self, application: &Application) -> Result<Vec<Vec<Millis>>> {
        let sql = "SELECT end_ms - start_ms FROM containers
                   WHERE application_id = ? AND request = ? AND exit = 'released' ORDER BY id";
        (0..application.asks.len() as i64)
            .map(|ask| self.all(sql, [application.id.0, ask], |row| row.get(0)))
            .collect()
    }

    fn applications_where(
        &self,
        clause: &str,
        params: impl Params,
    ) -> Result<Vec<(Application, Vec<Container>)>> {
        let heads =
            self.all(&format!("SELECT * FROM applications WHERE {clause}"), params, |row| {
                let outcome = row.get::<_, Option<Word<_>>>("outcome")?.map(|word| word.0);
                Ok(Application {
                    id: ApplicationId(row.get("id")?),
                    name: row.get("name")?,
                    queue: row.get("queue")?,
                    user: row.get("user")?,
                    pipeline: row.get("pipeline")?,
                    reservation: row.get::<_, Option<_>>("reservation_id")?.map(ReservationId),
                    priority: row.get("priority")?,
                    submit_ms: row.get("submit_ms")?,
                    start_ms: row.get("start_ms")?,
                    finish: row.get::<_, Option<_>>("finish_ms")?.zip(outcome),
                    throttled: row.get("throttled")?,
                    asks: Vec::new(),
                })
            })?;
        let whole = |head: Application| {
            let application = Application { asks: self.asks(head.id)?, ..head };
            let containers = self.live_containers(&application)?;
            Ok((application, containers))
        };
        heads.into_iter().map(whole).collect()
    }

    fn asks(&self, id: ApplicationId) -> Result<Vec<Ask>> {
        self.all(
            "SELECT body, asked_ms, (
                 SELECT count(*) FROM containers
                 WHERE application_id = ?1 AND request = position AND (exit IS NULL OR exit = 'released'))
             FROM requests WHERE application_id = ?1 ORDER BY position",
            [id.0],
            |row| {
                let Json::<Request>(request) = row.get(0)?;
                let waiting = request.containers.saturating_sub(row.get::<_, u32>(2)?.into());
                Ok(Ask { request, asked_ms: row.get(1)?, waiting })
            },
        )
    }

    fn live_containers(&self, application: &Application) -> Result<Vec<Container>> {
        self.all(
            "SELECT id, request, node, start_ms FROM containers
             WHERE application_id = ? AND exit IS NULL ORDER BY id",
            [application.id.0],
            |row| {
                let ask = row.get::<_, u32>(1)? as usize;
                Ok(Container {
                    id: ContainerId(row.get(0)?),
                    application: application.id,
                    ask,
                    node: row.get(2)?,
                    resources: application.asks[ask].request.resources.clone(),
                    start_ms: row.get(3)?,
                })
            },
        )
    }

    pub(super) fn save_event(&self, event: &Event) -> Result<()> {
        match event {
            Event::Application(app) => self.execute(
                "INSERT INTO applications
                     (id, name, queue, user, pipeline, reservation_id, priority, submit_ms, start_ms,
                      finish_ms, outcome, throttled)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
                 ON CONFLICT (id) DO UPDATE
                 SET (start_ms, finish_ms, outcome, throttled) = (?9, ?10, ?11, ?12)",
                params![
                    app.id.0, app.name, app.queue, app.user, app.pipeline,
                    app.reservation.map(|id| id.0), app.priority, app.submit_ms, app.start_ms,
                    app.finish.map(|(at, _)| at), app.finish.map(|(_, outcome)| Word(outcome)),
                    app.throttled,
                ],
            ),
            Event::Asked { application, index, ask } => self.execute(
                "INSERT INTO requests VALUES (?, ?, ?, ?)",
                params![application.0, *index as i64, ask.asked_ms, Json(&ask.request)],
            ),
            Event::Started(Container { id, application, ask, node, start_ms, .. }) => self.execute(
                "INSERT INTO containers (id, application_id, request, node, start_ms)
                 VALUES (?, ?, ?, ?, ?)",
                params![id.0, application.0, *ask as i64, node, start_ms],
            ),
            Event::Ended { container, at, exit } => self.execute(
                "UPDATE containers SET end_ms = max(?, start_ms), exit = ? WHERE id = ?",
                params![at, Word(exit), container.0],
            ),
        }
        .map(drop)
    }
}
