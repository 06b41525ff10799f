//! The distinct values that searches reached.

/// The least value of each group and the group's size, lowest first. Each value comes with the distance within which
/// another is the same minimum.
pub fn distinct(mut reached: Vec<(f64, f64)>) -> (Vec<f64>, Vec<u32>) {
    reached.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut values, mut counts) = (Vec::new(), Vec::new());
    for (value, margin) in reached {
        match (values.last(), counts.last_mut()) {
            (Some(least), Some(count)) if value - least <= margin => *count += 1,
            _ => {
                values.push(value);
                counts.push(1);
            }
        }
    }
    (values, counts)
}
