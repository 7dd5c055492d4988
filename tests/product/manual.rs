//! The examples in the README and the manual print what they show.

use regex::Regex;

use crate::harness::{Site, fixture};

/// Runs each `$ skyline` line of the `console` blocks. A line of `...` stands for any lines, and one
/// time for any other, since some depend on the day.
fn check(page: &str) -> usize {
    let site = Site::new();
    std::os::unix::fs::symlink(fixture(""), site.path("fixtures")).unwrap();
    let time = Regex::new(r"\d{4}\\-\d\d\\-\d\dT[\d:]+Z").unwrap();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples = blocks.flat_map(|block| block.split("$ skyline ").skip(1));
    let run = |example: &str| {
        let (command, shown) = example.split_once('\n').unwrap();
        let words = shlex::split(command).unwrap();
        let printed = site.text(&words.iter().map(String::as_str).collect::<Vec<_>>());
        let pattern = regex::escape(shown.trim()).replace(r"\.\.\.", "(?s:.*)");
        let pattern = format!("^{}$", time.replace_all(&pattern, r"\S+"));
        assert!(Regex::new(&pattern).unwrap().is_match(printed.trim()), "{command}\n{printed}");
    };
    examples.map(run).count()
}

#[test]
fn the_readmes_examples_print_what_it_shows() {
    assert!(check(include_str!("../../README.md")) >= 3);
}

#[test]
fn the_tutorial_can_be_followed() {
    assert!(check(include_str!("../../docs/tutorial.md")) >= 8);
}

#[test]
fn the_reference_pages_print_what_they_show() {
    let pages = "deadlines estimates logs metrics pipelines reservations right-sizing schedules \
                 scheduling simulation watching";
    for name in pages.split(' ') {
        let path = format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"));
        assert!(check(&std::fs::read_to_string(path).unwrap()) > 0, "{name}");
    }
}
