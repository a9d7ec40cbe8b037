//! OpenCL: devices, sub-devices and clocks, through whichever loader is installed.
