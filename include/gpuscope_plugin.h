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

// How a command ended.
enum gpuscope_outcome
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It ran to its end.
  GPUSCOPE_OUTCOME_FINISHED = 0,
  // The driver reported an error.
  GPUSCOPE_OUTCOME_FAILED = 1,
  // It was not seen to finish.
  GPUSCOPE_OUTCOME_UNFINISHED = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gpuscope_outcome gpuscope_outcome;
#else
typedef uint32_t gpuscope_outcome;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a command does. Any code of the file format is accepted.
enum gpuscope_command_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A kernel launch.
  GPUSCOPE_COMMAND_KIND_KERNEL = 0,
  // From a buffer to host memory.
  GPUSCOPE_COMMAND_KIND_READ_BUFFER = 1,
  // From host memory to a buffer.
  GPUSCOPE_COMMAND_KIND_WRITE_BUFFER = 2,
  // Between two buffers.
  GPUSCOPE_COMMAND_KIND_COPY_BUFFER = 3,
  // Fills a buffer.
  GPUSCOPE_COMMAND_KIND_FILL_BUFFER = 4,
  // From the host to a device.
  GPUSCOPE_COMMAND_KIND_COPY_HOST_TO_DEVICE = 24,
  // From a device to the host.
  GPUSCOPE_COMMAND_KIND_COPY_DEVICE_TO_HOST = 25,
  // Between two devices.
  GPUSCOPE_COMMAND_KIND_COPY_PEER = 26,
  // A function that runs on the host, in the queue's order.
  GPUSCOPE_COMMAND_KIND_HOST_FUNCTION = 28,
  // A barrier.
  GPUSCOPE_COMMAND_KIND_BARRIER = 29,
  // A command buffer, as a whole.
  GPUSCOPE_COMMAND_KIND_COMMAND_BUFFER = 30,
  // Anything else.
  GPUSCOPE_COMMAND_KIND_OTHER = 31,
  // One run of a zone.
  GPUSCOPE_COMMAND_KIND_ZONE = 32,
  // A draw.
  GPUSCOPE_COMMAND_KIND_DRAW = 33,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gpuscope_command_kind gpuscope_command_kind;
#else
typedef uint32_t gpuscope_command_kind;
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

// A device that runs commands, and the counter whose raw ticks they carry.
typedef struct gpuscope_activity_device {
  // 1 if the counter is one of the plugin's clocks, which then describes it.
  uint8_t has_driver_uid;
  // Otherwise: 1 if the ticks are already nanoseconds of the host clock.
  uint8_t is_host_clock;
  // Otherwise: the counter wraps at two to this power. Zero means 64.
  uint8_t valid_bits;
  // The key of its clock.
  uint32_t driver_uid;
  // With no such clock: the counter's nominal rate, or zero if it is unknown.
  double frequency_hz;
  // With no such clock: the counter's step, where it is coarser than one tick.
  uint64_t resolution_ns;
  // Its name.
  gpuscope_text name;
  // The API that drives it, such as `vulkan`.
  gpuscope_text api;
  // Its PCI address, as `0000:03:00.0`, or empty.
  gpuscope_text pci_address;
} gpuscope_activity_device;

// A queue or stream.
typedef struct gpuscope_activity_queue {
  // The id of its device.
  uint32_t device;
  // The process that owns it. Zero is the one that has loaded the plugin.
  uint32_t pid;
  // 1 if its commands can run in any order.
  uint8_t out_of_order;
  // Its name. It may be empty.
  gpuscope_text name;
  // With a `pid`, the name of that process.
  gpuscope_text process_name;
} gpuscope_activity_queue;

// A kernel, or the pipeline of a draw.
typedef struct gpuscope_activity_kernel {
  // Its name.
  gpuscope_text name;
  // The name of the program that it came from. It may be empty.
  gpuscope_text program;
} gpuscope_activity_kernel;

// A named stretch of a queue's work, such as a frame or a pass.
typedef struct gpuscope_activity_zone {
  // The id of the zone that holds it, which is lower than its own, or zero.
  uint32_t parent;
  // Its name.
  gpuscope_text name;
} gpuscope_activity_zone;

// A command that is over. Zero means unknown, or none, in every field after `outcome`.
//
// Host times are nanoseconds of the host clock: `CLOCK_MONOTONIC_RAW` on Linux.
typedef struct gpuscope_activity_command {
  // The id of its queue.
  uint32_t queue;
  // A `gpuscope_command_kind`.
  uint32_t kind;
  // A `gpuscope_outcome`.
  uint32_t outcome;
  // The id of its kernel, or of a draw's pipeline.
  uint32_t kernel;
  // The id of the innermost zone that holds it. For a run of a zone, that zone's own.
  uint32_t zone;
  // The operating system's id of the thread that enqueued it.
  uint32_t thread;
  // The raw tick at which the host put it on the queue.
  uint64_t queued;
  // The raw tick at which the runtime handed it to the device.
  uint64_t submitted;
  // The raw tick at which the device began it.
  uint64_t started;
  // The raw tick at which the device finished it.
  uint64_t ended;
  // The host time just before the enqueue call.
  uint64_t enqueue_begin_ns;
  // The host time just after it.
  uint64_t enqueue_end_ns;
  // A host time at which it was known to have finished. With zero, the time of its taking serves.
  uint64_t seen_done_ns;
  // Shared by the commands of one call, such as a graph launch.
  uint64_t launch;
  // The bytes that it moves.
  uint64_t bytes;
  // A kernel's work-items in each dimension, or a draw's vertices and instances.
  uint64_t global[3];
  // A kernel's work-group size.
  uint32_t local[3];
} gpuscope_activity_command;

// What a plugin's `gpuscope_plugin_table()` returns. It must last as long as the library.
//
// Each call returns a `gpuscope_status`, and after a failure has filled in `error`. Outputs arrive
// zeroed. A call that lists things returns `GPUSCOPE_STATUS_OUT_OF_RANGE` for the first index past
// the end. Calls on one `state` come from any thread, one at a time.
//
// Clocks, topology and metrics take two calls each. Leave both null for what the plugin lacks.
//
// Activity takes `activity_device`, `activity_queue`, `start_activity`, `stop_activity` and
// `take_command`. Its lists count from 1, with no gaps. They can grow at any time, and an item never
// changes. Whatever a command names is listed by the time that the command is taken.
typedef struct gpuscope_plugin {
  // `GPUSCOPE_PLUGIN_VERSION`.
  uint32_t version;
  // `sizeof(gpuscope_plugin)`. Calls that a shorter table lacks are null. The further calls of
  // a longer one are not made.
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
  // Reads a counter, as quickly as it can. gpuscope reads the host clock around the call.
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
  // Says at which power of two a counter wraps, from 16 to 64. If it is null, each has 64 bits.
  uint32_t (*clock_valid_bits)(void *state,
                               uint32_t driver_uid,
                               uint8_t *valid_bits,
                               struct gpuscope_error *error);
  // Lists the devices that run commands.
  uint32_t (*activity_device)(void *state,
                              uint32_t id,
                              struct gpuscope_activity_device *device,
                              struct gpuscope_error *error);
  // Lists their queues.
  uint32_t (*activity_queue)(void *state,
                             uint32_t id,
                             struct gpuscope_activity_queue *queue,
                             struct gpuscope_error *error);
  // Lists the kernels. It may be null.
  uint32_t (*activity_kernel)(void *state,
                              uint32_t id,
                              struct gpuscope_activity_kernel *kernel,
                              struct gpuscope_error *error);
  // Lists the zones. It may be null.
  uint32_t (*activity_zone)(void *state,
                            uint32_t id,
                            struct gpuscope_activity_zone *zone,
                            struct gpuscope_error *error);
  // Switches collection on, and forgets any command that was not taken.
  uint32_t (*start_activity)(void *state, struct gpuscope_error *error);
  // Switches collection off. The commands that are left are taken after it.
  uint32_t (*stop_activity)(void *state, struct gpuscope_error *error);
  // Hands over the next command, once. `GPUSCOPE_STATUS_OUT_OF_RANGE` means that none is waiting.
  uint32_t (*take_command)(void *state,
                           struct gpuscope_activity_command *command,
                           struct gpuscope_error *error);
  // Says how many commands it has lost since it was last asked. It may be null.
  uint32_t (*take_dropped)(void *state, uint64_t *count, struct gpuscope_error *error);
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
