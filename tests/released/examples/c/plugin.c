// A plugin for an imaginary machine: one CPU, and two accelerators that share a fabric link.
// Their counters are the host clock at 100 MHz.
//
//   cc -shared -fPIC -Iinclude examples/c/plugin.c -o plugin.so
//   GPUSCOPE_PLUGIN=./plugin.so gpuscope topo --backend plugin
//   cargo run --example conformance -- ./plugin.so
#define _POSIX_C_SOURCE 200809L
#include <gpuscope_plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ACCELERATORS = 2, FIRST_UID = 100 };

typedef struct {
  uint64_t clock_reads[ACCELERATORS];
} machine;

static uint32_t open_machine(void **state, gpuscope_text *summary, gpuscope_error *error) {
  if (!(*state = calloc(1, sizeof(machine)))) {
    strcpy(error->message, "out of memory");
    return GPUSCOPE_STATUS_UNAVAILABLE;
  }
  strcpy(*summary, "two imaginary accelerators");
  return GPUSCOPE_STATUS_OK;
}

static uint32_t clock_device(void *state, uint32_t index, gpuscope_clock_device *device, gpuscope_error *error) {
  (void)state, (void)error;
  if (index >= ACCELERATORS) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  device->driver_uid = FIRST_UID + index;
  device->frequency_hz = 100e6;
  snprintf(device->name, sizeof device->name, "imaginary accelerator %u", index);
  strcpy(device->method, "the host clock, divided by ten");
  return GPUSCOPE_STATUS_OK;
}

static uint32_t read_clock(void *state, uint32_t driver_uid, uint64_t *ticks, gpuscope_error *error) {
  if (driver_uid - FIRST_UID >= ACCELERATORS) {
    snprintf(error->message, sizeof error->message, "no accelerator has driver uid %u", driver_uid);
    return GPUSCOPE_STATUS_INVALID_ARGUMENT;
  }
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  *ticks = (uint64_t)now.tv_sec * 100000000 + (uint64_t)now.tv_nsec / 10;
  ((machine *)state)->clock_reads[driver_uid - FIRST_UID]++;
  return GPUSCOPE_STATUS_OK;
}

// Device 0 is the CPU.
static uint32_t topology_device(void *state, uint32_t index, gpuscope_topology_device *device, gpuscope_error *error) {
  (void)state, (void)error;
  if (index > ACCELERATORS) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  device->is_cpu = index == 0;
  device->has_driver_uid = index > 0;
  device->driver_uid = FIRST_UID + index - 1;
  strcpy(device->name, index == 0 ? "imaginary CPU" : "imaginary accelerator");
  return GPUSCOPE_STATUS_OK;
}

static uint32_t pair(void *state, uint32_t from, uint32_t to, gpuscope_pair *facts, gpuscope_error *error) {
  (void)state, (void)error;
  facts->coarse_access = facts->fine_access = from == to ? GPUSCOPE_ACCESS_DEFAULT : GPUSCOPE_ACCESS_GRANT;
  facts->hop_count = from != to;
  facts->hops[0] = from == 0 || to == 0
                       ? (gpuscope_hop){.link = GPUSCOPE_LINK_PCIE, .distance = 20, .atomics_32 = 1}
                       : (gpuscope_hop){.link = GPUSCOPE_LINK_XGMI, .distance = 15, .bandwidth_mb_s = 50000,
                                        .coherent = 1, .atomics_32 = 1, .atomics_64 = 1};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t metric(void *state, uint32_t index, gpuscope_metric *described, gpuscope_error *error) {
  (void)state, (void)error;
  if (index >= ACCELERATORS) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  snprintf(described->device, sizeof described->device, "imaginary accelerator %u", index);
  strcpy(described->name, "clock_reads");
  return GPUSCOPE_STATUS_OK;
}

static uint32_t read_metric(void *state, uint32_t index, double *value, gpuscope_error *error) {
  (void)error;
  *value = (double)((machine *)state)->clock_reads[index];
  return GPUSCOPE_STATUS_OK;
}

const gpuscope_plugin *gpuscope_plugin_table(void) {
  static const gpuscope_plugin table = {
      .version = GPUSCOPE_PLUGIN_VERSION,
      .size = sizeof(gpuscope_plugin),
      .open = open_machine,
      .close = free,
      .clock_device = clock_device,
      .read_clock = read_clock,
      .topology_device = topology_device,
      .pair = pair,
      .metric = metric,
      .read_metric = read_metric,
  };
  return &table;
}
