//! The JSON here is what releases wrote. Add to it, and never change it.

use super::*;
use crate::model::{Cause, Resources, Status};

const YARN: &str = r#"{"yarn":{"id":"application_1772400000000_0007","source":"wrapped-rm","user":"etl","queue":"prod","execution":null,"submitted":1772416800000,"last_seen":1772416900000,"summary":{"logged":1772416900000,"name":"order-sync-41","status":"succeeded","submit_epoch":1772416800120,"finish_epoch":1772416893000,"memory_seconds":null},"nearby_offset":0,"default_size":{"memory_mb":3072,"vcores":2},"containers":{"4503612512272385":{"start":1772416802000,"end":null,"size":null},"4503612512272386":{"start":1772416830000,"end":1772416890000,"size":null}}}}"#;
const SPARK: &str = r#"{"spark_attempts":{"1":{"job":"application_1_0001","name":"etl","source":"spark","status":"failed","submit_ms":1000,"start_ms":2000,"finish_ms":9000,"gang":false,"throttled":false,"containers":[{"size":{"memory_mb":896,"vcores":1},"counts":[[0,1],[7000,0]]}]}}}"#;
const WHOLE: &str = r#"{"whole":{"run":{"pipeline":"etl","run":"1"},"excluded":true,"job":{"job":"load","identity":"east 7@1000","cluster":"east","name":"load","user":"ada","queue":"prod","source":"sacct","status":"killed","submit_ms":1000,"start_ms":2000,"finish_ms":9000,"input_bytes":5000000.0,"gang":true,"throttled":true,"details":{"execution":"e1"},"containers":[{"size":{"memory_mb":2048,"vcores":0.5,"gpu":1},"counts":[[0,4],[7000,0]]}],"wanted":[{"size":{"memory_mb":2048,"vcores":0.5},"counts":[[0,8],[3500,0]]}]}}}"#;
const WITH_ATTEMPTS: &str = r#"{"whole":{"run":null,"excluded":null,"job":{"job":"7","step":"join","source":"sacct","status":"failed","cause":"out_of_memory","used":[{"size":{"memory_mb":1024,"vcores":1},"peak_memory_mb":1020,"cpu_ms":null}],"earlier_attempts":[{"status":"killed","cause":"preempted"},{"status":"killed","cause":"timeout"},{"status":"failed","cause":"node_failure"}],"submit_ms":0,"start_ms":0,"finish_ms":0,"timezone":"Asia/Tokyo","gang":false,"throttled":false,"launch":{"ReqMem":"1G"},"containers":[]}}}"#;

/// Reads a finding, and checks that it is written again as it was.
fn whole(json: &str) -> FoundJob {
    let read = || Finding::from(serde_json::from_str::<FindingRecord>(json).unwrap());
    assert_eq!(serde_json::to_string(&FindingRecord::from(read())).unwrap(), json);
    let Finding::Whole(found) = read() else { panic!("{json} is not a whole job") };
    *found
}

#[test]
fn a_released_yarn_fragment_gives_its_job() {
    let fragment = Fragment::decode(&Source::new("wrapped-rm"), YARN).unwrap();
    let job = fragment.to_job().unwrap();
    assert_eq!((job.status(), job.finish_ms), (Status::Succeeded, 1_772_416_900_000));
    assert_eq!(job.containers[0].size, Resources::new(3072, 2000));
    assert_eq!((job.containers[0].counts.peak(), fragment.encode()), (2, YARN.into()));
}

#[test]
fn a_released_spark_fragment_gives_its_job() {
    let fragment = Fragment::decode(&Source::new("spark"), SPARK).unwrap();
    let job = fragment.to_job().unwrap();
    assert_eq!((job.status(), job.start_ms, job.end_ms()), (Status::Failed, 2000, 9000));
    assert_eq!((fragment.source(), fragment.encode()), (Source::new("spark"), SPARK.into()));
}

#[test]
fn a_released_whole_job_keeps_every_key() {
    let FoundJob { run, excluded, job } = whole(WHOLE);
    assert_eq!((run, excluded), (RunId::new("etl", "1").ok(), Some(true)));
    assert_eq!((job.attempts, job.wanted.len()), (Status::Killed.into(), 1));
}

#[test]
fn attempts_launch_settings_and_the_zone_are_kept() {
    let job = whole(WITH_ATTEMPTS).job;
    assert_eq!(
        job.attempts.iter().filter_map(|attempt| attempt.cause).collect::<Vec<_>>(),
        [Cause::Preempted, Cause::Timeout, Cause::NodeFailure, Cause::OutOfMemory]
    );
    assert_eq!(job.timezone, "Asia/Tokyo".parse().ok());
}

#[test]
fn a_damaged_fragment_names_its_source() {
    let error = Fragment::decode(&Source::new("spark"), &SPARK[..40]).unwrap_err();
    assert!(error.to_string().starts_with("the stored part of a spark job"), "{error}");
}
