//! From the compiler's plan to warpcc's.

pub mod checkout;
pub mod controls;
pub mod failures;
pub mod link;
pub mod own_gpu;
pub mod staging;
