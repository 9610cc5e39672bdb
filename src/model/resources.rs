//! CPU, memory, ephemeral storage and pod counts, and the quantities that state them.

use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    pub milli_cpu: i64,
    /// In bytes, as is `ephemeral_storage`.
    pub memory: i64,
    pub ephemeral_storage: i64,
    pub pods: i64,
}

impl Resources {
    pub const UNLIMITED: Self =
        Self { milli_cpu: i64::MAX, memory: i64::MAX, ephemeral_storage: i64::MAX, pods: i64::MAX };

    /// Whether these requests fit in `room`. Like the scheduler, this ignores a resource that is not requested, even on
    /// an overcommitted node.
    pub fn fits_in(self, room: Self) -> bool {
        let fits = |asked: i64, free: i64| asked == 0 || asked <= free;
        fits(self.milli_cpu, room.milli_cpu)
            && fits(self.memory, room.memory)
            && fits(self.ephemeral_storage, room.ephemeral_storage)
            && fits(self.pods, room.pods)
    }

    /// The larger amount of each resource.
    #[must_use]
    pub fn larger_of(self, other: Self) -> Self {
        self.combine(other, i64::max)
    }

    fn combine(self, other: Self, op: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            milli_cpu: op(self.milli_cpu, other.milli_cpu),
            memory: op(self.memory, other.memory),
            ephemeral_storage: op(self.ephemeral_storage, other.ephemeral_storage),
            pods: op(self.pods, other.pods),
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }
}

/// A Kubernetes quantity in thousandths, rounded up. A value that is too large becomes `i64::MAX`.
///
/// No floating point is used. `1.5Gi` is read as 15, times 2^30 for the suffix, times 10^(3 - 1) for the thousandths
/// and the one decimal place.
pub fn milli_units(quantity: &str) -> Option<i64> {
    let quantity = quantity.trim().trim_start_matches('+');
    let number_len = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at_checked(number_len)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (power_of_two, power_of_ten): (u32, i32) = match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let mantissa = format!("{whole}{fraction}").parse::<u128>().ok()?.saturating_mul(1 << power_of_two);
    let exponent = power_of_ten + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.saturating_pow(exponent.unsigned_abs());
    let milli = if exponent < 0 { mantissa.div_ceil(scale) } else { mantissa.saturating_mul(scale) };
    Some(i64::try_from(milli).unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_thousandths_and_rounded_up() {
        for (text, milli) in [
            ("1", Some(1000)),
            ("250m", Some(250)),
            ("0.1", Some(100)),
            (".5", Some(500)),
            ("+1.", Some(1000)),
            ("100u", Some(1)),
            ("1.5Gi", Some(1_610_612_736_000)),
            ("2k", Some(2_000_000)),
            ("12e3", Some(12_000_000)),
            ("1E-3", Some(1)),
            ("1E", Some(i64::MAX)),
            ("9e999", Some(i64::MAX)),
            ("1e-999", Some(1)),
            ("", None),
            ("-1", None),
            ("1.2.3", None),
            ("1KB", None),
        ] {
            assert_eq!(milli_units(text), milli, "{text:?}");
        }
    }
}
