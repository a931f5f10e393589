//! A kernel in a listing. Its name is demangled only as it is printed, since it can grow a lot.

use serde::{Serialize, Serializer};
use warpcc_fatbin::Kernel;

use crate::demangle;

pub struct KernelRow {
    symbol: String,
    pub size: usize,
}

impl From<&Kernel<'_>> for KernelRow {
    fn from(kernel: &Kernel<'_>) -> Self {
        Self { symbol: kernel.name.to_owned(), size: kernel.code.len() }
    }
}

impl KernelRow {
    pub fn name(&self) -> String {
        demangle::signature(&self.symbol)
    }
}

impl Serialize for KernelRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "name": self.name(), "symbol": self.symbol, "size": self.size })
            .serialize(serializer)
    }
}
