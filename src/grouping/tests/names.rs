//! The pipeline of a job that has no others to be compared with.

use super::{application, run_of};

fn template(name: &str) -> String {
    run_of(application("a", name)).0
}

#[test]
fn what_changes_between_runs_is_taken_out() {
    for (name, expected) in [
        ("TaxiTrips_2025_06_27_00_24_44", "TaxiTrips"),
        ("etl-2024-01-05T02:00:00+00:00", "etl"),
        ("etl_20240105_load", "etl_load"),
        ("etl20240105", "etl"),
        ("2024-01-05 backup", "backup"),
        ("report 5 Jan 2024", "report"),
        ("report (2024-01-05)", "report"),
        ("export(eu, 2024-01-05)", "export(eu)"),
        ("billing-2024-01", "billing"),
        ("load_20240105.py", "load.py"),
        ("Scoring-17", "Scoring"),
        ("nightly #4 compile", "nightly compile"),
        ("train_run12", "train_run"),
        ("sync-0b0e4a52-58d4-4b5c-9f3a-0c1d2e3f4a5b", "sync"),
        ("deploy-9fceb02", "deploy"),
        ("cleanup-28391040-bcdfg", "cleanup"),
        ("sales.load scheduled__2024-01-05T00:00:00+00:00", "sales.load"),
        ("tpch_q12_20240105", "tpch_q12"),
        ("DELETE FROM t WHERE id = 17 (Stage-1)", "DELETE FROM t WHERE id = ? (Stage-1)"),
        ("select a from t2 where c in ('x', 'y')", "select a from t2 where c in (?)"),
        ("INSERT INTO t SELECT 5, a FROM ord...05'(Stage-2)", "INSERT INTO t SELECT ...(Stage-2)"),
        ("20240105", "unnamed (a)"),
        ("summary_01_2024", "summary"),
        ("decision_15 2024", "decision"),
        ("etl Mon Jan 15 02:00:01 UTC 2024", "etl"),
        ("etl_15-01-24", "etl"),
        ("sales_Jan2024", "sales"),
        ("dt=2024-01-15 hour=03 clicks", "dt hour clicks"),
        ("backup Mon 02 Nov 2026", "backup"),
        ("load_1767232800000", "load"),
        ("nf-RNA_ALIGN_(WT_REP1)", "nf-RNA_ALIGN"),
        ("snakejob.map_reads.3.sh", "snakemake-map_reads"),
        (r#"/* {"app": "dbt", "node_id": "model.shop.a"} */ select 1"#, "dbt-model.shop.a"),
        (
            "Airflow HiveOperator task for node1.shop.load.2024-01-05T00:00:00+00:00",
            "Airflow HiveOperator task for shop.load",
        ),
        (
            "-- daily\nselect * from \"users\" where c = \"GB\"",
            "-- daily select * from \"users\" where c = ?",
        ),
    ] {
        assert_eq!(template(name), expected, "{name}");
    }
}

#[test]
fn what_tells_work_apart_stays() {
    for name in [
        "tpch_q1",
        "tpch_q12",
        "query 12",
        "shard-3",
        "etl_v2",
        "s3-sync",
        "load 2 tables",
        "app-1.2.3.jar",
        "resnet50",
        "churn_last_180_days",
        "ingest-us-east-2",
        "chr_22",
        "TPC-H 12",
        "facade",
        "sha256",
        "übersicht (täglich)",
        "日次集計",
    ] {
        assert_eq!(template(name), name);
    }
}
