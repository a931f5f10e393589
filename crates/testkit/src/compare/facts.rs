//! What a file holds, as named values.

use std::collections::BTreeMap;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Default)]
pub struct Facts(pub BTreeMap<String, Vec<u8>>, BTreeMap<String, usize>);

impl Facts {
    /// A name that is used again gets a number.
    pub fn unique(&mut self, name: String) -> String {
        let uses = self.1.entry(name.clone()).or_default();
        *uses += 1;
        if *uses == 1 { name } else { format!("{name} #{uses}") }
    }

    pub fn add(&mut self, name: String, value: impl Into<Vec<u8>>) {
        let name = self.unique(name);
        self.0.insert(name, value.into());
    }
}
