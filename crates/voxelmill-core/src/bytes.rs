//! Memory sizes as people write them.

use crate::{Error, Result};

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];

/// Reads a size such as `"1.5GB"` (powers of 1000), `"2GiB"` (powers of 1024) or `"4096"`.
pub fn parse_bytes(text: &str) -> Result<usize> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &lower[number.len()..];
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = match unit.strip_suffix('i') {
        Some(prefix) if !prefix.is_empty() => (prefix, 1024_f64),
        _ => (unit, 1000_f64),
    };
    let power = PREFIXES.iter().position(|&known| known == prefix);
    let bytes =
        power.zip(number.trim().parse::<f64>().ok()).map(|(power, n)| n * base.powi(power as i32));
    match bytes {
        Some(bytes) if bytes >= 1.0 && bytes.is_finite() => Ok(bytes.round() as usize),
        _ => Err(Error::input(format!(
            "{text:?} is not a memory size. Give a positive number of bytes, or text such as \"500MB\" or \"2GiB\"."
        ))),
    }
}

/// Writes a size to three digits, rounded up, so that a stated minimum is enough when typed back.
pub fn format_bytes(bytes: usize) -> String {
    let step = 10_u128.pow(bytes.max(1).ilog10().saturating_sub(2));
    let rounded = (bytes as u128).div_ceil(step) * step;
    let power = (rounded.max(1).ilog10() / 3).min(5);
    let value = rounded as f64 / 1000_f64.powi(power as i32);
    format!("{value} {}B", PREFIXES[power as usize].to_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_and_binary_units_differ() {
        assert_eq!(parse_bytes("2GB").unwrap(), 2_000_000_000);
        assert_eq!(parse_bytes(" 2 GiB ").unwrap(), 1 << 31);
        assert_eq!(parse_bytes("1.5g").unwrap(), 1_500_000_000);
        assert_eq!(parse_bytes("1e6").unwrap(), 1_000_000);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "GB", "-1GB", "0", "nan", "inf", "1,5GB", "2 iB", "3 cows", "µ"] {
            assert!(parse_bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_formatted_size_is_never_too_small() {
        assert_eq!(format_bytes(41_000_001), "41.1 MB");
        assert_eq!(format_bytes(999_999), "1 MB");
        for bytes in (0..60).map(|shift| (1_usize << shift) + 3) {
            assert!(parse_bytes(&format_bytes(bytes)).unwrap() >= bytes);
        }
    }
}
