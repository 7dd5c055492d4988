//! Finds the columns of a row that has more delimiters than its header.
//!
//! sacct escapes nothing, so a name or comment may hold the delimiter. Each column takes one or
//! more neighbouring pieces of the row, and each such choice has a cost: high if the value is not
//! of the column's kind, and low if free text takes several pieces. Dynamic programming finds
//! the cheapest reading of the whole row.

use std::collections::HashSet;

use super::columns::{CellKind, SacctColumns};

/// The cost of a value that is not of its column's kind. All other costs of a row sum to less.
pub(super) const MISFIT: u32 = 100_000;
/// The cost of a user or partition that no unambiguous row has shown. It outweighs any joining.
const UNSEEN: u32 = 10;
/// The time taken grows with the square of this.
const MAX_EXTRA_PIECES: usize = 256;

pub(super) struct Aligner<'a> {
    pub columns: &'a SacctColumns,
    pub delimiter: &'a str,
    /// The labels in rows that had no extra delimiter, with their columns.
    pub seen: &'a HashSet<(usize, String)>,
}

impl Aligner<'_> {
    /// The cost of the cheapest reading, and its cells.
    pub fn align(&self, pieces: &[String]) -> Option<(u32, Vec<String>)> {
        let width = self.columns.all.len();
        let extras =
            pieces.len().checked_sub(width).filter(|extras| *extras <= MAX_EXTRA_PIECES)?;
        // best[c][e] is the least cost at which the first c columns take e extra pieces, and how
        // many of those the last of them takes.
        let mut best = vec![vec![None::<(u32, usize)>; extras + 1]; width + 1];
        best[0][0] = Some((0, 0));
        for column in 0..width {
            for used in 0..=extras {
                let Some((so_far, _)) = best[column][used] else { continue };
                for more in 0..=extras - used {
                    let Some(cost) = self.cost(column, &pieces[column + used..][..=more]) else {
                        break;
                    };
                    let next = &mut best[column + 1][used + more];
                    if next.is_none_or(|(known, _)| so_far + cost < known) {
                        *next = Some((so_far + cost, more));
                    }
                }
            }
        }
        let (mut cells, mut used) = (vec![String::new(); width], extras);
        for column in (0..width).rev() {
            let (_, more) = best[column + 1][used]?;
            used -= more;
            cells[column] = pieces[column + used..][..=more].join(self.delimiter);
        }
        Some((best[width][extras]?.0, cells))
    }

    /// `None` if the column cannot take these pieces, nor any more.
    fn cost(&self, column: usize, pieces: &[String]) -> Option<u32> {
        let (name, kind) = self.columns.all[column];
        let (first, last) = (pieces[0].trim(), pieces[pieces.len() - 1].trim());
        if pieces.len() == 1 {
            let unseen = kind == CellKind::Label && !self.seen.contains(&(column, first.into()));
            return Some(if kind.admits(first) { UNSEEN * u32::from(unseen) } else { MISFIT });
        }
        // The likelier a column is to hold the delimiter, the less it costs.
        let is_list = self.delimiter == ",";
        match kind {
            CellKind::Tres if is_list && first.contains('=') && last.contains('=') => Some(0),
            CellKind::Features if !first.is_empty() && !last.is_empty() => Some(1),
            CellKind::Text if name == "SubmitLine" => Some(2),
            CellKind::Text if name == "WorkDir" => Some(5),
            CellKind::Text => Some(3),
            CellKind::Unknown => Some(6),
            CellKind::Label if is_list => Some(2 * UNSEEN),
            _ => None,
        }
    }
}
