//! Containers, live and ended, and what their commands printed.

use rusqlite::{Params, params};

use super::records::WordColumn;
use super::{Result, Tx};
use crate::model::{ApplicationId, ContainerId, MeasuredUse, Millis, Span, Stream};
use crate::scheduler::{Application, Container, Ending, Exit};

pub(crate) struct ContainerRow {
    pub container: Container,
    pub end: Option<(Millis, Exit)>,
    pub exit_code: Option<i32>,
    pub peak_memory_mb: Option<u32>,
    pub cpu_ms: Option<u64>,
}

/// Some bytes of a container's output.
pub(crate) struct Chunk {
    pub container: ContainerId,
    pub stream: Stream,
    pub offset: u32,
    pub bytes: Vec<u8>,
}

impl Tx<'_> {
    /// In order of id, from the first that is `from` or later.
    pub fn containers(
        &self,
        application: &Application,
        from: ContainerId,
        limit: usize,
    ) -> Result<Vec<ContainerRow>> {
        let params = [application.id.0, from.0, limit as i64];
        self.containers_where(application, "id >= ? ORDER BY id LIMIT ?", params)
    }

    pub(super) fn live_containers(&self, application: &Application) -> Result<Vec<Container>> {
        let rows =
            self.containers_where(application, "exit IS NULL ORDER BY id", [application.id.0])?;
        Ok(rows.into_iter().map(|row| row.container).collect())
    }

    /// What an application's containers held, counting the live ones until `now`.
    pub fn spans_of(&self, application: &Application, now: Millis) -> Result<Vec<Span>> {
        self.all(
            "SELECT request, start_ms, coalesce(end_ms, max(?2, start_ms)), count(*) FROM containers
             WHERE application_id = ?1 GROUP BY 1, 2, 3",
            [application.id.0, now],
            |row| {
                let (ask, start, end, count): (u32, _, _, u32) = row.try_into()?;
                let size = application.asks[ask as usize].request.resources.clone();
                Ok(Span { when: start..end, size, count: count.into() })
            },
        )
    }

    /// For each of an application's asks, how long the containers that were not taken away ran.
    pub fn lengths_of(&self, application: &Application) -> Result<Vec<Vec<Millis>>> {
        let sql = "SELECT end_ms - start_ms FROM containers
                   WHERE application_id = ? AND request = ? AND exit NOT IN ('preempted', 'lost')
                   ORDER BY id";
        (0..application.asks.len() as i64)
            .map(|ask| self.all(sql, [application.id.0, ask], |row| row.get(0)))
            .collect()
    }

    /// What agents measured of an application's containers, for each of its requests that had any
    /// measured. Earlier versions stored a peak of 0 for a command that was never sampled.
    pub fn measured_use(&self, application: &Application) -> Result<Vec<MeasuredUse>> {
        self.all(
            "SELECT request, max(nullif(peak_memory_mb, 0)), total(cpu_ms),
                 sum(end_ms - start_ms) FILTER (WHERE cpu_ms IS NOT NULL),
                 max(exit IS 'out_of_memory')
             FROM containers WHERE application_id = ? AND (peak_memory_mb > 0 OR cpu_ms IS NOT NULL)
             GROUP BY request",
            [application.id.0],
            |row| {
                let (ask, peak, cpu_ms, held_ms, out_of_memory): (u32, Option<u32>, f64, _, _) =
                    row.try_into()?;
                Ok(MeasuredUse {
                    size: application.asks[ask as usize].request.resources.clone(),
                    peak_memory_mb: peak.map(u64::from),
                    cpu_ms: Option::map(held_ms, |_| cpu_ms as u64),
                    held_ms,
                    out_of_memory,
                    ..MeasuredUse::default()
                })
            },
        )
    }

    /// The application of a container, if that is the one that began on `node` at `start_ms`.
    pub fn owner(
        &self,
        id: ContainerId,
        node: &str,
        start_ms: Millis,
    ) -> Result<Option<ApplicationId>> {
        self.first(
            "SELECT application_id FROM containers WHERE (id, node, start_ms) = (?, ?, ?)",
            params![id.0, node, start_ms],
            |row| row.get(0).map(ApplicationId),
        )
    }

    pub fn save_ending(&self, id: ContainerId, ending: &Ending) -> Result<()> {
        let peak_memory_mb = Some(ending.peak_memory_mb).filter(|mb| *mb > 0);
        let cpu_ms = ending.cpu_ms.and_then(|cpu_ms| i64::try_from(cpu_ms).ok());
        self.execute(
            "UPDATE containers SET exit_code = ?, peak_memory_mb = ?, cpu_ms = ? WHERE id = ?",
            params![ending.exit_code, peak_memory_mb, cpu_ms, id.0],
        )
        .map(drop)
    }

    /// Adds what is new in a chunk, so that one may be sent twice.
    pub fn append_output(&self, application: ApplicationId, chunk: &Chunk) -> Result<()> {
        let Chunk { container, stream, offset, bytes } = chunk;
        let stored: u32 = self.value(
            "SELECT coalesce(max(length), 0) FROM output WHERE (container_id, stream) = (?, ?)",
            params![container.0, WordColumn(*stream)],
        )?;
        let new = bytes.get(stored.saturating_sub(*offset) as usize..).unwrap_or_default();
        if !new.is_empty() {
            self.execute(
                "INSERT INTO output (application_id, container_id, stream, length, bytes)
                 VALUES (?, ?, ?, ?, ?)",
                params![
                    application.0,
                    container.0,
                    WordColumn(*stream),
                    offset + bytes.len() as u32,
                    new
                ],
            )?;
        }
        Ok(())
    }

    /// In order of arrival, each with its number in that order, from the first that is `from`.
    pub fn output(&self, id: ApplicationId, from: i64, limit: usize) -> Result<Vec<(i64, Chunk)>> {
        self.all(
            "SELECT id, container_id, stream, length - length(bytes), bytes FROM output
             WHERE application_id = ? AND id >= ? ORDER BY id LIMIT ?",
            [id.0, from, limit as i64],
            |row| {
                let (id, container, WordColumn(stream), offset, bytes) = row.try_into()?;
                Ok((id, Chunk { container: ContainerId(container), stream, offset, bytes }))
            },
        )
    }

    fn containers_where(
        &self,
        application: &Application,
        clause: &str,
        params: impl Params,
    ) -> Result<Vec<ContainerRow>> {
        let sql = format!(
            "SELECT id, request, number, node, start_ms, preempt_ms, end_ms, exit, exit_code,
                 peak_memory_mb, cpu_ms
             FROM containers WHERE application_id = ? AND {clause}"
        );
        self.all(&sql, params, |row| {
            let ask = row.get::<_, u32>("request")? as usize;
            let exit = row.get::<_, Option<WordColumn<_>>>("exit")?.map(|word| word.0);
            Ok(ContainerRow {
                container: Container {
                    id: ContainerId(row.get("id")?),
                    application: application.id,
                    ask,
                    index: row.get::<_, u32>("number")?.into(),
                    node: row.get("node")?,
                    resources: application.asks[ask].request.resources.clone(),
                    start_ms: row.get("start_ms")?,
                    preempt_ms: row.get::<_, Option<_>>("preempt_ms")?.filter(|_| exit.is_none()),
                },
                end: row.get::<_, Option<_>>("end_ms")?.zip(exit),
                exit_code: row.get("exit_code")?,
                peak_memory_mb: row.get("peak_memory_mb")?,
                cpu_ms: row.get::<_, Option<i64>>("cpu_ms")?.map(i64::unsigned_abs),
            })
        })
    }
}
