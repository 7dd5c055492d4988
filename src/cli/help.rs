//! Lists the commands in `--help` by what the user is doing, with the common ones first.

use clap::{Command, CommandFactory};

use super::arguments::Cli;

const GROUPS: [(&str, &str); 9] = [
    ("Get started", "demo savings import recommend export serve"),
    (
        "Watch deadlines",
        "deadline deadlines why steps dependencies depend optional events sources webhooks",
    ),
    ("Predict and try out", "estimate backtest simulate pin"),
    ("Book capacity", "reserve reservations plan apply cancel occurrences skip move"),
    (
        "Look after the history",
        "pipelines runs exclude delete-run replace-run rules regroup extract",
    ),
    ("Run work", "run submit applications explain containers output finish"),
    ("Manage the cluster", "agent queues nodes drain remove-node maintenance reload"),
    ("Administer", "tokens audit backup restore prune"),
    ("Other", "completions"),
];

pub(super) fn command() -> Command {
    let cli = Cli::command();
    let styles = cli.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut listing = String::new();
    for (title, names) in GROUPS {
        listing += &format!("{header}{title}:{header:#}\n");
        for one in names.split(' ').filter_map(|name| cli.find_subcommand(name)) {
            let (name, about) = (one.get_name(), one.get_about().unwrap_or_default());
            listing += &format!("  {literal}{name:13}{literal:#} {about}\n");
        }
        listing += "\n";
    }
    let options = format!("{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{options}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let cli = Cli::command();
        let shown = cli.get_subcommands().filter(|one| !one.is_hide_set());
        let mut all: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
