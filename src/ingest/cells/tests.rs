use super::*;
use crate::ingest::settings::ReaderSettings;
use crate::testing::at;

fn cells() -> Cells {
    Cells::new(&ReaderSettings::default(), b';')
}

#[test]
fn the_usual_spellings_of_a_time_agree() {
    for spelling in [
        "1706709600",
        "1706709600000",
        "20240131140000",
        "202401311400",
        "1706709600.0",
        "1706709600,000",
        "1,706,709,600",
        "1.706709600E+09",
        "2024-01-31T14:00:00Z",
        "2024-01-31T14:00:00",
        "2024-01-31 14:00",
        "2024/1/31 14:00:00.000",
        "2024-01-31T15:00:00+01:00",
        "2024-01-31 09:00:00 -0500",
        "2024-01-31 14:00:00 UTC",
        "31.01.2024 14:00",
        "31/01/24 14:00:00",
        "1/31/2024 2:00\u{202f}PM",
        "31-Jan-2024 14:00",
        "January 31st, 2024 at 2:00 pm",
        "Wed, 31 Jan 2024 14:00:00 GMT",
    ] {
        assert_eq!(
            cells().time("start", spelling, 0),
            Ok(at("2024-01-31T14:00:00Z")),
            "{spelling}"
        );
    }
}

#[test]
fn what_is_no_time_is_refused() {
    for cell in [
        "",
        "soon",
        "14:00",
        "01:02:03",
        "2024-02-30",
        "2024-01-31 25:00",
        "2024-01-31 14:00 CET",
        "1.70671E+09",
        "-5",
        "NaN",
    ] {
        assert!(matches!(cells().time("start", cell, 0), Err(CellError::Bad(_))), "{cell}");
    }
}

#[test]
fn one_clear_cell_settles_the_ambiguous_ones() {
    let mut cells = cells();
    assert!(matches!(cells.time("start", "01/02/2024", 0), Err(CellError::Ambiguous(_))));
    assert!(matches!(cells.number("vcores", "1,500"), Err(CellError::Ambiguous(_))));
    cells.time("start", "13/02/2024", 0).unwrap();
    cells.number("vcores", "0,5").unwrap();
    assert_eq!(cells.time("start", "01/02/2024", 0), Ok(at("2024-02-01T00:00:00Z")));
    assert_eq!((cells.number("", "1,500"), cells.number("", "1.500")), (Ok(1.5), Ok(1500.0)));
    assert!(matches!(cells.time("start", "02/13/2024", 0), Err(CellError::Bad(_))));
}

#[test]
fn the_usual_spellings_of_a_size_agree() {
    for spelling in [
        "1536", "1536.0", "1 536", "1'536", "1536M", "1536 MB", "1,5 GB", "1.5g", "1.5Gi",
        "1572864K",
    ] {
        assert_eq!(cells().bytes("memory_mb", spelling, MB), Ok(1536.0 * MB), "{spelling}");
    }
}
