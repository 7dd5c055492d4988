//! What an agent offers the cluster, by the rules of YARN's `NodeManagerHardwareUtils`.

use crate::machine::Machine;
use crate::model::{InvalidInput, Resource, Resources, invalid};

/// What the agent and its supervisors keep for themselves. It stands where YARN has its JVM's heap.
const ALLOWANCE_MB: u64 = 128;

/// YARN's node, where nothing is detected.
const UNDETECTED: Resources = Resources::new(8192, 8000);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Capacity")]
pub(crate) struct CapacityRules {
    /// Amounts to offer, whatever is detected, like memory_mb=65536,vcores=16,gpu=2
    #[arg(long, value_name = "NAME=AMOUNT,...", value_parser = explicit)]
    pub resources: Option<Resources>,
    /// The percentage of the CPU that containers get
    #[arg(long, value_name = "PERCENT", default_value_t = 100.0)]
    pub cpu_limit: f64,
    /// Vcores for each core
    #[arg(long, value_name = "N", default_value_t = 1.0)]
    pub vcores_per_core: f64,
    /// Count logical processors as cores
    #[arg(long)]
    pub logical_cores: bool,
    /// Memory to leave for the system (default: a fifth, and 256 MB for the agent)
    #[arg(long, value_name = "MB")]
    pub reserved_memory_mb: Option<u64>,
    /// Do not look at the machine: offer 8 GiB and 8 vcores, unless --resources says otherwise
    #[arg(long)]
    pub no_detect: bool,
}

/// A zero would be taken for an amount that was not given.
fn explicit(text: &str) -> Result<Resources, InvalidInput> {
    let resources: Resources = text.parse()?;
    let all = resources.iter().count() == text.split(',').count();
    all.then_some(resources).ok_or("expected each resource once, and above zero".into())
}

impl CapacityRules {
    pub fn capacity(&self, machine: Machine) -> Result<Resources, InvalidInput> {
        let cpus = self.container_cpus(machine)?;
        let mut capacity = self.resources.clone().unwrap_or_default();
        for resource in [Resource::Memory, Resource::Vcores] {
            let amount = match resource {
                _ if capacity.get(&resource) > 0 => continue,
                _ if self.no_detect || machine.memory_mb == 0 => UNDETECTED.get(&resource),
                Resource::Memory => self.memory_mb(machine)?,
                _ => resource.amount_of(self.vcores(cpus)?)?,
            };
            capacity = capacity.with(&resource, amount);
        }
        Ok(capacity)
    }

    fn container_cpus(&self, machine: Machine) -> Result<f64, InvalidInput> {
        let cores = if self.logical_cores { machine.processors } else { machine.cores };
        match self.cpu_limit {
            percent if percent > 0.0 => Ok(cores as f64 * percent.min(100.0) / 100.0),
            percent => Err(invalid!("--cpu-limit is {percent}; expected more than 0")),
        }
    }

    fn vcores(&self, cpus: f64) -> Result<f64, InvalidInput> {
        match self.vcores_per_core {
            each if each > 0.0 => Ok((cpus * each).round().max(1.0)),
            each => Err(invalid!("--vcores-per-core is {each}; expected more than 0")),
        }
    }

    fn memory_mb(&self, Machine { memory_mb, .. }: Machine) -> Result<u64, InvalidInput> {
        let left = match self.reserved_memory_mb {
            Some(reserved) => memory_mb.saturating_sub(reserved),
            None => memory_mb.saturating_sub(2 * ALLOWANCE_MB) * 4 / 5,
        };
        (left > 0).then_some(left).ok_or_else(|| {
            invalid!("none of this machine's {memory_mb} MB is left; lower --reserved-memory-mb")
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// The machine of Hadoop's own test.
    const MACHINE: Machine =
        Machine { memory_mb: 2 * ALLOWANCE_MB + 4096, cores: 4, processors: 8 };

    fn rules(flags: &str) -> CapacityRules {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            rules: CapacityRules,
        }
        Flags::parse_from(["agent"].into_iter().chain(flags.split_whitespace())).rules
    }

    #[test]
    fn the_cpu_limit_is_a_percentage_of_the_cores() {
        let cpus = [0, 50, 75, 85, 100, 110]
            .map(|percent| rules(&format!("--cpu-limit {percent}")).container_cpus(MACHINE).ok());
        assert_eq!(cpus, [None, Some(2.0), Some(3.0), Some(3.4), Some(4.0), Some(4.0)]);
    }

    #[test]
    fn explicit_amounts_win_over_detected_ones_and_those_over_the_defaults() {
        for (flags, memory_mb, vcores) in [
            ("--vcores-per-core 1.25 --no-detect", 8192, 8),
            ("--vcores-per-core 1.25", 3276, 5),
            ("--vcores-per-core 1.25 --logical-cores", 3276, 10),
            ("--resources vcores=10", 3276, 10),
            ("--resources memory_mb=1024", 1024, 4),
            ("--resources memory_mb=10240 --no-detect", 10240, 8),
            ("--reserved-memory-mb 352", 4000, 4),
            ("--cpu-limit 62.5", 3276, 3),
            ("--cpu-limit 1", 3276, 1),
        ] {
            let expected = Resources::new(memory_mb, vcores * 1000);
            assert_eq!(rules(flags).capacity(MACHINE), Ok(expected), "{flags}");
        }
        assert_eq!(rules("").capacity(Machine { memory_mb: 0, ..MACHINE }), Ok(UNDETECTED));
    }

    #[test]
    fn rules_that_leave_nothing_are_errors() {
        for flags in ["--vcores-per-core 0", "--reserved-memory-mb 9999", "--cpu-limit NaN"] {
            let error = rules(flags).capacity(MACHINE).unwrap_err();
            assert!(error.to_string().contains(flags.split(' ').next().unwrap()), "{error}");
        }
    }
}
