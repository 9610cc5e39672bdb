//! How long the API server will wait for the answer to a review.

use std::time::Duration;

use crate::workload::duration;

/// The time in which a review must be answered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeLimit(Option<Duration>);

impl TimeLimit {
    /// The API server adds `timeout=5s` to the URL of each review. Without that there is no limit but our own.
    pub fn from_query(query: &str) -> Self {
        let stated = query.split('&').find_map(|parameter| duration(parameter.strip_prefix("timeout=")?).ok());
        // The API server rounds up to a second, so nearly a second less may be left.
        Self(stated.map(|stated| stated.saturating_sub(Duration::from_secs(1)).max(stated / 2)))
    }

    /// The time that a review has, if it would take `longest` at most.
    pub(super) fn at_most(self, longest: Duration) -> Duration {
        self.0.map_or(longest, |limit| limit.min(longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_ends_before_the_api_server_stops_waiting() {
        for (query, millis) in [
            ("", 4000),
            ("timeout=soon", 4000),
            ("timeout=30s", 4000),
            ("timeout=5s", 4000),
            ("other=1&timeout=3s", 2000),
            ("timeout=1s", 500),
        ] {
            assert_eq!(TimeLimit::from_query(query).at_most(Duration::from_secs(4)).as_millis(), millis, "{query}");
        }
    }
}
