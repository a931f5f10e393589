//! Times, sizes and paths as people write them.

use std::path::Path;

use warpcc_history::Micros;

pub fn in_seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..600.0 => format!("{seconds:.1} s"),
        _ => format!("{:.1} min", seconds / 60.0),
    }
}

pub fn bytes(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

pub fn ago(moment: Micros) -> String {
    match warpcc_history::now().saturating_sub(moment) / 1_000_000 {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ 120..7200 => format!("{} min ago", seconds / 60),
        seconds @ 7200..172_800 => format!("{} hours ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// Relative to `folder`, if it is inside.
pub fn within(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned()
}

/// `2027-01-02 05:14 UTC`
pub fn date(moment: Micros) -> String {
    let minutes = moment / 60_000_000;
    let (mut day, mut year, mut month) = (minutes / 1440, 1970, 0);
    loop {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        let Some(rest) = day.checked_sub(length) else { break };
        (day, year, month) = (rest, year + month / 11, (month + 1) % 12);
    }
    format!(
        "{year}-{:02}-{:02} {:02}:{:02} UTC",
        month + 1,
        day + 1,
        minutes / 60 % 24,
        minutes % 60
    )
}
