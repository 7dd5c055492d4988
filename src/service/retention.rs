//! Prunes what has grown old.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Caller, Error, Result, Role, Service, now};
use crate::estimate::Options;
use crate::model::time::Duration;
use crate::model::{BookingLimits, Millis};
use crate::store::Aged;

/// How long things are kept. What has no age here is kept for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    /// Runs that were submitted this long ago, like 400d, unless estimates still use them
    #[arg(long, value_name = "AGE")]
    pub runs: Option<Duration>,
    /// Applications that ended this long ago, with their containers and output
    #[arg(long, value_name = "AGE")]
    pub applications: Option<Duration>,
    /// Reservations that have been over this long, and events; 35d at least
    #[arg(long, value_name = "AGE")]
    pub reservations: Option<Duration>,
    /// Entries of the audit log
    #[arg(long, value_name = "AGE")]
    pub audit: Option<Duration>,
}

/// How many of each were deleted, or in a dry run would be.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Pruned {
    pub dry_run: bool,
    pub runs: usize,
    pub applications: usize,
    pub reservations: usize,
    pub events: usize,
    pub audit: usize,
}

impl Retention {
    /// Its own ages, or if it has none the other's.
    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::default() { other } else { self }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.reservations {
            Some(age) if age.0 < BookingLimits::MAX_WINDOW => Err(format!(
                "reservations are kept for {} at least, since users' booking limits count them",
                Duration(BookingLimits::MAX_WINDOW)
            )),
            _ => Ok(()),
        }
    }
}

impl Service {
    /// With no ages, it goes by those in the config.
    pub fn prune(&self, by: &Caller, ages: Retention, dry_run: bool) -> Result<Pruned> {
        by.require(Role::Admin)?;
        let ages = ages.or(self.config.retention);
        if ages == Retention::default() {
            return Err(Error::Invalid(
                "give an age to prune at, or [retention] in the config".into(),
            ));
        }
        self.prune_by(by, ages, dry_run)
    }

    pub(super) fn prune_by(&self, by: &Caller, ages: Retention, dry_run: bool) -> Result<Pruned> {
        ages.check().map_err(Error::Invalid)?;
        let followed = self.store.read(|tx| tx.longest_history_followed())?;
        let (kept, now) = (self.settings(&Options::default())?.last.max(followed), now());
        let applications_before = ages.applications.map_or(0, |age| now - age.0);
        let prune = |kind, age: Option<Duration>| {
            age.map_or(Ok(0), |age| self.prune_kind(by, kind, now - age.0, dry_run))
        };
        Ok(Pruned {
            dry_run,
            runs: prune(Aged::Runs { kept }, ages.runs)?,
            applications: prune(Aged::Applications, ages.applications)?,
            reservations: prune(Aged::Reservations { applications_before }, ages.reservations)?,
            events: prune(Aged::Events, ages.reservations)?,
            audit: prune(Aged::Audit, ages.audit)?,
        })
    }

    /// A reader does the searching, and each batch is a short transaction of its own.
    fn prune_kind(&self, by: &Caller, kind: Aged, before: Millis, dry_run: bool) -> Result<usize> {
        let (mut after, mut total) = (0, 0);
        loop {
            let ids = self.store.read(|tx| tx.aged(kind, before, after))?;
            let Some(last) = ids.last() else { return Ok(total) };
            after = *last;
            total += match dry_run {
                true => ids.len(),
                false => self.store.write(|tx| {
                    let deleted = tx.delete_aged(kind, before, &ids)?;
                    tx.audit(&by.did("prune", format!("{deleted} of the {}", kind.table())))?;
                    Ok::<_, Error>(deleted)
                })?,
            };
        }
    }
}
