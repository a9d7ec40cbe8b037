//! A stretch of the host clock.

/// The host times from `from_ns` up to, and not including, `to_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub from_ns: u64,
    pub to_ns: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self::ALL
    }
}

impl Window {
    pub const ALL: Self = Self { from_ns: 0, to_ns: u64::MAX };

    /// Whether any of a stretch of time lies inside.
    #[inline]
    pub fn meets(&self, begin_ns: u64, end_ns: u64) -> bool {
        *self == Self::ALL
            || begin_ns < self.to_ns && (end_ns > self.from_ns || begin_ns >= self.from_ns)
    }
}
