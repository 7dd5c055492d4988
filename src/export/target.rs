//! The list of targets. A new one is a file beside this, and a line here.

use std::fmt;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::exporter::{Circumstances, Exporter, Translation};
use super::subject::Subject;
use super::{mapreduce, nextflow, slurm, spark, yarn};
use crate::model::InvalidInput;
use crate::sizing::StepAdvice;

/// A system that can be exported to.
#[derive(Clone, Copy)]
pub(crate) struct Target(&'static Exporter);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Export {
    pub target: Target,
    #[serde(flatten)]
    pub translation: Translation,
    /// What the user should know about the pipeline's recent runs, such as that some were killed.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Target {
    pub const ALL: &[Self] = &[
        Self(&spark::EXPORTER),
        Self(&slurm::EXPORTER),
        Self(&yarn::EXPORTER),
        Self(&nextflow::EXPORTER),
        Self(&mapreduce::EXPORTER),
    ];

    pub fn title(self) -> &'static str {
        self.0.title
    }

    pub fn books_for_a_user(self) -> bool {
        self.0.books_for_a_user
    }

    pub fn export(
        self,
        subject: &Subject,
        circumstances: Circumstances,
    ) -> Result<Export, InvalidInput> {
        if subject.skyline.is_empty() {
            return Err("it holds nothing, so there is nothing to export".into());
        }
        let mut translation = (self.0.export)(subject, circumstances)?;
        let short = "the booking is undersized, so the run is likely to need more".to_owned();
        translation.losses.extend(subject.undersized.then_some(short));
        Ok(Export { target: self, translation, warnings: Vec::new() })
    }

    /// Only the settings of one step's jobs, which take no estimate to work out.
    pub(super) fn advise(
        self,
        step: StepAdvice,
        right_size: bool,
    ) -> Result<Translation, InvalidInput> {
        let subject = Subject { title: step.name.clone(), ..Subject::default() };
        let circumstances =
            Circumstances { steps: vec![step], right_size, ..Circumstances::default() };
        (self.0.export)(&subject, circumstances)
    }

    pub(super) fn is_slurm(self) -> bool {
        self.0.name == slurm::EXPORTER.name
    }

    fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().map(|target| target.0.name)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl ValueEnum for Target {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.0.name).help(self.0.about))
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.0.name)
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        Self::from_str(&name, false).map_err(|_| {
            let known = Self::names().collect::<Vec<_>>().join(", ");
            serde::de::Error::custom(format!("the target is {name:?}; expected one of {known}"))
        })
    }
}

impl PartialSchema for Target {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Self::names())).into()
    }
}

impl ToSchema for Target {}
