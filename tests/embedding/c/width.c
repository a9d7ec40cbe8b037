// Devices on a counter of 32 bits. Arguments: the plugin that has it, and a profile to write.
#include "expect.h"

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  gpuscope_backends *backends;
  gpuscope_clock *clock;
  const gpuscope_clock_device *listed;
  size_t count;
  uint8_t valid_bits;
  OK(gpuscope_backends_open(&(gpuscope_open_options){.plugin = argv[1]}, &backends));
  OK(gpuscope_clock_open(backends, &clock));
  OK(gpuscope_clock_devices(clock, &listed, &count));
  gpuscope_clock_device copy = *listed;
  OK(gpuscope_release(clock));
  OK(gpuscope_clock_valid_bits(&copy, &valid_bits));
  EXPECT(valid_bits == 32);

  gpuscope_profiler *profiler;
  gpuscope_device *device;
  gpuscope_session *session;
  OK(gpuscope_profiler_create(0, &profiler));
  OK(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "as listed", .sampled_clock = &copy}, &device));
  OK(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "narrower", .sampled_clock = &copy, .valid_bits = 24}, &device));
  OK(gpuscope_session_start(profiler, &(gpuscope_session_options){.path = argv[2], .backends = backends}, &session));
  OK(gpuscope_session_stop(session));
}
