//! Choosing a threshold from how common peaks of each score are.

/// Peaks are counted within this difference of a score's logarithm, and this many times as finely.
pub const BANDWIDTH: f64 = 0.2;
const STEPS_PER_BANDWIDTH: f64 = 4.0;
/// Peaks that are this many times rarer than the commonest leave a gap.
const GAP: f64 = 4.0;

/// The logarithms of the peaks' scores, in ascending order.
pub struct Heights(Vec<f64>);

/// Whether one count is higher than another by three standard deviations of their difference.
fn exceeds(more: f64, fewer: f64) -> bool {
    more - fewer > 3.0 * (more + fewer).sqrt()
}

impl Heights {
    pub fn new(scores: impl Iterator<Item = f64>) -> Self {
        let mut logs: Vec<_> = scores.map(f64::ln).filter(|log| log.is_finite()).collect();
        logs.sort_unstable_by(f64::total_cmp);
        Self(logs)
    }

    /// `floor` lies above the noise. Spots that are crowded raise it, and `low_floor` is then the
    /// right one. That is believed only if it lies in a gap below the peaks, and `floor` does not.
    pub fn threshold(&self, floor: f64, low_floor: f64) -> f64 {
        self.valley(floor).unwrap_or_else(|| {
            let at_low = self.count(low_floor.ln());
            let mut between = self.counts_from(low_floor).take_while(|&(log, _)| log < floor.ln());
            let is_gap = between.any(|(_, count)| exceeds(count, at_low) && count > GAP * at_low);
            let above = self.0.len() - self.0.partition_point(|&log| log < floor.ln());
            let cuts_peaks = 2.0 * self.count(floor.ln()) >= above as f64;
            if is_gap && cuts_peaks { low_floor } else { floor }
        })
    }

    fn count(&self, log: f64) -> f64 {
        let below = |limit: f64| self.0.partition_point(|&log| log < limit);
        (below(log + BANDWIDTH) - below(log - BANDWIDTH)) as f64
    }

    /// Logarithms from that of `score` to the highest, each with its count.
    fn counts_from(&self, score: f64) -> impl Iterator<Item = (f64, f64)> {
        let logs =
            (0..).map(move |step| score.ln() + f64::from(step) * BANDWIDTH / STEPS_PER_BANDWIDTH);
        let within = logs.take_while(|log| self.0.last().is_some_and(|highest| log <= highest));
        within.map(|log| (log, self.count(log)))
    }

    /// The score above `floor` at which peaks are rarest, before they become common again. That parts
    /// spots from the tail of faint clutter.
    fn valley(&self, floor: f64) -> Option<f64> {
        let mut counts = self.counts_from(floor);
        let first = counts.next()?;
        let mut rarest = first;
        for (log, count) in counts {
            if count < rarest.1 {
                rarest = (log, count);
            } else if exceeds(count, rarest.1) {
                return exceeds(first.1, rarest.1).then(|| rarest.0.exp());
            }
        }
        None
    }
}
