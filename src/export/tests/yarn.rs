use proptest::prelude::*;

use super::*;
use crate::export::yarn::YarnRequests;
use crate::model::time::SECOND;
use crate::testing::seeded;

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn yarns_stages_cover_the_skyline_in_containers_that_are_no_larger(
        steps in prop::collection::vec((1..4000i64, 0..5u64, 0..3u64), 1..700),
    ) {
        let sizes = [Resources::new(1500, 500), Resources::new(4096, 2000)];
        let mut now = 0;
        let levels = [(1, 1, 0)].iter().chain(&steps).map(|(millis, small, large)| {
            now += millis;
            (now - millis..now, sizes[0].map(|n| n * small).plus(&sizes[1].map(|n| n * large)))
        });
        let skyline = Skyline::from_intervals(levels).unwrap();
        let stages = YarnRequests::of(&skyline, &sizes, HOUR).reservation_request;
        let mut end = 0;
        for stage in &stages {
            let each = &stage.capability;
            let size = Resources::new(each.memory.0 as u64, each.vcores.0 as u64 * 1000);
            let needed = skyline.window_max(end..end + stage.duration.0);
            prop_assert!(needed.fits_in(&size.map(|n| n * stage.num_containers.0 as u64)));
            prop_assert!(size.fits_in(&sizes[1]) && stage.duration.0 % SECOND == 0);
            prop_assert_eq!(stage.min_concurrency, stage.num_containers);
            end += stage.duration.0;
        }
        prop_assert!(end >= skyline.span().end && stages.len() <= 1000);
    }
}
