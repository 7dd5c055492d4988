//! Rows as format 2 has them. Each must be read, and written again to the letter.

use super::{JsonColumn, Stored};
use crate::estimate::{Estimate, Settings};
use crate::model::{Attempt, Containers};
use crate::plan::{Definition, Maintenance};
use crate::scheduler::{Cluster, Failure, Request};

#[track_caller]
fn assert_stored_as<T: Stored>(row: &str) {
    let row: String = row.lines().map(str::trim_start).collect();
    let JsonColumn::<T>(value) = serde_json::from_str(&row).unwrap();
    assert_eq!(serde_json::to_string(&JsonColumn(&value)).unwrap(), row);
}

#[test]
fn jobs_keep_their_form() {
    assert_stored_as::<Vec<Containers>>(
        r#"[{"size":{"memory_mb":512,"vcores":0.5,"gpu":1},"counts":[[0,2],[900,0]]}]"#,
    );
    assert_stored_as::<Vec<Attempt>>(
        r#"[{"status":"failed","cause":"out_of_memory","used":[
               {"size":{"memory_mb":512,"vcores":1},"peak_memory_mb":510,"cpu_ms":null}]},
            {"status":"succeeded","cause":null,"used":[]}]"#,
    );
}

#[test]
fn reservations_keep_their_form() {
    assert_stored_as::<Definition>(
        r#"{"name":null,"pipeline":"etl","queue":"batch","label":null,"user":"ops","priority":-1,
            "placement":"lowest-cost",
            "timing":{"repeats":{"cron":"0 2 * * *","timezone":"Europe/London","by":"06:00",
                "from":"2030-01-01T00:00:00Z","until":null}},
            "need":{"usual":{"whole":{
                "skyline":[{"at_ms":0,"resources":{"memory_mb":1,"vcores":1}},
                    {"at_ms":5,"resources":{"memory_mb":0,"vcores":0}}],
                "containers":[]}},"on_days":{},"jobs":1},
            "or_less":true,
            "sizing":{"options":{"confidence":0.99,"max_slowdown":null,"input_bytes":null,"at":null,
                "model":"tuned-lp","last":null,"min_runs":null,"interval":"5s","alpha":null,
                "beta":null,"solver":"flow"},"jobs":null,"follows":true},
            "key":{"user":"ops","name":"nightly","digest":"00ff"}}"#,
    );
    assert_stored_as::<Definition>(
        r#"{"name":"load","pipeline":null,"queue":"batch","label":"gpu","user":null,"priority":0,
            "placement":"earliest","timing":{"once":{"arrival_ms":1,"deadline_ms":2}},
            "need":{"usual":{"stages":["order-no-gap",[{"containers":4,
                "resources":{"memory_mb":1,"vcores":1},"gang_size":2,"duration_ms":9}]]},
                "on_days":{},"jobs":1},
            "or_less":false,"sizing":null,"key":null}"#,
    );
    assert_stored_as::<Maintenance>(
        r#"{"start":"2030-01-01T00:00:00Z","end":"2030-01-02T00:00:00Z","nodes":["a"],"racks":[],
            "reason":null}"#,
    );
}

#[test]
fn the_cluster_and_its_work_keep_their_form() {
    assert_stored_as::<Cluster>(
        r#"{"nodes":[{"name":"worker","count":2,"rack":null,"label":null,
                "resources":{"memory_mb":8,"vcores":2}}],
            "stand_in":false,
            "queues":{"batch":{"parent":null,"capacity":100.0,"max_capacity":null,"labels":{},
                "order":"fair","user_limit_factor":null,"min_user_percent":null,"reservable":true,
                "booking_limits":{"instantaneous":null,"average":50.0,"window":"1d"}}},
            "timing":{"preemption_grace":"5s","starvation_timeout":"10s","host_delay":"0s",
                "rack_delay":"3s","node_timeout":"30s"}}"#,
    );
    assert_stored_as::<Request>(
        r#"{"containers":2,"resources":{"memory_mb":8,"vcores":2},"gang":true,"duration_ms":5,
            "label":"gpu","hosts":["a"],"racks":["/r"],"relax_locality":false,"command":["true"],
            "directory":"/","env":{"A":"b"}}"#,
    );
    assert_stored_as::<Failure>(
        r#"{"container":3,"exit":"timed_out","exit_code":143,"detail":""}"#,
    );
}

#[test]
fn pins_and_the_keys_of_estimates_keep_their_form() {
    assert_stored_as::<Estimate>(
        r#"{"skyline":[],"container_sizes":[],"model":"rectangle","solver":"auto","interval":null,
            "confidence":0.95,"max_slowdown":1.25,
            "evidence":{"runs":["1"],"unseen":{"runs":2,"on_time":1},
                "pooled":{"runs":0,"on_time":0},"reserved_over_used":1.5,"saving":0.0},
            "notes":[],"warnings":[],"pinned":true}"#,
    );
    assert_stored_as::<Settings>(
        r#"{"confidence":0.95,"max_slowdown":1.25,"input_bytes":null,"weekday":null,"model":"lp",
            "last":10000,"min_runs":2,"interval":"5s","alpha":0.1,"beta":0.1,"solver":"auto",
            "from_submission":true}"#,
    );
}
