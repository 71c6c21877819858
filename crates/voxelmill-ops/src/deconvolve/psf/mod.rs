//! Point spread functions: measured, computed, and fitted to the data's grid. All of it is small
//! work on the host, done while the graph is built.

mod bead;
pub mod channels;
pub mod diffraction;
mod grid;
mod missing;
pub mod prepare;
pub mod theory;
