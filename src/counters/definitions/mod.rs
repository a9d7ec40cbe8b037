//! Readers of the vendors' definition files.

pub(super) mod compute;
pub(super) mod graphics;
pub(super) mod panels;
pub(super) mod yaml;
