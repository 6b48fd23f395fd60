//! Composed models: their parts, their losses, and every way to put them together.

mod combinations;
mod corruption;
mod faults;
mod layers;
mod losses;
mod refusals;
mod saving;
mod training;

use vlm_conformance::zoo;
