//! The shapes of bookings. A small one is in its booking's row, and a large one is kept once.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::records::JsonColumn;
use super::{Result, StoreError, Tx};
use crate::plan::Shape;

/// Up to this many bytes of JSON cost less in a row than in a table of their own.
const SMALL_BYTES: usize = 400;

/// The columns `shape` and `shape_id` of a booking.
type Columns = (String, Option<i64>);

/// For the bookings of one commit, most of which share their shape with others.
#[derive(Default)]
pub(super) struct ShapeWriter(HashMap<*const Shape, Columns>);

impl ShapeWriter {
    pub fn columns(&mut self, tx: &Tx, shape: &Arc<Shape>) -> Result<Columns> {
        if let Some(known) = self.0.get(&Arc::as_ptr(shape)) {
            return Ok(known.clone());
        }
        let json = serde_json::to_string(&JsonColumn(shape))
            .map_err(|error| StoreError::Other(error.to_string()))?;
        let columns = if json.len() <= SMALL_BYTES {
            (json, None)
        } else {
            let digest = &Sha256::digest(&json)[..];
            let insert = "INSERT INTO shapes (digest, body) VALUES (?, ?) ON CONFLICT DO NOTHING";
            tx.execute(insert, params![digest, json])?;
            (String::new(), tx.value("SELECT id FROM shapes WHERE digest = ?", [digest])?)
        };
        self.0.insert(Arc::as_ptr(shape), columns.clone());
        Ok(columns)
    }
}

/// For the bookings of one query, so that a shape is parsed, and kept in memory, once.
#[derive(Default)]
pub(super) struct ShapeReader {
    large: HashMap<i64, Arc<Shape>>,
    last_small: (String, Arc<Shape>),
}

impl ShapeReader {
    /// The row has the columns `shape` and `shape_id` at these places.
    pub fn shape(
        &mut self,
        tx: &Tx,
        row: &rusqlite::Row,
        [text, id]: [usize; 2],
    ) -> rusqlite::Result<Arc<Shape>> {
        let Some(id) = row.get(id)? else {
            if row.get_ref(text)?.as_str()? != self.last_small.0 {
                self.last_small = (row.get(text)?, row.get::<_, JsonColumn<_>>(text)?.0);
            }
            return Ok(self.last_small.1.clone());
        };
        if let Some(known) = self.large.get(&id) {
            return Ok(known.clone());
        }
        let mut query = tx.0.prepare_cached("SELECT body FROM shapes WHERE id = ?")?;
        let JsonColumn(shape) = query.query_row([id], |row| row.get(0))?;
        Ok(self.large.entry(id).or_insert(shape).clone())
    }
}
