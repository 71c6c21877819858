//! Reading and writing files, through the crate's public functions.

mod common;
mod damage;
mod handmade;
mod options;
mod outputs;
mod round_trip;
mod samples;
