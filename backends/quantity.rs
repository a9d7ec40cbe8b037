//! The quantities that a card reports.

/// A device metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quantity {
    ComputeClock,
    MemoryClock,
    EdgeTemperature,
    HotspotTemperature,
    MemoryTemperature,
    SocketPower,
    Energy,
    ComputeActivity,
    MemoryActivity,
    MemoryUsed,
    MemoryTotal,
    Throttle,
}

/// Each quantity with the name and the unit of its series.
pub(super) const QUANTITIES: [(Quantity, &str, &str); 12] = [
    (Quantity::ComputeClock, "compute_clock", "Hz"),
    (Quantity::MemoryClock, "memory_clock", "Hz"),
    (Quantity::EdgeTemperature, "edge_temperature", "°C"),
    (Quantity::HotspotTemperature, "hotspot_temperature", "°C"),
    (Quantity::MemoryTemperature, "memory_temperature", "°C"),
    (Quantity::SocketPower, "socket_power", "W"),
    (Quantity::Energy, "energy", "J"),
    (Quantity::ComputeActivity, "compute_activity", "%"),
    (Quantity::MemoryActivity, "memory_activity", "%"),
    (Quantity::MemoryUsed, "memory_used", "B"),
    (Quantity::MemoryTotal, "memory_total", "B"),
    (Quantity::Throttle, "throttle", "bits"),
];
