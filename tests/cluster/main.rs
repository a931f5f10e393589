//! Steps that run on a cluster: real BuildBox and BuildGrid, whose workers have no CUDA and no glibc.

mod bot;
mod buildgrid;
mod faults;
mod output;
mod scheduling;
mod support;
