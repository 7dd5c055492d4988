//! From a log with measured use to a recommendation, a smaller booking and a report of savings.

use crate::harness::Site;

const HEADER: &str =
    "pipeline,run,user,queue,start,end,memory_mb,vcores,cause,peak_memory_mb,cpu_seconds\n";
const NASTY: &str = "=<b>sum</b>";

/// Thirty daily runs of an hour. `fat` asks for 32 cores and 256 GB, and uses one core and 2 GB.
/// The last three runs of `thin` are killed for memory.
fn site() -> Site {
    let site = Site::new();
    let day = |day: i64| {
        let times = format!("{},{}", 1_700_000_000 + day * 86_400, 1_700_003_600 + day * 86_400);
        let cause = if day >= 27 { "out_of_memory" } else { "" };
        format!(
            "fat,{day},{NASTY},batch,{times},262144,32,,2048,3500\n\
             thin,{day},ops,batch,{times},1024,1,{cause},,\n"
        )
    };
    site.write("a.csv", HEADER.to_owned() + &(0..30).map(day).collect::<String>());
    site
}

#[test]
fn only_right_size_lowers_an_estimate_and_a_kill_raises_one_and_ends_its_promise() {
    let site = site();
    site.text(&["import", "a.csv"]);
    let fat = site.json(&["recommend", "fat"])["containers"][0].take();
    assert_eq!(
        (&fat["requested"]["vcores"], &fat["used"]["memory_mb"]),
        (&32.0.into(), &2048.into())
    );
    let size =
        |more: &[&str]| site.json(&[&["estimate"], more].concat())["container_sizes"][0].take();
    assert_eq!(size(&["fat"])["memory_mb"], 262_144);
    let lowered = size(&["fat", "--right-size"]);
    assert_eq!(
        (&lowered["memory_mb"], &lowered["vcores"]),
        (&fat["recommended"]["memory_mb"], &1.into())
    );

    let thin = site.json(&["estimate", "thin"]);
    assert_eq!(thin["container_sizes"][0]["memory_mb"], 2048);
    assert!(thin["confidence"].is_null());
    assert!(
        thin["warnings"][0]
            .as_str()
            .unwrap()
            .contains("3 of 30 recent runs had a container killed")
    );

    let reserve = ["reserve", "fat", "--deadline", "4h", "--config", "cluster.toml"];
    site.error(&reserve);
    site.text(&[&reserve[..], &["--right-size"]].concat());
    let cluster = |more: &[&str]| {
        let found = site.json(&[&["simulate"], more].concat());
        found["policies"][0]["utilisation"].as_f64().unwrap()
    };
    assert!(cluster(&["--right-size"]) < cluster(&[]) / 2.0);
}

#[test]
fn savings_go_from_a_log_to_a_table_a_csv_and_a_report_with_no_database() {
    let site = site();
    let found = site.json(&["savings", "a.csv", "--report", "savings.html"]);
    let [fat, thin] = [0, 1].map(|rank| &found["pipelines"]["rows"][rank]);
    assert_eq!((&fat["name"], &fat["allocated"]["gb_hours"]), (&"fat".into(), &7680.0.into()));
    assert!(fat["right_sizing"]["gb_hours"].as_f64().unwrap() > 7000.0 && fat["cost"].is_null());
    assert!(fat["change"].as_str().unwrap().ends_with("vcores=1"), "{fat}");
    assert_eq!(
        (&thin["failed"]["core_hours"], &thin["change"]),
        (&3.0.into(), &"memory_mb=2048".into())
    );
    assert_eq!(found["total"]["jobs"], 60);

    let page = std::fs::read_to_string(site.path("savings.html")).unwrap();
    assert!(page.contains("=&lt;b&gt;sum") && !page.contains(NASTY));
    let csv = site.text(&["savings", "a.csv", "--csv", "--by", "user"]);
    assert!(csv.lines().nth(1).unwrap().starts_with("'=<b>sum</b>,30,0,960.000,"), "{csv}");
    assert!(site.error(&["savings", "--report", "a.csv", "a.csv"]).contains("not a report"));

    site.write("prices.toml", "[prices]\ncore_hour = 0.5\n");
    let week = ["--to", "2023-12-15T00:00:00Z", "--period", "7d", "--config", "prices.toml"];
    let priced = site.json(&[&["savings", "a.csv"], &week[..]].concat());
    assert_eq!(priced["pipelines"]["rows"][0]["cost"], 6.0 * 31.0 * 0.5);
}

#[test]
fn savings_on_slurm_promise_only_the_cuts_that_the_export_makes() {
    let site = Site::new();
    let mut log = "JobID|JobName|State|Start|Elapsed|AllocTRES|ReqCPUS|ReqMem|Timelimit|MaxRSS|\
                   TotalCPU|SubmitLine\n"
        .to_owned();
    // Each gets 32 CPUs and 256 GB, and uses one CPU and 2 GB.
    let jobs = [
        ("threads", "COMPLETED", 32, "-c 32 --mem=256G"),
        ("unclear", "COMPLETED", 32, ""),
        ("exclusive", "COMPLETED", 1, ""),
        ("slow", "TIMEOUT", 1, ""),
    ];
    for (day, (name, state, cpus, options)) in (10..20).flat_map(|day| jobs.map(|job| (day, job))) {
        let id = log.len();
        let limit = if state == "TIMEOUT" { "01:00:00" } else { "08:00:00" };
        let ran = format!("{state}|2026-03-{day}T02:00:00|01:00:00|cpu=32,mem=256G,node=1");
        log += &format!("{id}|{name}|{ran}|{cpus}|256G|{limit}|||sbatch {options} {name}.sh\n");
        log += &format!("{id}.batch|batch|{ran}|32|||2G|00:58:00|\n");
    }
    site.write("jobs.txt", log);
    site.text(&["import", "jobs.txt"]);
    let found = site.json(&["savings"]);
    let row = |name: &str| {
        let mut rows = found["pipelines"]["rows"].as_array().unwrap().iter();
        let row = rows.find(|row| row["name"] == name).unwrap();
        let saves = ["core_hours", "gb_hours"].map(|unit| row["right_sizing"][unit] != 0.0);
        (saves, row["change"].as_str().unwrap_or_default().to_owned())
    };
    let line = site.text(&["export", "slurm", "threads", "--right-size"]);
    let memory = line.split(' ').find(|word| word.starts_with("--mem=")).unwrap();
    assert!(line.contains(" --cpus-per-task=1 ") && !line.contains("256G"), "{line}");
    assert_eq!(row("threads"), ([true, true], format!("--cpus-per-task=1 {memory}")));
    assert_eq!(row("unclear"), ([false, true], format!("{memory} (only 1 of 32 CPUs busy)")));
    assert_eq!(row("exclusive"), ([false, false], String::new()));
    assert!(row("slow").1.starts_with("--time=120"));
    let unclear = site.text(&["export", "slurm", "unclear", "--right-size"]);
    assert!(unclear.contains(memory) && !unclear.contains("--cpus"), "{unclear}");
}

#[test]
fn savings_on_nextflow_count_no_cut_where_each_task_has_its_own_size_or_none() {
    let saved = |sizes: [&str; 2]| {
        let site = Site::new();
        let mut arguments = vec!["savings".to_owned()];
        for day in 10..16 {
            let task = |(id, size): (usize, &str)| {
                let ran = format!("COMPLETED\t0\t2026-03-{day} 02:00:00.000\t1h\t1h\t90%\t1 GB");
                format!("{id}\tab/{day}cde{id}\tALIGN (s{id})\t{ran}\t{size}\n")
            };
            let header = "task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\t\
                          peak_rss\tmemory\n";
            let tasks: String = (1..).zip(sizes).map(task).collect();
            arguments.push(format!("{day}/trace.txt"));
            site.write(&format!("{day}/trace.txt"), format!("{header}{tasks}"));
        }
        let found = site.json(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        let row = &found["pipelines"]["rows"][0];
        assert_eq!(row["jobs"], 12);
        (row["right_sizing"]["gb_hours"].as_f64().unwrap(), row["change"].is_string())
    };
    assert!(matches!(saved(["16 GB", "16 GB"]), (100.0.., true)));
    assert_eq!([saved(["16 GB", "32 GB"]), saved(["-", "-"])], [(0.0, false); 2]);
}

#[test]
fn a_server_recommends_from_the_first_run_and_reflects_each_upload() {
    let site = Site::new();
    let server = site.serve(&[]);
    let recommended = |row: &str| {
        site.write("a.csv", HEADER.to_owned() + row);
        site.text(&["import", "a.csv"]);
        server.get("pipelines/etl/recommendation")["containers"][0]["recommended"]["memory_mb"]
            .as_u64()
    };
    assert!(recommended("etl,1,,,1700000000,1700000600,65536,1,,1000,\n") < Some(8192));
    assert_eq!(recommended("etl,2,,,1700010000,1700010600,8192,1,out_of_memory,,\n"), Some(16_384));
}
