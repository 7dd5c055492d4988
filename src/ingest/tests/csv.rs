use super::*;
use crate::ingest::settings::DateOrder;
use crate::testing::at;

const HEADER: &str = "pipeline,run,start,end,memory_mb,vcores";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = text("logs/runs.csv");
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let reversed = clean.lines().map(|line| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n");
    let variants = [
        format!("\u{feff}{clean}").into_bytes(),
        gzip(&utf16),
        utf16,
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace(',', ";").replace("0.5", "0,5").into(),
        clean.replace(',', "\t").into(),
        clean.replace(',', " , ").into(),
        clean.replace("memory_mb", "Memory (MB)").replace("pipeline", "PIPELINE").into(),
        clean.replace("memory_mb", "memory_gb").replace("2048", "2").replace("8192", "8").into(),
        clean.replace("2048", "\"2,048\"").replace("8192", "8 GiB").replace("0.5", "500m").into(),
        clean.replace("2026-03-13", "13/03/2026").replace("2026-03-14", "14 Mar 2026").into(),
        format!("Cluster export, March\n\n{}", clean.replace('\n', "\n,,,,,,,,\n\n")).into(),
        format!("{clean}{}", clean.lines().next().unwrap()).into(),
        reversed.collect::<String>().into(),
    ];
    let expected = read_one(&clean).clean();
    assert_eq!((expected.len(), sizes(&expected[0])), (4, vec!["4 x 2 GiB, 0.5 vcores".into()]));
    for (number, variant) in variants.iter().enumerate() {
        assert_eq!(read_one(variant).clean(), expected, "variant {number}");
    }
}

#[test]
fn rows_of_one_job_are_summed_wherever_they_are() {
    let rows = "p,1,100,200,1024,1,,0,\np,2,0,9,1,1,,,\np,1,150,250,4096,2,failed,2,1.5e9";
    let outcome = read_one(format!("{HEADER},status,GPUs,input_bytes\n{rows}"));
    let job = &outcome.jobs[0];
    assert_eq!(sizes(job), ["1 x 1 GiB, 1 vcore", "1 x 4 GiB, 2 vcores, 2 gpu"]);
    assert_eq!(
        (job.start_ms, job.finish_ms, job.status(), job.input_bytes),
        (100_000, 250_000, Status::Failed, Some(1.5e9))
    );
}

#[test]
fn bad_rows_are_reported_by_line_and_the_rest_are_kept() {
    let rows = [
        "p,1,0,9,1,1",
        "",
        "p,2,9,0,1,1",
        "p,3,0,9,lots,1",
        "p,4,0",
        "\"p,5,0,9,1,1",
        "p,6,0,9,1,1",
        ",7,0,9,1,1",
        "",
    ];
    for line_end in ["\n", "\r\n"] {
        let outcome = read_one(format!("Title{line_end}{HEADER}{line_end}{}", rows.join(line_end)));
        assert_eq!(outcome.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), ["1", "6"]);
        assert_eq!(
            outcome.skipped,
            [
                "5: end, \"0\", is before start",
                "6: memory_mb is \"lots\"; expected a size, like 2048 or 2 GiB",
                "7: the row has 3 cells, and the header has 6",
                "8: a quote is never closed",
                "10: pipeline is empty",
            ]
        );
    }
}

#[test]
fn an_ambiguous_date_needs_an_option_or_another_row() {
    let file = format!("{HEADER}\np,1,01/02/2026 10:00,01/02/2026 11:00,1,1\n");
    let refusal = &read_one(&file).refused[0];
    assert!(
        refusal.starts_with("line 2: start is \"01/02/2026\"") && refusal.contains("--date-order"),
        "{refusal}"
    );

    let options = ReadOptions {
        date_order: Some(DateOrder::Mdy),
        timezone: "Asia/Tokyo".parse().ok(),
        ..ReadOptions::default()
    };
    assert_eq!(
        read_files(&[("log", file.as_bytes())], &options).clean()[0].start_ms,
        at("2026-01-02T01:00:00Z")
    );
    let settled = read_one(file + "p,2,13/02/2026 10:00,13/02/2026 11:00,1,1").clean();
    assert_eq!(settled[0].start_ms, at("2026-02-01T10:00:00Z"));
}

#[test]
fn a_file_with_nothing_readable_is_refused_with_the_cause() {
    for (file, cause) in [
        (String::new(), "it is empty"),
        ("Dear diary".into(), "its format is not recognised"),
        (HEADER.into(), "it is a CSV with no jobs in it"),
        ("pipeline,run,start,vcores\np,1,0,1".into(), "the header lacks end, memory_mb"),
        (format!("{HEADER},End\np,1,0,1,1,1,2"), "the header has two columns for \"end\""),
        (
            format!("{HEADER}\np,1,46094.25,46094.5,1,1"),
            "line 2: start, \"46094.25\", looks like a spreadsheet's day",
        ),
        ("PK\x03\x04".into(), "a zip archive or a spreadsheet"),
    ] {
        let refused = read_one(&file).refused.concat();
        assert!(refused.contains(cause), "{file:?}: {refused}");
    }
}

#[test]
fn a_doubtful_reading_is_never_silent() {
    let times = "2026-03-02 02:00,2026-03-02 03:00";
    for (file, sign) in [
        (format!("{HEADER}\np,1,20260302,20260303,1024,1"), "in 1970"),
        (
            format!("{HEADER}\np,1,26-03-02 02:00,26-03-02 03:00,1024,1"),
            "the year could come first",
        ),
        (format!("{HEADER}\np,1,{times},2.048,1"), "if 2.048 means 2048"),
        (format!("{HEADER},containers\np,1,{times},1024,1"), "shorter than the header"),
        (format!("{HEADER},exit_code\np,1,{times},1024,1,3"), "column \"exit_code\" is ignored"),
        (format!("{HEADER},fpga\np,1,{times},1024,1,3"), "column \"fpga\" is read as a resource"),
        (
            format!("{HEADER},name\np,1,{times},1,1,\"a\np,2,{times},1,1,\"b\n"),
            "a quote is not closed",
        ),
    ] {
        let ReadOutcome { skipped, warnings, refused, .. } = read_one(&file);
        assert!([skipped, warnings, refused].concat().concat().contains(sign), "{file}");
    }
}

#[test]
fn rows_that_no_longer_fit_in_memory_still_find_their_jobs() {
    let stage = |from: u32| {
        (0..12_000).map(move |run| format!("p,{run},{from},{},1024,1\n", from + 1 + run % 7))
    };
    let rows: String = stage(100).chain(stage(200)).collect();
    let jobs = read_one(format!("{HEADER}\n{rows}")).clean();
    assert_eq!(jobs.len(), 12_000);
    for (run, job) in jobs.iter().enumerate() {
        assert_eq!((&job.id, mb_seconds(job)), (&run.to_string(), 2048 * (1 + run as u128 % 7)));
    }
}

#[test]
fn a_cause_is_kept_unless_the_job_succeeded() {
    let ending = |cells| {
        endings(&read_one(format!("{HEADER},status,cause\np,1,0,9,1,1,{cells}")).clean()[0])[0]
    };
    assert_eq!(ending(",out_of_memory"), (Status::Failed, Some(Cause::OutOfMemory)));
    assert_eq!(ending("failed,timeout"), (Status::Failed, Some(Cause::Timeout)));
    assert_eq!(ending("timeout,"), (Status::Killed, Some(Cause::Timeout)));
    for cells in [",OOMKilled", ",Out of memory.", "OUT_OF_MEMORY,"] {
        assert_eq!(ending(cells), (Status::Failed, Some(Cause::OutOfMemory)));
    }
    assert_eq!(ending("succeeded,timeout"), (Status::Succeeded, None));
}

#[test]
fn files_that_are_not_read_are_named_with_what_to_do() {
    for (file, name, advice) in [
        ("JobId=7 JobName=fit\n   UserId=ada(1000)", "scontrol", "sacct"),
        ("  JOBID PARTITION  NAME  USER ST  TIME\n  7 cpu fit ada R 0:05", "squeue", "sacct"),
        (r#"{"jobs": [{"job_state": ["RUNNING"], "submit_time": 1}]}"#, "squeue", "sacct"),
        ("Job Id: 7.head\n    Job_Name = fit", "qstat", "server_priv/accounting"),
        ("==============================\nqname        all.q", "qacct", "common/accounting"),
        ("\"JOB_FINISH\" \"10.1\" 1772416800 7", "LSF", "CSV"),
        ("Owner = \"ada\"\nClusterId = 7", "HTCondor", "CSV"),
        ("26/03/02 02:00:00 INFO SparkContext: Running Spark version 3.5.1", "driver", "eventLog"),
        ("<?xml version=\"1.0\"?><apps><app>", "XML", "application/json"),
        ("<?xml version=\"1.0\"?>\n<configuration>", "Hadoop configuration", ".jhist"),
    ] {
        let refused = read_one(file).refused.concat();
        assert!(refused.contains(name) && refused.contains(advice), "{file}: {refused}");
    }
}
