/* What a gpuscope plugin implements. It links against nothing. Written by cbindgen: do not edit. */

#ifndef GPUSCOPE_PLUGIN_H
#define GPUSCOPE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

// The version of the table that this header describes.
#define GPUSCOPE_PLUGIN_VERSION 1

// The room for a text, with its closing NUL.
#define GPUSCOPE_TEXT_BYTES 256

// The most hops between two devices.
#define GPUSCOPE_MAX_HOPS 16

// How a call ended.
enum gpuscope_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It succeeded.
  GPUSCOPE_STATUS_OK = 0,
  // The caller, or a file, gave something malformed.
  GPUSCOPE_STATUS_INVALID_ARGUMENT = 1,
  // A value lies outside its range, or past a stated limit.
  GPUSCOPE_STATUS_OUT_OF_RANGE = 2,
  // The call is well formed, but the state that it needs does not hold.
  GPUSCOPE_STATUS_FAILED_PRECONDITION = 3,
  // The hardware, driver or fact is absent.
  GPUSCOPE_STATUS_UNAVAILABLE = 4,
  // The backend or platform has no such operation.
  GPUSCOPE_STATUS_UNIMPLEMENTED = 5,
  // Stored data is damaged.
  GPUSCOPE_STATUS_DATA_LOSS = 6,
  // The operating system refused a read or a write.
  GPUSCOPE_STATUS_IO = 7,
  // A driver, or gpuscope, broke its own contract.
  GPUSCOPE_STATUS_INTERNAL = 8,
  // A handle is null.
  GPUSCOPE_STATUS_NULL_HANDLE = 100,
  // What was given as a kernel has been released, or is no kernel.
  GPUSCOPE_STATUS_INVALID_KERNEL = 101,
  // Any other handle has been released, or is of another type.
  GPUSCOPE_STATUS_INVALID_HANDLE = 102,
  // There is no such property.
  GPUSCOPE_STATUS_UNKNOWN_PROPERTY = 103,
  // The size of a buffer is zero or too small. The buffer is untouched.
  GPUSCOPE_STATUS_INVALID_SIZE = 104,
  // A pointer that is needed is null.
  GPUSCOPE_STATUS_NULL_POINTER = 105,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gpuscope_status gpuscope_status;
#else
typedef uint32_t gpuscope_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether a device may touch a pool of memory.
enum gpuscope_access
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It cannot.
  GPUSCOPE_ACCESS_NEVER = 0,
  // It may.
  GPUSCOPE_ACCESS_DEFAULT = 1,
  // It may, once the owner has granted it.
  GPUSCOPE_ACCESS_GRANT = 2,
  // The owner has no such pool.
  GPUSCOPE_ACCESS_NO_POOL = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gpuscope_access gpuscope_access;
#else
typedef uint32_t gpuscope_access;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The technology of one hop.
enum gpuscope_link
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // PCI Express.
  GPUSCOPE_LINK_PCIE = 0,
  // The xGMI fabric between GPUs.
  GPUSCOPE_LINK_XGMI = 1,
  // HyperTransport, between CPUs.
  GPUSCOPE_LINK_HYPERTRANSPORT = 2,
  // QPI or UPI, between CPUs.
  GPUSCOPE_LINK_QPI = 3,
  // InfiniBand.
  GPUSCOPE_LINK_INFINIBAND = 4,
  // One that is not listed.
  GPUSCOPE_LINK_OTHER = 5,
  // The NVLink fabric between GPUs.
  GPUSCOPE_LINK_NVLINK = 6,
  // A link between CPUs, of unknown make.
  GPUSCOPE_LINK_SOCKET = 7,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gpuscope_link gpuscope_link;
#else
typedef uint32_t gpuscope_link;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// UTF-8 text that ends at a NUL. Longer text is cut.
typedef char gpuscope_text[GPUSCOPE_TEXT_BYTES];

// Why a plugin's call failed.
typedef struct gpuscope_error {
  // The cause.
  gpuscope_text message;
  // What the user can do about it. It may stay empty.
  gpuscope_text remedy;
} gpuscope_error;

// A device whose counter can be read.
typedef struct gpuscope_clock_device {
  // The driver's key for it.
  uint32_t driver_uid;
  // The counter's nominal rate, or zero if it is unknown.
  double frequency_hz;
  // The counter's step, where it is coarser than one tick.
  uint64_t resolution_ns;
  // The device's name.
  gpuscope_text name;
  // How the counter is read.
  gpuscope_text method;
} gpuscope_clock_device;

// A CPU or a GPU of a topology.
typedef struct gpuscope_topology_device {
  // 1 for one NUMA node of the host, 0 for a GPU.
  uint8_t is_cpu;
  // 1 if `driver_uid` is known.
  uint8_t has_driver_uid;
  // The key that its clock has too.
  uint32_t driver_uid;
  // Its compute units, or zero if they are unknown.
  uint32_t compute_units;
  // The memory that it owns, or zero if that is unknown.
  uint64_t memory_bytes;
  // Its model.
  gpuscope_text name;
  // The PCI address of its card, as `0000:03:00.0`, or empty.
  gpuscope_text pci_address;
} gpuscope_topology_device;

// One hop of a route. Each flag is 0 or 1.
typedef struct gpuscope_hop {
  // A `gpuscope_link`.
  uint32_t link;
  // Its weight on the scale of NUMA distances, where 10 is local. Zero if unknown.
  uint32_t distance;
  // Its bandwidth at best. Zero if unknown.
  uint32_t bandwidth_mb_s;
  // It passes through another GPU.
  uint8_t relayed;
  // Caches stay coherent across it.
  uint8_t coherent;
  // It carries 32-bit atomics.
  uint8_t atomics_32;
  // It carries 64-bit atomics.
  uint8_t atomics_64;
} gpuscope_hop;

// How one device reaches the memory of another.
typedef struct gpuscope_pair {
  // A `gpuscope_access`, to ordinary memory.
  uint32_t coarse_access;
  // A `gpuscope_access`, to memory that is coherent while commands run.
  uint32_t fine_access;
  // How many of `hops` are used. There are none within one die.
  uint32_t hop_count;
  // The route.
  struct gpuscope_hop hops[GPUSCOPE_MAX_HOPS];
} gpuscope_pair;

// A quantity that a device measures.
typedef struct gpuscope_metric {
  // The device, as people would name it.
  gpuscope_text device;
  // The quantity, such as `socket_power`.
  gpuscope_text name;
  // The unit of its values, such as `W`.
  gpuscope_text unit;
} gpuscope_metric;

// What a plugin's `gpuscope_plugin_table()` returns. It must last as long as the library.
//
// Each call returns a `gpuscope_status`, and after a failure has filled in `error`. Outputs arrive
// zeroed. A call that lists things returns `GPUSCOPE_STATUS_OUT_OF_RANGE` for the first index past
// the end. Calls on one `state` come from any thread, one at a time.
//
// Clocks, topology and metrics take two calls each. Leave both null for what the plugin lacks.
typedef struct gpuscope_plugin {
  // `GPUSCOPE_PLUGIN_VERSION`.
  uint32_t version;
  // `sizeof(gpuscope_plugin)`.
  uint32_t size;
  // Makes the state that the other calls get, and writes one line on what was found.
  uint32_t (*open)(void **state, gpuscope_text *summary, struct gpuscope_error *error);
  // Frees the state. It may be null.
  void (*close)(void *state);
  // Lists the devices whose counters can be read.
  uint32_t (*clock_device)(void *state,
                           uint32_t index,
                           struct gpuscope_clock_device *device,
                           struct gpuscope_error *error);
  // Reads a 64-bit counter, as quickly as it can. gpuscope reads the host clock around the call.
  uint32_t (*read_clock)(void *state,
                         uint32_t driver_uid,
                         uint64_t *ticks,
                         struct gpuscope_error *error);
  // Lists the CPUs and the GPUs.
  uint32_t (*topology_device)(void *state,
                              uint32_t index,
                              struct gpuscope_topology_device *device,
                              struct gpuscope_error *error);
  // Says how device `from` reaches memory of device `to`, which can be the same one.
  // `GPUSCOPE_STATUS_UNAVAILABLE` means that it is unknown.
  uint32_t (*pair)(void *state,
                   uint32_t from,
                   uint32_t to,
                   struct gpuscope_pair *pair,
                   struct gpuscope_error *error);
  // Lists the metrics.
  uint32_t (*metric)(void *state,
                     uint32_t index,
                     struct gpuscope_metric *metric,
                     struct gpuscope_error *error);
  // Reads one metric. `GPUSCOPE_STATUS_UNAVAILABLE` means that it has no value now.
  uint32_t (*read_metric)(void *state, uint32_t index, double *value, struct gpuscope_error *error);
} gpuscope_plugin;

#endif  /* GPUSCOPE_PLUGIN_H */

#ifdef __cplusplus
extern "C"
#endif
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
// The one function that a plugin exports.
const gpuscope_plugin *gpuscope_plugin_table(void);
