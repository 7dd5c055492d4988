//! YARN, through the ResourceManager's REST API with Hadoop's simple authentication.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource_manager::ResourceManagers;
use super::{Admission, ExternalCluster, ExternalReservation};
use crate::export::yarn::{Body, Capability, Number, YarnDefinition, one_or_many};
use crate::export::{Slot, Subject};
use crate::model::InvalidInput;
use crate::model::time::Timestamp;

/// Hadoop 3's CapacityScheduler gives a reservation's queue its share at once, but turns shares into
/// memory and vcores only when the cluster's size is set. Refreshing the queues does that too, but
/// in 3.4.1 it also drops the reservations' queues from the scheduler's index until a restart.
const STALE_CAPACITIES: &str = "this Hadoop leaves a job that names a reservation waiting until a \
    node is next updated. Have an administrator run `yarn rmadmin -updateNodeResource NODE MB \
    VCORES` every few seconds, with one node's present size, and then give `skyline apply yarn` \
    --nodes-are-updated. Do not use -refreshQueues, after which reservations take no more jobs";

#[derive(clap::Args)]
pub(crate) struct Yarn {
    #[command(flatten)]
    managers: ResourceManagers,
    /// YARN's reservable queue
    #[arg(long, value_name = "QUEUE", default_value = "default")]
    into: String,
    /// Something runs `yarn rmadmin -updateNodeResource` often. Without that, Hadoop 3 leaves a job
    /// that names a reservation waiting, so exports do not name it
    #[arg(long)]
    nodes_are_updated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    #[serde(deserialize_with = "one_or_many")]
    reservations: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    reservation_id: String,
    reservation_definition: YarnDefinition,
    #[serde(default, deserialize_with = "one_or_many")]
    resource_allocations: Vec<Allocation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    resource: Capability,
    start_time: Number,
    end_time: Number,
}

impl ExternalCluster for Yarn {
    type Spec = YarnDefinition;

    fn key(&self) -> Result<String> {
        Ok(format!("yarn {} {}", self.managers.name(), self.into))
    }

    fn spec(&self, subject: &Subject, slot: &Slot) -> Result<YarnDefinition, InvalidInput> {
        Ok(YarnDefinition::new(subject, slot))
    }

    /// One that was sent after its arrival has a later one.
    fn satisfies(&self, found: &YarnDefinition, wanted: &YarnDefinition, now: Timestamp) -> bool {
        found.not_before(now) == wanted.not_before(now)
    }

    fn admission(&self) -> Admission {
        let mut admission = match self.managers.get::<Value>("scheduler", &[]) {
            Ok(reply) => self.admission_by(&reply["scheduler"]["schedulerInfo"]),
            Err(error) => Admission {
                obstacle: Some(format!("the scheduler's queues could not be read: {error:#}")),
                ..Admission::default()
            },
        };
        let withheld = |why| format!("exports will not put jobs into these reservations: {why}");
        admission.warnings.extend(admission.obstacle.as_ref().map(withheld));
        admission
    }

    fn list(&self, now: Timestamp) -> Result<Vec<ExternalReservation<YarnDefinition>>> {
        let query = [
            ("queue", self.into.as_str()),
            ("start-time", &now.0.to_string()),
            ("include-resource-allocations", "true"),
        ];
        let listing: Option<Listing> = self.managers.get("reservation/list", &query)?;
        Ok(listing
            .unwrap_or_default()
            .reservations
            .into_iter()
            .map(ExternalReservation::from)
            .collect())
    }

    fn create(&self, _: &str, spec: &YarnDefinition, now: Timestamp) -> Result<()> {
        let issued = self.managers.post("reservation/new-reservation", None)?;
        let Body { reservation_id, .. } = self.managers.read(issued)?;
        let queue = Some(self.into.clone());
        let body = Body { queue, reservation_id, reservation_definition: spec.not_before(now) };
        self.managers.post("reservation/submit", Some(&json!(body))).map(drop)
    }

    fn update(
        &self,
        old: &ExternalReservation<YarnDefinition>,
        spec: &YarnDefinition,
        now: Timestamp,
    ) -> Result<()> {
        let reservation_id = old.id.clone().unwrap_or_default();
        let body =
            Body { queue: None, reservation_id, reservation_definition: spec.not_before(now) };
        self.managers.post("reservation/update", Some(&json!(body))).map(drop)
    }

    fn delete(&self, old: &ExternalReservation<YarnDefinition>) -> Result<()> {
        self.managers.post("reservation/delete", Some(&json!({"reservation-id": old.id}))).map(drop)
    }
}

impl Yarn {
    /// `root` is the top of the scheduler's tree of queues. It goes by what the tree shows, since a
    /// vendor's version number does not say which changes it has.
    fn admission_by(&self, root: &Value) -> Admission {
        let queue = find_queue(root, &self.into).unwrap_or(&Value::Null);
        let partition = &queue["capacities"]["queueCapacitiesByPartition"][0];
        let is_stale = partition["effectiveMinResource"].is_object() && !self.nodes_are_updated;
        let is_capped = children(queue).any(|child| {
            child["userLimitFactor"].as_f64().is_some_and(|factor| (0.0..=1.0).contains(&factor))
        });
        let capped = format!(
            "a job that runs late or large waits for more than its reservation has at that moment, \
             at worst until the deadline; raise the user-limit-factor of {:?}",
            self.into
        );
        Admission {
            // Where queues have paths, a job that gives only the last part is refused.
            queue: Some(queue["queuePath"].as_str().unwrap_or(&self.into).into()),
            obstacle: is_stale.then(|| STALE_CAPACITIES.into()),
            warnings: is_capped.then_some(capped).into_iter().collect(),
        }
    }
}

fn children(queue: &Value) -> impl Iterator<Item = &Value> {
    queue["queues"]["queue"].as_array().into_iter().flatten()
}

fn find_queue<'a>(queue: &'a Value, name_or_path: &str) -> Option<&'a Value> {
    match queue["queueName"] == name_or_path || queue["queuePath"] == name_or_path {
        true => Some(queue),
        false => children(queue).find_map(|child| find_queue(child, name_or_path)),
    }
}

impl From<Entry> for ExternalReservation<YarnDefinition> {
    fn from(
        Entry { reservation_id, reservation_definition: spec, resource_allocations }: Entry,
    ) -> Self {
        let held =
            || resource_allocations.iter().filter(|step| step.resource != Capability::default());
        let name = spec.reservation_name.as_deref().unwrap_or_default();
        Self {
            name: name.split(' ').next().unwrap_or_default().into(),
            id: Some(reservation_id),
            start: Timestamp(held().map(|step| step.start_time.0).min().unwrap_or(spec.arrival.0)),
            end: Timestamp(held().map(|step| step.end_time.0).max().unwrap_or(spec.deadline.0)),
            spec,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn admission(flags: &[&str], queue: Value) -> Admission {
        let words = [&["yarn", "localhost", "--into", "batch"], flags].concat();
        let matches = Yarn::augment_args(Command::new("yarn")).get_matches_from(words);
        let root =
            json!({"queues": {"queue": [{"queueName": "prod", "queues": {"queue": [queue]}}]}});
        Yarn::from_arg_matches(&matches).unwrap().admission_by(&root)
    }

    #[test]
    fn a_job_names_its_queue_as_the_scheduler_does_and_is_kept_from_stale_capacities() {
        let plain = admission(&[], json!({"queueName": "batch"}));
        assert_eq!((plain.queue.as_deref(), plain.obstacle), (Some("batch"), None));

        let of_hadoop_3 = json!({"queueName": "batch", "queuePath": "root.prod.batch", "capacities":
            {"queueCapacitiesByPartition": [{"effectiveMinResource": {"memory": 16384}}]}});
        assert!(admission(&[], of_hadoop_3.clone()).obstacle.is_some());
        let updated = admission(&["--nodes-are-updated"], of_hadoop_3);
        assert_eq!((updated.queue.as_deref(), updated.obstacle), (Some("root.prod.batch"), None));
    }

    #[test]
    fn a_queue_that_holds_jobs_to_their_reservation_is_warned_of() {
        let warnings = [1.0, 100.0, -1.0].map(|factor| {
            let queue =
                json!({"queueName": "batch", "queues": {"queue": [{"userLimitFactor": factor}]}});
            admission(&[], queue).warnings.len()
        });
        assert_eq!(warnings, [1, 0, 0]);
    }
}
