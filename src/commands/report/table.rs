//! What a report shows, apart from how: the terminal and the page both start from this.

use serde::Serialize;

use crate::output::{self, Report, printable};
use crate::units;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Text(String),
    /// As it is written, and its value for sorting.
    Number(String, f64),
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn seconds(seconds: f64) -> Self {
        Self::Number(if seconds == 0.0 { "-".into() } else { units::seconds(seconds) }, seconds)
    }

    pub fn bytes(bytes: u64) -> Self {
        Self::Number(if bytes == 0 { "-".into() } else { units::bytes(bytes) }, bytes as f64)
    }

    pub fn count(count: usize) -> Self {
        Self::Number(count.to_string(), count as f64)
    }

    pub fn share(part: f64, whole: f64) -> Self {
        let percent = if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
        Self::Number(format!("{percent:.0}%"), percent)
    }
}

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn of<T>(
        title: &'static str,
        headings: &'static [&'static str],
        items: impl IntoIterator<Item = T>,
        row: impl FnMut(T) -> Vec<Cell>,
    ) -> Self {
        Self { title, headings, rows: items.into_iter().map(row).collect() }
    }

    pub fn print(&self, out: &mut Report, most: usize) {
        let Some(first) = self.rows.first() else { return };
        let side = |cell: &Cell| if matches!(cell, Cell::Text(_)) { '<' } else { '>' };
        let text = |(Cell::Text(text) | Cell::Number(text, _)): &Cell| text.clone();
        let mut rows = vec![self.headings.iter().map(|it| it.to_string()).collect()];
        rows.extend(self.rows.iter().take(most).map(|row| row.iter().map(text).collect()));
        writeln!(out, "\n{}", self.title);
        output::table(out, &first.iter().map(side).collect::<String>(), &rows);
        if self.rows.len() > most {
            writeln!(out, "  and {} more", self.rows.len() - most);
        }
    }
}

/// A change, and what was measured of its worth.
#[derive(Serialize)]
pub struct Advice {
    pub saving: String,
    pub change: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

impl Advice {
    pub fn time(seconds: f64, change: String) -> Self {
        Self { saving: units::seconds(seconds), change, seconds: Some(seconds), bytes: None }
    }

    pub fn size(bytes: u64, change: String) -> Self {
        Self { saving: units::bytes(bytes), change, seconds: None, bytes: Some(bytes) }
    }

    /// The few that are worth most, leaving out those under a twentieth of `whole`.
    pub fn best(mut all: Vec<Self>, whole: f64) -> Vec<Self> {
        let worth = |it: &Self| it.seconds.or(it.bytes.map(|bytes| bytes as f64)).unwrap_or(0.0);
        all.retain(|it| worth(it) > whole / 20.0);
        all.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        all.truncate(4);
        all
    }

    pub fn print(all: &[Self], out: &mut Report) {
        if !all.is_empty() {
            writeln!(out, "\nWhat would save most");
        }
        for Self { saving, change, .. } in all {
            writeln!(out, "  {saving:>9}  {}", printable(change));
        }
    }
}
