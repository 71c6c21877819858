//! Sizing launches so that none comes near a watchdog's limit.
//!
//! Work is the number of groups times the cost of a group, in any unit that is constant for a
//! kernel. Kernels must take the same time on any data, or a fast launch would permit a larger one
//! that turns out slow.

use std::sync::Mutex;
use std::time::Duration;

use voxelmill_core::host::lock;

/// The target length of a launch, in seconds. The limit is 50 ms, and the rest is room for short
/// launches that run alongside.
const TARGET: f64 = 0.040;
/// The most that one measurement may be extrapolated.
const GROWTH: f64 = 64.0;
/// Launches shorter than this fraction of the target may overlap.
const SHORT: f64 = 1.0 / 16.0;
/// Timing a launch takes several microseconds, so work that once took less than this is not timed
/// again.
const BRIEF: Duration = Duration::from_micros(250);

/// What is known about one kernel's speed on one device.
#[derive(Default)]
pub struct Pace {
    /// The most work that is expected to end within `TARGET`; none before the first launch.
    allowance: Mutex<Option<f64>>,
    /// The most work that was brief, and how long it took by the device's clock.
    brief: Mutex<Option<(f64, Duration)>>,
}

impl Pace {
    /// The most that `work` takes by the device's clock, if it is too brief to be worth timing.
    pub fn time_if_brief(&self, work: f64) -> Option<Duration> {
        lock(&self.brief).filter(|&(most, _)| work <= most).map(|(_, time)| time)
    }

    /// Whether `work` is known to be short enough to overlap with other launches.
    pub fn is_short(&self, work: f64) -> bool {
        lock(&self.allowance).is_some_and(|allowance| work <= allowance * SHORT)
    }

    /// How many of the `remaining` groups to launch now. The first launch ever is one group per
    /// compute unit, which takes no longer than a single group.
    pub fn slice(&self, remaining: usize, group_cost: f64, compute_units: usize) -> usize {
        let most = lock(&self.allowance)
            .map_or(compute_units, |allowance| (allowance / group_cost) as usize)
            .max(1);
        remaining.min(most)
    }

    /// `took` is an upper bound on the real time.
    pub fn record(&self, work: f64, took: Duration, by_device: Duration) {
        if took < BRIEF && self.time_if_brief(work).is_none() {
            *lock(&self.brief) = Some((work, by_device));
        }
        let seconds = took.as_secs_f64();
        let estimate = work * (TARGET / seconds).min(GROWTH);
        let mut allowance = lock(&self.allowance);
        // A launch too small to fill the device understates its speed, so it may only raise the
        // allowance.
        let telling = seconds > TARGET / 4.0;
        *allowance =
            Some(allowance.filter(|_| !telling).map_or(estimate, |known| known.max(estimate)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Launch times on a model device with 32 units, whose groups take `seconds` each.
    fn launches(pace: &Pace, mut groups: usize, seconds: f64) -> Vec<f64> {
        let mut times = Vec::new();
        while groups > 0 {
            let slice = pace.slice(groups, 3.0, 32);
            let took = 1e-5 + slice.div_ceil(32) as f64 * seconds;
            let time = Duration::from_secs_f64(took);
            pace.record(slice as f64 * 3.0, time, time);
            times.push(took);
            groups -= slice;
        }
        times
    }

    #[test]
    fn launches_settle_near_the_target_on_fast_and_slow_devices() {
        for seconds in [1e-7, 1e-5, 1e-3, 1e-2] {
            let times = launches(&Pace::default(), (64.0 / seconds) as usize, seconds);
            assert!(times.iter().all(|&took| took < 0.055), "{times:?}");
            assert!(times.len() < 70, "{} launches for two seconds of work", times.len());
        }
    }

    #[test]
    fn a_device_that_slows_down_gets_smaller_launches() {
        let pace = Pace::default();
        launches(&pace, 1_000_000, 1e-5);
        let times = launches(&pace, 1_000_000, 1e-4);
        assert!(times[1..].iter().all(|&took| took < 0.055), "{times:?}");
    }
}
