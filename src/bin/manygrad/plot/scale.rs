//! Ranges of numbers and their tick marks.

/// A range with some width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    fn new(low: f64, high: f64) -> Self {
        let (low, high) = if low <= high { (low.clamp(-1e300, 1e300), high.clamp(-1e300, 1e300)) } else { (0.0, 1.0) };
        let size = low.abs().max(high.abs());
        if high - low > (1e-12 * size).max(1e-300) {
            return Self { low, high };
        }
        let margin = if size > 1e-290 { 0.1 * size } else { 1.0 };
        Self { low: low - margin, high: high + margin }
    }

    /// The range of the finite numbers.
    pub fn covering(numbers: impl IntoIterator<Item = f64>) -> Self {
        let finite = numbers.into_iter().filter(|number| number.is_finite());
        let (low, high) = finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        Self::new(low, high)
    }

    /// The range without a share at each end, so that a few wild numbers do not flatten the rest.
    pub fn robust(numbers: &[f64], share: f64) -> Self {
        let mut sorted: Vec<f64> = numbers.iter().copied().filter(|number| number.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let cut = (share * sorted.len() as f64) as usize;
        let middle = &sorted[cut..sorted.len() - cut];
        Self::covering(if middle.first() == middle.last() { &sorted } else { middle }.iter().copied())
    }

    pub fn padded(self) -> Self {
        let margin = 0.05 * (self.high - self.low);
        Self { low: self.low - margin, high: self.high + margin }
    }

    /// 0 at the low end and 1 at the high end.
    pub fn fraction(self, number: f64) -> f64 {
        (number - self.low) / (self.high - self.low)
    }

    pub fn at(self, fraction: f64) -> f64 {
        self.low + fraction * (self.high - self.low)
    }

    /// At least two round numbers in the range, and if it can be at most `most + 1`, with labels that tell them apart.
    pub fn ticks(self, most: usize) -> Vec<(f64, String)> {
        (most..most + 5).map(|most| self.round_numbers(most)).find(|ticks| ticks.len() >= 2).unwrap_or_default()
    }

    fn round_numbers(self, most: usize) -> Vec<(f64, String)> {
        let rough = (self.high - self.low) / most as f64;
        let power = rough.log10().floor() as i32;
        let steps = [(1.0, power), (2.0, power), (5.0, power)];
        let (digit, power) =
            steps.into_iter().find(|step| step.0 * 10f64.powi(power) >= rough).unwrap_or((1.0, power + 1));
        let step = digit * 10f64.powi(power);
        let leading = self.low.abs().max(self.high.abs()).log10().floor() as i32;
        let label = |tick: f64| match leading {
            _ if tick == 0.0 => "0".to_owned(),
            -3..=5 => format!("{tick:.*}", (-power).max(0) as usize),
            _ => format!("{tick:.*e}", (leading - power).max(0) as usize),
        };
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        multiples.map(|multiple| multiple as f64 * step).map(|tick| (tick, label(tick).replace('-', "−"))).collect()
    }
}
