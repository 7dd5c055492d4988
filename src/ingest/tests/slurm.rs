use super::*;

fn with_columns(log: &str, columns: &str) -> ReadOutcome {
    read_files(
        &[("log", log.as_bytes())],
        &ReadOptions { columns: Some(columns.into()), ..ReadOptions::default() },
    )
}

/// Lays rows out as sacct does without `--parsable`, cutting what is too wide.
fn fixed_width(parsable: &str, widths: &[usize]) -> String {
    let line = |line: &str| {
        let cell = |(cell, &width): (&str, &usize)| match cell.len() > width {
            true => format!("{}+ ", &cell[..width - 1]),
            false => format!("{cell:>width$} "),
        };
        line.split('|').zip(widths).map(cell).collect::<String>() + "\n"
    };
    let mut lines: Vec<_> = parsable.lines().map(line).collect();
    lines.insert(1, widths.iter().map(|width| "-".repeat(*width) + " ").collect::<String>() + "\n");
    lines.concat()
}

#[test]
fn jobs_are_gangs_of_nodes_and_steps_do_not_count() {
    let jobs = read_one(fixture("logs/sacct.txt")).clean();
    assert_eq!(
        jobs.iter().map(|job| job.status()).collect::<Vec<_>>(),
        [Status::Succeeded, Status::Killed, Status::Incomplete]
    );
    assert_eq!(
        (sizes(&jobs[0]), mb_seconds(&jobs[0])),
        (vec!["2 x 31.3 GiB, 8 vcores".into()], 64_000 * 3600)
    );
    assert_eq!(
        (sizes(&jobs[2]), mb_seconds(&jobs[2])),
        (vec!["1 x 16 GiB, 4 vcores, 1 gpu".into()], 16_384 * 86_400)
    );
    assert!(jobs.iter().all(|job| job.gang));
}

#[test]
fn every_layout_gives_the_same_jobs() {
    let log = text("logs/sacct.txt");
    let (header, rows) = log.split_once('\n').unwrap();
    let quoted = log.lines().map(|line| format!("\"{}\"\r\n", line.replace('|', "\",\"")));
    let expected = read_one(&log).clean();
    assert_eq!(read_one(log.replace('\n', "|\n")).clean(), expected);
    assert_eq!(
        read_one(format!("$ sacct -P -o {}\n{log}", header.replace('|', ","))).clean(),
        expected
    );
    assert_eq!(read_one(quoted.collect::<String>()).clean(), expected);
    assert_eq!(
        read_one(fixed_width(&log, &[12, 20, 9, 10, 10, 19, 19, 19, 10, 8, 10, 10, 60])).clean(),
        expected
    );
    assert_eq!(with_columns(rows, &header.replace('|', "%30,")).clean(), expected);
    assert_eq!(with_columns(&rows.replace('|', "  "), &header.replace('|', ",")).clean(), expected);
    assert!(read_one(rows).refused[0].contains("--columns"));
}

#[test]
fn every_spelling_of_memory_is_understood() {
    for (asked, total_mb) in [
        ("3000Mc", 24_000),
        ("4Gn", 8192),
        ("128G", 131_072),
        ("2252800K", 2200),
        ("2147486648Mn", 24_000),
        ("0n", 0),
        ("1.50T", 1_572_864),
    ] {
        let jobs = with_columns(
            &format!("7|2026-03-22T02:00:00|00:01|2|8|{asked}"),
            "JobID,Start,Elapsed,NNodes,NCPUS,ReqMem",
        )
        .clean();
        assert_eq!(mb_seconds(&jobs[0]), total_mb, "{asked}");
    }
}

#[test]
fn a_step_whose_id_lost_its_dot_is_still_a_step() {
    let row = |id, name| format!("{id}|{name}|2026-03-22T02:00:00|00:10:00|4|8G\n");
    let log = format!(
        "JobID|JobName|Start|Elapsed|NCPUS|ReqMem\n{}{}{}",
        row("16325776_10", "fold"),
        row("16325776_10.batch", "batch"),
        row("16325776_10.0", "python")
    );
    assert_eq!(read_one(fixed_width(&log, &[12, 10, 19, 10, 10, 10])).clean().len(), 1);
}

#[test]
fn missing_columns_are_named_with_the_command_that_gives_them() {
    let default =
        "JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n7|fold|cpu|bio|4|COMPLETED|0:0";
    let refusal = &read_one(fixed_width(default, &[12, 10, 10, 10, 10, 10, 8])).refused[0];
    assert!(
        refusal.contains("lacks Start, End, AllocTRES; get them with: sacct --allusers"),
        "{refusal}"
    );

    let outcome = read_one(
        "JobID|State|Submit|Elapsed|AllocTRES\n7|COMPLETED|2026-03-22T02:00:00|01:00|cpu=1,mem=1G\n8|PENDING|2026-03-22T02:00:00|00:00|",
    );
    assert!(outcome.warnings[0].contains("no Start column"));
    assert_eq!((outcome.jobs.len(), outcome.skipped), (1, vec!["3: job 8 has not started".into()]));
}

#[test]
fn swf_jobs_are_named_by_executable_or_else_by_what_they_ask_for() {
    let jobs = read_one(fixture("logs/workload.swf")).clean();
    let placed: Vec<_> = jobs.iter().map(|job| (place_alone(job).pipeline, job.status())).collect();
    assert_eq!(
        placed,
        [
            ("u7-p4-t600".into(), Status::Succeeded),
            ("u7-p4-t600".into(), Status::Failed),
            ("u8-e12".into(), Status::Killed)
        ]
    );
    assert_eq!(
        (sizes(&jobs[0]), jobs[0].start_ms),
        (vec!["4 x 2 GiB, 1 vcore".into()], 1_772_409_720_000)
    );
}

#[test]
fn a_bar_in_free_text_stays_in_its_column() {
    let row = |name, comment| {
        format!("7|{name}|2026-03-22T02:00:00|10:00|cpu=4,gres/gpu=1,mem=4G,node=4|{comment}")
    };
    for (name, comment) in [("a|b", ""), ("a", "x|y")] {
        let jobs = with_columns(&row(name, comment), "JobID,JobName,Start,Elapsed,ReqTRES,Comment")
            .clean();
        assert_eq!(jobs[0].name.as_deref(), Some(name));
        assert_eq!(sizes(&jobs[0]), ["3 x 1 GiB, 1 vcore", "1 x 1 GiB, 1 vcore, 1 gpu"]);
    }
}

#[test]
fn an_arrays_waiting_tasks_keep_it_incomplete_until_they_run() {
    let read =
        |row| with_columns(row, "JobID,State,Submit,Start,Elapsed,AllocTRES").clean().remove(0);
    let waiting = read("8_[2-9%1]|PENDING|2026-03-22T02:00:00|Unknown|00:00|");
    let run = read("8_2|COMPLETED|2026-03-22T02:00:00|2026-03-22T03:00:00|10:00|cpu=1,mem=1G");
    assert_eq!(
        (waiting.status(), waiting.containers.len(), waiting.identity),
        (Status::Incomplete, 0, run.identity)
    );
}
