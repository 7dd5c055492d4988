//! Reads the `SubmitLine` column: the sbatch, salloc or srun command that made a job.
//!
//! The line may hold passwords, so only a fixed list of options and the plain words of the command
//! are kept.

/// The options that say how a job was launched, with their short forms.
pub(crate) const KEPT: &[(&str, Option<char>)] = &[
    ("nodes", Some('N')),
    ("ntasks", Some('n')),
    ("cpus-per-task", Some('c')),
    ("time", Some('t')),
    ("array", Some('a')),
    ("gpus", Some('G')),
    ("ntasks-per-node", None),
    ("mem", None),
    ("mem-per-cpu", None),
    ("mem-per-gpu", None),
    ("gres", None),
    ("gpus-per-node", None),
    ("gpus-per-task", None),
    ("exclusive", None),
    ("partition", Some('p')),
    ("account", Some('A')),
    ("qos", Some('q')),
    ("constraint", Some('C')),
    ("licenses", Some('L')),
    ("nodelist", Some('w')),
    ("exclude", Some('x')),
    ("distribution", Some('m')),
    ("overcommit", Some('O')),
    ("oversubscribe", Some('s')),
    ("hint", None),
    ("mincpus", None),
    ("tmp", None),
    ("sockets-per-node", None),
    ("cores-per-socket", None),
    ("threads-per-core", None),
    ("ntasks-per-socket", None),
    ("ntasks-per-core", None),
    ("ntasks-per-gpu", None),
    ("cpus-per-gpu", None),
    ("gpus-per-socket", None),
];
/// Options that never take the next word as their value.
const SWITCHES: &str = "contiguous exclusive get-user-env hold ignore-pbs label nice no-kill \
    no-requeue no-shell overcommit overlap oversubscribe parsable propagate pty quiet reboot \
    requeue spread-job test-only unbuffered use-min-nodes verbose wait x11";
const SHORT_SWITCHES: &str = "HIOQWklsuv";
const SCRIPT_ENDINGS: [&str; 9] =
    [".sh", ".py", ".R", ".jl", ".pl", ".jar", ".nf", ".sbatch", ".slurm"];
const MAX_WORDS: usize = 8;

#[derive(Default)]
pub(super) struct SubmitLine<'a> {
    /// Long names, and values as they were given. A switch has an empty value.
    pub options: Vec<(&'static str, &'a str)>,
    /// The ids of the jobs that must have ended before it starts.
    pub after: Vec<&'a str>,
    /// The script or wrapped command, without options and their values.
    pub script: String,
}

impl<'a> SubmitLine<'a> {
    pub fn parse(line: &'a str) -> Self {
        let (mut words, mut options) = (line.split_whitespace().skip(1).peekable(), Vec::new());
        let (mut wrapped, mut after) = (None, Vec::new());
        while let Some(word) = words.next_if(|word| word.starts_with('-')) {
            let (kept, given, is_switch) = if let Some(long) = word.strip_prefix("--") {
                let (name, given) =
                    long.split_once('=').map_or((long, None), |(a, b)| (a, Some(b)));
                // The shell's quotes are gone, so nothing shows where a wrapped command ends.
                if name == "wrap" {
                    wrapped = given;
                    break;
                }
                let is_switch = SWITCHES.split(' ').any(|switch| switch == name);
                (KEPT.iter().find(|(kept, _)| *kept == name), given, is_switch)
            } else {
                let mut letters = word[1..].chars();
                let letter = letters.next().unwrap_or('-');
                let is_switch = SHORT_SWITCHES.contains(letter);
                let given = Some(letters.as_str()).filter(|rest| !rest.is_empty() && !is_switch);
                let kept = KEPT.iter().find(|(_, short)| *short == Some(letter));
                (kept, given, is_switch)
            };
            let value = given.or_else(|| words.next_if(|_| !is_switch)).unwrap_or_default();
            if word.starts_with("--depend") || word.starts_with("-d") {
                after = awaited_jobs(value);
            }
            options.extend(kept.map(|(name, _)| (*name, value)));
        }
        // A colon ends the first part of a heterogeneous job, whose options are not the others'.
        if words.peek() == Some(&":") {
            options.clear();
        }
        Self { options, after, script: plain_words(wrapped.into_iter().chain(words)) }
    }

    /// The last one counts, as in sbatch.
    pub fn value(&self, option: &str) -> Option<&'a str> {
        self.options.iter().rev().find(|(name, _)| *name == option).map(|(_, value)| *value)
    }
}

/// Reads a list like `afterok:12:13,afterany:14`. One with `?` needs only some of them, and `after`
/// and `aftercorr` do not wait for a whole job to end.
fn awaited_jobs(dependencies: &str) -> Vec<&str> {
    let each = dependencies.split(',').filter(|_| !dependencies.contains('?'));
    let lists = each.filter_map(|one| match one.split_once(':') {
        Some(("afterok" | "afterany" | "afternotok", ids)) => Some(ids),
        None => Some(one),
        Some(_) => None,
    });
    let ids = lists.flat_map(|ids| ids.split(':'));
    ids.filter(|id| id.starts_with(|c: char| c.is_ascii_digit())).collect()
}

fn plain_words<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut after_option = false;
    let plain = words.map(|word| word.trim_matches(['"', '\'', ';'])).filter(|word| {
        let is_option = word.starts_with('-');
        let is_value = std::mem::replace(&mut after_option, is_option && *word != "-m");
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || "._-/~".contains(c));
        !word.is_empty() && !is_option && is_plain && (is_script || !is_value)
    });
    plain.take(MAX_WORDS).collect::<Vec<_>>().join(" ")
}
