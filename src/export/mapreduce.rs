//! The `-D` options of a MapReduce job: the sizes of its containers, and the reservation to run in.
//!
//! An option replaces the job's own value whole. So a heap is changed only where the job's other
//! Java options are known and can be given again, and a container is lowered only with its heap.

use super::exporter::{Booked, Circumstances, Exporter, Setting, Translation};
use super::subject::{Subject, quoted};
use crate::model::mapreduce::{MAXIMUM_ALLOCATION, MapReduceRole, ROLES, may_lower_heap};
use crate::model::time::Timestamp;
use crate::model::{InvalidInput, Job};
use crate::sizing::{ContainerAdvice, StepAdvice};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "mapreduce",
    title: "MapReduce",
    about: "Options for a job that ToolRunner starts",
    books_for_a_user: false,
    export,
};

/// What to add to the commands that submit a pipeline's jobs.
#[derive(Default)]
pub(super) struct JobOptions {
    /// One for each step that is a MapReduce job, with its name if there are several.
    lines: Vec<(Option<String>, Vec<String>)>,
    /// They put a job into its reservation.
    joining: Vec<String>,
    /// When a job that names the reservation is taken.
    taken: Option<(Timestamp, Timestamp)>,
    pub settings: Vec<Setting>,
    pub losses: Vec<String>,
}

fn export(subject: &Subject, circumstances: Circumstances) -> Result<Translation, InvalidInput> {
    let options = JobOptions::new(subject, &circumstances);
    if options.lines.is_empty() && circumstances.booked_as.is_none() {
        let why = "it has no recent run from a MapReduce job history, and no reservation in YARN";
        return Err(why.into());
    }
    let line = |(step, own): &(Option<String>, Vec<String>)| {
        let step = step.as_ref().map(|name| format!("# {}\n", name.replace(char::is_control, " ")));
        step.unwrap_or_default() + &quoted(&[&own[..], &options.joining].concat())
    };
    Ok(Translation {
        text: match options.lines.len() {
            0 => quoted(&options.joining),
            _ => options.lines.iter().map(line).collect::<Vec<_>>().join("\n"),
        },
        arguments: options.arguments(),
        enforced: options.taken.is_some(),
        enforcement: format!(
            "{} Add these options before the job's own arguments. A value that its code sets wins \
             over them, and it keeps every other setting.",
            options.admission().as_deref().unwrap_or("Nothing is booked for it.")
        ),
        losses: options.losses,
        settings: options.settings,
    })
}

impl JobOptions {
    pub fn new(subject: &Subject, circumstances: &Circumstances) -> Self {
        let mut options = Self::default();
        for step in &circumstances.steps {
            let name = (circumstances.steps.len() > 1).then(|| step.name.clone());
            options.size_step(step, name, circumstances.right_size);
        }
        if options.lines.iter().any(|(step, _)| step.is_some()) {
            let loss = "each step has its own options; --step gives one step's as the arguments";
            options.losses.push(loss.into());
        }
        if let Some((booked, slot)) = circumstances.booked_as.as_ref().zip(subject.slot.as_ref()) {
            let newest = circumstances.steps.first().and_then(|step| step.runs.first()?.first());
            options.join(booked, slot.arrival, circumstances.now, newest);
        }
        options
    }

    pub fn arguments(&self) -> Vec<String> {
        match &self.lines[..] {
            [(None, own)] => [&own[..], &self.joining].concat(),
            _ => self.joining.clone(),
        }
    }

    /// What a job that is given the reservation must know.
    pub fn admission(&self) -> Option<String> {
        self.taken.map(|(start, end)| {
            format!(
                "Submit the job between {start} and {end}, while YARN has placed the reservation: \
                 at any other time YARN refuses it or leaves it waiting. The job gets more than is \
                 reserved only as far as the queue's user-limit-factor allows, and at the deadline \
                 it moves to the queue's default part."
            )
        })
    }

    /// Before the arrival, the options are for later. From then on they are for a job that is about
    /// to be submitted, which runs as usual if the reservation would not take it.
    fn join(&mut self, booked: &Booked, arrival: Timestamp, now: Timestamp, newest: Option<&Job>) {
        let Booked { id, queue, obstacle, start, end } = booked;
        let is_closed = arrival <= now && !(*start..*end).contains(&now);
        let closed =
            is_closed.then(|| format!("YARN takes jobs into it only from {start} to {end}"));
        if let Some(why) = obstacle.clone().or(closed) {
            return self.losses.push(format!("the job is not given {id}: {why}"));
        }
        self.taken = Some((*start, *end));
        self.joining.push(format!("-Dmapreduce.job.reservation.id={id}"));
        match queue {
            Some(queue) => self.joining.push(format!("-Dmapreduce.job.queuename={queue}")),
            None => self.losses.push(
                "the job must also name the reservation's queue, which `skyline apply` finds out"
                    .into(),
            ),
        }
        self.settings.push(Setting {
            step: None,
            name: "mapreduce.job.queuename".into(),
            present: newest.and_then(|job| job.queue.clone()),
            ours: queue.clone(),
            if_exceeded: "containers beyond the reservation may wait or be preempted".into(),
        });
    }

    fn size_step(&mut self, step: &StepAdvice, name: Option<String>, right_size: bool) {
        // A job whose master was killed leaves no history, and so no settings.
        let has_settings =
            |job: &Job| ROLES.iter().any(|role| job.launch.contains_key(role.vcores));
        let jobs = step.runs.iter().find(|jobs| jobs.iter().any(has_settings));
        let mut own = None::<Vec<String>>;
        for role in ROLES {
            let plays = |advice: &&ContainerAdvice| advice.role.as_deref() == Some(role.name);
            let Some(advice) = step.containers.iter().find(plays) else { continue };
            let present = Present { role, advice, jobs: jobs.map_or(&[], Vec::as_slice) };
            let (settings, losses) = present.resized(right_size);
            let changed = settings.iter().filter_map(|one| Some((&one.name, one.ours.as_ref()?)));
            own.get_or_insert_default()
                .extend(changed.map(|(key, ours)| format!("-D{key}={ours}")));
            self.settings.extend(settings.map(|one| Setting { step: name.clone(), ..one }));
            let whose = name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
            self.losses.extend(losses.into_iter().map(|loss| whose.clone() + &loss));
        }
        self.lines.extend(own.map(|own| (name, own)));
    }
}

/// One kind of container as a step's newest jobs had it, and the advice for it.
struct Present<'a> {
    role: &'a MapReduceRole,
    advice: &'a ContainerAdvice,
    jobs: &'a [Job],
}

impl Present<'_> {
    /// A launch setting on which all the jobs agree.
    fn setting(&self, name: &str) -> Option<&str> {
        let mut values = self.jobs.iter().map(|job| job.launch.get(name));
        let first = values.next()??;
        values.all(|other| other == Some(first)).then_some(first)
    }

    /// The settings of the container and of its JVM, and what could not be put into them.
    fn resized(&self, right_size: bool) -> ([Setting; 2], Vec<String>) {
        let ContainerAdvice { requested, evidence, .. } = self.advice;
        let MapReduceRole { name, memory, java_options, .. } = *self.role;
        let mut losses = Vec::new();
        let (memory_mb, heap_mb) = self.within_the_maximum(&mut losses);
        // A smaller heap in the same container saves nothing, and a slightly larger one is noise.
        let stays = evidence.memory_kills == 0
            && memory_mb == requested.memory_mb
            && heap_mb <= requested.heap_mb.map(|mb| mb + mb / 10);
        let heap_mb = if stays { requested.heap_mb } else { heap_mb };
        let options = self.setting(java_options);
        let (was_killed, may_lower) =
            (evidence.memory_kills > 0, right_size && evidence.measured_runs > 0);
        // Sizes that stay are written too: they may be from an earlier export, and without them the
        // job would go back to its own.
        let (our_memory, our_options) = match options.zip(heap_mb) {
            Some((options, heap_mb)) if was_killed || may_lower => {
                (memory_mb, Some(with_heap(options, heap_mb)))
            }
            _ => (memory_mb.filter(|_| was_killed && memory_mb >= requested.memory_mb), None),
        };
        let by_hand = format!("change -Xmx in {java_options} yourself");
        if let Some(mb) = heap_mb.filter(|_| our_options.is_none() && heap_mb != requested.heap_mb)
        {
            losses.push(format!(
                "a heap of {mb} MB is recommended for each {name}, but its other Java options are \
                 not known; {by_hand}"
            ));
        } else if may_lower && !was_killed {
            losses.extend(self.unused_memory().map(|unused| {
                format!(
                    "{unused}, but its heap cannot be lowered without its other Java options; \
                     {by_hand}, and {memory} with it"
                )
            }));
        }
        let container = Setting {
            step: None,
            name: memory.into(),
            present: requested.memory_mb.map(|mb| mb.to_string()),
            ours: our_memory.map(|mb| mb.to_string()),
            if_exceeded: format!("YARN kills the {name}, where it enforces memory"),
        };
        let jvm = Setting {
            step: None,
            name: java_options.into(),
            present: requested.heap_mb.map(|mb| match options {
                Some(options) if options.contains("-Xmx") => options.into(),
                Some(options) => with_heap(options, mb),
                None => format!("-Xmx{mb}m, among others"),
            }),
            ours: our_options,
            if_exceeded: format!("the {name} fails with OutOfMemoryError"),
        };
        ([container, jvm], losses)
    }

    /// What it used, if that is under half of a container that no recommendation may lower.
    fn unused_memory(&self) -> Option<String> {
        let ContainerAdvice { requested, used, .. } = self.advice;
        let is_free = requested.heap_mb.is_some()
            && self.jobs.iter().all(|job| may_lower_heap(job, self.role));
        let (used, allocated) = used.memory_mb.zip(requested.memory_mb).filter(|_| !is_free)?;
        (used < allocated / 2)
            .then(|| format!("each {} used at most {used} of {allocated} MB", self.role.name))
    }

    /// The recommended container and heap. A job that asks for more than YARN's maximum is killed,
    /// even one that has so far got by on retries.
    fn within_the_maximum(&self, losses: &mut Vec<String>) -> (Option<u64>, Option<u64>) {
        let ContainerAdvice { requested, recommended, .. } = self.advice;
        // A conf whose maximum the job has passed is not the ResourceManager's.
        let most = self.setting(MAXIMUM_ALLOCATION).and_then(|mb| mb.parse::<u64>().ok());
        let most = most.filter(|most| requested.memory_mb <= Some(*most));
        let Some((wanted, most)) = recommended.memory_mb.zip(most).filter(|(mb, most)| mb > most)
        else {
            return (recommended.memory_mb, recommended.heap_mb);
        };
        losses.push(format!(
            "each {} is held to the job's {MAXIMUM_ALLOCATION} of {most} MB, from {wanted} MB",
            self.role.name
        ));
        // The heap gives up only what it would have gained.
        let heap =
            |mb: u64| mb.saturating_sub(wanted - most).max(requested.heap_mb.unwrap_or(mb).min(mb));
        (Some(most), recommended.heap_mb.map(heap))
    }
}

fn with_heap(options: &str, heap_mb: u64) -> String {
    let heap = format!("-Xmx{heap_mb}m");
    let others = options.split_whitespace().filter(|option| !option.starts_with("-Xmx"));
    others.chain([heap.as_str()]).collect::<Vec<_>>().join(" ")
}
