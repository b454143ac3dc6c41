//! Medians and their kin.

/// The value that `fraction` of `values` lie below, interpolated between neighbours.
///
/// # Panics
///
/// If there are no values.
pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    if below == above {
        return below; // Interpolating between two infinities would give NaN.
    }
    below + (above - below) * rank.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolates_between_sorted_neighbours() {
        assert_eq!(median([4.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!(quantile([4.0, 1.0, 3.0, 2.0], 0.25), 1.75);
        assert_eq!(quantile([7.0], 0.99), 7.0);
        assert_eq!(median([f64::INFINITY; 2]), f64::INFINITY);
    }
}
