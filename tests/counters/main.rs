//! Counters: catalogs, formulas, plans, results and the commands.

mod any_file;
mod catalogs;
mod checker;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod formulas;
mod layouts;
mod pairing;
mod panels;
mod plans;
mod profiles;
mod results;
mod support;
mod vendor;
