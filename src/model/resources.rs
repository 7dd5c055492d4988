//! Amounts of memory, vcores and any named resource.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::sync::Arc;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use super::{Amount, InvalidInput, invalid};

/// A kind of resource, which also fixes the unit of its amounts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Resource {
    /// In MB of 2^20 bytes.
    Memory,
    /// In thousandths of a vcore.
    Vcores,
    /// A count of anything else, such as `gpu`.
    Named(Arc<str>),
}

impl Resource {
    /// The resource that has this key in JSON and in config files.
    pub fn from_key(key: &str) -> Self {
        match key {
            "memory_mb" => Self::Memory,
            "vcores" => Self::Vcores,
            name => Self::Named(name.into()),
        }
    }

    /// Its key in JSON and in config files.
    pub fn key(&self) -> &str {
        match self {
            Self::Memory => "memory_mb",
            Self::Vcores => "vcores",
            Self::Named(name) => name,
        }
    }

    /// An amount as users write it, where vcores may be fractional.
    pub fn to_number(&self, amount: u64) -> serde_json::Number {
        match self {
            Self::Vcores if amount.is_multiple_of(1000) => (amount / 1000).into(),
            Self::Vcores => {
                serde_json::Number::from_f64(amount as f64 / 1000.0).unwrap_or_else(|| 0.into())
            }
            _ => amount.into(),
        }
    }

    /// The same, for arithmetic.
    pub fn to_float(&self, amount: u64) -> f64 {
        amount as f64 / if *self == Self::Vcores { 1000.0 } else { 1.0 }
    }

    /// The inverse of [`Self::to_number`]. Memory and vcores round up to their unit.
    pub fn amount_of(&self, number: f64) -> Result<u64, InvalidInput> {
        let units = if *self == Self::Vcores { number * 1000.0 } else { number };
        if !(0.0..=Resources::MAX as f64).contains(&units) {
            let most = self.to_number(Resources::MAX);
            return Err(invalid!("{} is {number}; expected 0 to {most}", self.key()));
        }
        if matches!(self, Self::Named(_)) && units.fract() != 0.0 {
            return Err(invalid!("{} is {number}; expected a whole number", self.key()));
        }
        // 0.007 * 1000 lands just above 7, which must not round up to 8.
        Ok((units * (1.0 - 1e-14)).ceil() as u64)
    }

    /// An amount in words, such as `1.5 GiB` or `2 gpu`.
    pub fn describe(&self, amount: u64) -> String {
        let scaled = |unit: u64| (amount as f64 / unit as f64 * 10.0).round() / 10.0;
        match self {
            Self::Memory if amount >= 1 << 20 => format!("{} TiB", scaled(1 << 20)),
            Self::Memory if amount >= 1 << 10 => format!("{} GiB", scaled(1 << 10)),
            Self::Memory => format!("{amount} MiB"),
            Self::Vcores if amount == 1000 => "1 vcore".into(),
            _ => format!("{} {}", self.to_number(amount), self.key()),
        }
    }
}

type Named = (Arc<str>, u64);

/// An amount of each resource. Those not mentioned are zero.
///
/// The order is only for sorting; [`Resources::fits_in`] compares sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resources {
    memory_mb: u64,
    millicores: u64,
    /// Sorted by name, without zeros. Usually there are none, and then a value is as good as three
    /// plain words: plans hold millions, and every placement does sums with them.
    named: Option<Arc<Vec<Named>>>,
}

impl<R: Borrow<Self>> Sum<R> for Resources {
    fn sum<I: Iterator<Item = R>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| sum.plus(one.borrow()))
    }
}

impl Resources {
    /// The most of any one resource. Amounts up to this survive a trip through JSON, and the
    /// solver can add them up without overflow.
    pub const MAX: u64 = 10_000_000_000_000;

    /// The most resources that one JSON or config value may name.
    pub const MAX_KINDS: usize = 64;

    /// Memory in MB, and thousandths of a vcore.
    pub const fn new(memory_mb: u64, millicores: u64) -> Self {
        Self { memory_mb, millicores, named: None }
    }

    /// The amount of one resource.
    pub fn get(&self, resource: &Resource) -> u64 {
        match resource {
            Resource::Memory => self.memory_mb,
            Resource::Vcores => self.millicores,
            Resource::Named(name) => self.named(name),
        }
    }

    /// The same, with one resource's amount replaced.
    #[must_use]
    pub fn with(mut self, resource: &Resource, amount: u64) -> Self {
        match resource {
            Resource::Memory => self.memory_mb = amount,
            Resource::Vcores => self.millicores = amount,
            Resource::Named(name) => {
                let others = self.all_named().iter().filter(|(other, _)| other != name).cloned();
                self.named = tidy(others.chain([(name.clone(), amount)]));
            }
        }
        self
    }

    /// Each resource whose amount is above zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, u64)> {
        let named = self.all_named().iter().map(|(name, n)| (Resource::Named(name.clone()), *n));
        [(Resource::Memory, self.memory_mb), (Resource::Vcores, self.millicores)]
            .into_iter()
            .filter(|(_, amount)| *amount > 0)
            .chain(named)
    }

    /// Whether `room` has at least this much of every resource.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.memory_mb <= room.memory_mb
            && self.millicores <= room.millicores
            && (self.named.is_none() || self.named_fit_in(room))
    }

    /// How many containers of this size fit in `room`.
    pub fn count_in(&self, room: &Self) -> u64 {
        self.against(room).map(|(each, room)| room / each).min().unwrap_or(u64::MAX)
    }

    /// The largest part that it is of any resource in `whole`.
    pub fn dominant_share(&self, whole: &Self) -> f64 {
        let shares = self.against(whole).filter(|(_, whole)| *whole > 0);
        shares.map(|(part, whole)| part as f64 / whole as f64).fold(0.0, f64::max)
    }

    /// Each amount times `factor`, rounded down. A product that is whole in decimals stays whole.
    pub fn scaled(&self, factor: f64) -> Self {
        self.map(|amount| ((amount as f64 * factor * (1.0 + 1e-14)) as u64).min(Self::MAX))
    }

    /// `count` times as much, or `None` past [`Self::MAX`].
    pub fn times(&self, count: u64) -> Option<Self> {
        self.map(|amount| amount.saturating_mul(count)).bounded()
    }

    /// The sum of amounts that are known to be parts of one whole, such as a node's containers.
    #[inline]
    pub fn plus(&self, other: &Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    /// What is left after taking `other`, stopping at zero.
    #[inline]
    pub fn minus(&self, other: &Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    /// Applies `change` to each amount. It must leave zero as zero.
    #[inline]
    pub fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        self.zip(&Self::default(), |amount, _| change(amount))
    }

    fn from_numbers(numbers: &BTreeMap<String, f64>) -> Result<Self, InvalidInput> {
        if numbers.len() > Self::MAX_KINDS {
            return Err(invalid!("more than {} resources", Self::MAX_KINDS));
        }
        let amounts = numbers.iter().map(|(key, number)| {
            super::check_name("a resource's name", key)?;
            let resource = Resource::from_key(key);
            resource.amount_of(*number).map(|amount| (resource, amount))
        });
        amounts.collect()
    }

    /// Each amount that is above zero, with that of the same resource in `other`.
    fn against(&self, other: &Self) -> impl Iterator<Item = (u64, u64)> {
        [(self.memory_mb, other.memory_mb), (self.millicores, other.millicores)]
            .into_iter()
            .filter(|(amount, _)| *amount > 0)
            .chain(self.all_named().iter().map(|(name, amount)| (*amount, other.named(name))))
    }

    fn all_named(&self) -> &[Named] {
        self.named.as_deref().map_or(&[], Vec::as_slice)
    }

    fn named(&self, name: &str) -> u64 {
        self.all_named().iter().find(|(other, _)| **other == *name).map_or(0, |(_, amount)| *amount)
    }

    #[inline]
    fn bounded(self) -> Option<Self> {
        let named = self.all_named().iter().fold(0, |most, (_, amount)| most.max(*amount));
        (named.max(self.memory_mb).max(self.millicores) <= Self::MAX).then_some(self)
    }

    #[inline]
    fn zip(&self, other: &Self, join: impl Fn(u64, u64) -> u64) -> Self {
        let plain = self.named.is_none() && other.named.is_none();
        Self {
            memory_mb: join(self.memory_mb, other.memory_mb),
            millicores: join(self.millicores, other.millicores),
            named: if plain { None } else { self.zip_named(other, &join) },
        }
    }

    #[cold]
    fn zip_named(&self, other: &Self, join: &dyn Fn(u64, u64) -> u64) -> Option<Arc<Vec<Named>>> {
        let names = self.all_named().iter().chain(other.all_named());
        tidy(names.map(|(name, _)| (name.clone(), join(self.named(name), other.named(name)))))
    }

    #[cold]
    fn named_fit_in(&self, room: &Self) -> bool {
        self.all_named().iter().all(|(name, amount)| *amount <= room.named(name))
    }
}

fn tidy(amounts: impl Iterator<Item = Named>) -> Option<Arc<Vec<Named>>> {
    let mut named: Vec<_> = amounts.filter(|(_, amount)| *amount > 0).collect();
    named.sort();
    named.dedup();
    (!named.is_empty()).then(|| named.into())
}

impl Amount for Resources {
    #[inline]
    fn checked_add(&self, other: &Self) -> Option<Self> {
        self.plus(other).bounded()
    }

    #[inline]
    fn checked_sub(&self, other: &Self) -> Option<Self> {
        other.fits_in(self).then(|| self.minus(other))
    }

    #[inline]
    fn upper(&self, other: &Self) -> Self {
        self.zip(other, u64::max)
    }

    #[inline]
    fn lower(&self, other: &Self) -> Self {
        self.zip(other, u64::min)
    }
}

impl FromIterator<(Resource, u64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Resource, u64)>>(amounts: I) -> Self {
        amounts.into_iter().fold(Self::default(), |all, (resource, n)| all.with(&resource, n))
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.iter().map(|(resource, n)| resource.describe(n)).collect();
        f.write_str(&if parts.is_empty() { "nothing".into() } else { parts.join(", ") })
    }
}

/// Reads pairs like `memory_mb=2048,vcores=0.5,gpu=1`.
impl std::str::FromStr for Resources {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let pair = |pair: &str| {
            let (key, number) = pair.split_once('=')?;
            Some((key.trim().into(), number.trim().parse().ok()?))
        };
        let numbers = text.split(',').map(pair).collect::<Option<_>>();
        Self::from_numbers(&numbers.ok_or("expected pairs like memory_mb=2048,vcores=1")?)
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2 + self.all_named().len()))?;
        map.serialize_entry("memory_mb", &self.memory_mb)?;
        map.serialize_entry("vcores", &Resource::Vcores.to_number(self.millicores))?;
        for (name, amount) in self.all_named() {
            map.serialize_entry(name, amount)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_numbers(&BTreeMap::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl utoipa::PartialSchema for Resources {
    fn schema() -> RefOr<Schema> {
        let amount = |kind| ObjectBuilder::new().schema_type(kind).minimum(Some(0));
        ObjectBuilder::new()
            .description(Some("Memory, vcores, and whole counts of named resources such as `gpu`."))
            .property("memory_mb", amount(Type::Integer))
            .property("vcores", amount(Type::Number))
            .additional_properties(Some(amount(Type::Integer)))
            .examples([serde_json::json!({"memory_mb": 2048, "vcores": 1})])
            .into()
    }
}

impl utoipa::ToSchema for Resources {}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn every_thousandth_of_a_vcore_survives_json() {
        for millicores in (0..5000).chain([Resources::MAX - 1, Resources::MAX]) {
            let resources = Resources::new(1, millicores).with(&Resource::from_key("gpu"), 2);
            assert_eq!(from_value::<Resources>(to_value(&resources).unwrap()).unwrap(), resources);
        }
    }

    #[test]
    fn impossible_amounts_are_refused_by_name() {
        let error = |value| from_value::<Resources>(value).unwrap_err().to_string();
        assert!(error(json!({"memory_mb": -1})).starts_with("memory_mb is -1"));
        assert!(error(json!({"vcores": 1e30})).starts_with("vcores is"));
        assert_eq!(error(json!({"gpu": 0.5})), "gpu is 0.5; expected a whole number");
    }

    #[test]
    fn a_missing_named_resource_leaves_no_room() {
        let size = Resources::new(1024, 500).with(&Resource::from_key("gpu"), 1);
        let room = Resources::new(8192, 2000);
        assert_eq!(size.count_in(&room), 0);
        assert_eq!(size.count_in(&room.with(&Resource::from_key("gpu"), 8)), 4);
    }
}
