//! Counts demand once when it is stated at a host, at that host's rack, and anywhere.
//!
//! This is YARN's `VisitedResourceRequestTracker`, for one request.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place<'a> {
    Host { rack: &'a str },
    Rack(&'a str),
    Anywhere,
}

#[derive(Debug, Default)]
pub(super) struct CountedPlaces<'a> {
    anywhere: bool,
    racks: BTreeSet<&'a str>,
    racks_of_hosts: BTreeSet<&'a str>,
}

impl<'a> CountedPlaces<'a> {
    /// Whether the demand at `place` is still to be counted, which it is unless a wider or a
    /// narrower place that overlaps it has been.
    pub fn is_new(&self, place: Place) -> bool {
        match place {
            Place::Anywhere => self.racks.is_empty() && self.racks_of_hosts.is_empty(),
            Place::Rack(rack) => !self.anywhere && !self.racks_of_hosts.contains(rack),
            Place::Host { rack } => !self.anywhere && !self.racks.contains(rack),
        }
    }

    /// Counts the demand at `place`, if it is new. One that is turned down changes nothing.
    pub fn count(&mut self, place: Place<'a>) -> bool {
        match place {
            _ if !self.is_new(place) => return false,
            Place::Anywhere => self.anywhere = true,
            Place::Rack(rack) => _ = self.racks.insert(rack),
            Place::Host { rack } => _ = self.racks_of_hosts.insert(rack),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts a1 and a2 are in rack A, and b1 in rack B.
    fn place(name: &str) -> Place<'_> {
        match name {
            "ANY" => Place::Anywhere,
            "A" | "B" => Place::Rack(name),
            "a1" | "a2" => Place::Host { rack: "A" },
            _ => Place::Host { rack: "B" },
        }
    }

    #[test]
    fn overlapping_places_count_once() {
        for (accepted, expected) in [
            (&[][..], "TTTTTT"),
            (&["ANY"], "TFFFFF"),
            (&["A"], "FTTFFT"),
            (&["a1"], "FFTTTT"),
            (&["a1", "B"], "FFTTTF"),
        ] {
            let answers = ["ANY", "A", "B", "a1", "a2", "b1"].map(|name| {
                let mut counted = CountedPlaces::default();
                assert!(accepted.iter().all(|name| counted.count(place(name))));
                if counted.count(place(name)) { "T" } else { "F" }
            });
            assert_eq!(answers.concat(), expected, "after {accepted:?}");
        }
    }

    #[test]
    fn a_refused_place_changes_nothing() {
        let mut counted = CountedPlaces::default();
        let answers = ["a1", "A", "ANY", "a2"].map(|name| counted.count(place(name)));
        assert_eq!(answers, [true, false, false, true]);
    }
}
