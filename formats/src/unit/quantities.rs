//! Sizes, as systemd writes them.

/// `K` is 1024.
pub(crate) fn byte_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_alphabetic()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T", "P", "E"].iter().position(|prefix| *prefix == unit.trim_end_matches('B'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err(format!("\"{text:.40}\" is not a size; write one like 4096, 64K or 1G")),
    }
}
