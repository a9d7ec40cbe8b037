// A program's own HSA tool. TOOL says what it does, and it prints what it has seen at exit.
//
// doorbell    wraps the doorbell.
// intercept   makes every queue an intercept queue, as rocprofiler does.
// callback    takes HIP's callback, as roctracer does.
// newer       poses as a runtime that makes its queues with hsa_amd_queue_create, and loads AGENT.
// unknown     poses as a runtime of an unknown version, and loads AGENT.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#define AMD_INTERNAL_BUILD
#include <hsa_api_trace.h>

using OnError = void (*)(hsa_status_t, hsa_queue_t *, void *);

static CoreApiTable core;
static AmdExtTable extension;
static std::atomic<long> seen;

static void store(hsa_signal_t signal, hsa_signal_value_t value) {
  seen++;
  core.hsa_signal_store_screlease_fn(signal, value);
}

static void on_packets(const void *packets, uint64_t count, uint64_t, void *,
                       hsa_amd_queue_intercept_packet_writer write) {
  for (uint64_t i = 0; i < count; i++) {
    auto &packet = static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[i];
    if ((packet.header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
    seen++;
    // The runtime aborts on a signal that is not its own.
    if (packet.completion_signal.handle) core.hsa_signal_load_relaxed_fn(packet.completion_signal);
  }
  write(packets, count);
}

static hsa_status_t create_intercepted(hsa_agent_t agent, uint32_t size, uint32_t type, OnError on_error,
                                       void *data, uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  auto status = extension.hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, scratch, lds, queue);
  return status ? status : extension.hsa_amd_queue_intercept_register_fn(*queue, on_packets, nullptr);
}

struct Request {
  uint16_t version, flags;
  uint8_t engine;
  uint32_t bytes, priority;
  OnError on_error;
  void *data;
  hsa_queue_t *queue;
  char rest[56];
};
using CreateQueues = hsa_status_t (*)(hsa_agent_t, Request *, uint32_t);
enum { CREATE_QUEUES = 88 };
static void *newer_extension[95];

static hsa_status_t create_queues(hsa_agent_t agent, Request *request, uint32_t) {
  seen++;
  return core.hsa_queue_create_fn(agent, request->bytes / 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, -1, -1,
                                  &request->queue);
}

static hsa_status_t create_by_request(hsa_agent_t agent, uint32_t size, uint32_t, OnError, void *, uint32_t,
                                      uint32_t, hsa_queue_t **queue) {
  Request request{1, getenv("IN_VIDEO_MEMORY") != nullptr, 0, size * 64};
  auto status = reinterpret_cast<CreateQueues>(newer_extension[CREATE_QUEUES])(agent, &request, 1);
  *queue = request.queue;
  return status;
}

static void load_agent(HsaApiTable tables) {
  auto load = reinterpret_cast<bool (*)(HsaApiTable *, uint64_t, uint64_t, void *)>(
      dlsym(dlopen(getenv("AGENT"), RTLD_NOW), "OnLoad"));
  load(&tables, tables.version.major_id, 0, nullptr);
}

static void take_callback() {
  using Callback = int (*)(uint32_t, uint32_t, void *);
  auto set = reinterpret_cast<void (*)(Callback)>(dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback"));
  set([](uint32_t, uint32_t, void *) { return seen++, -1; });
}

extern "C" bool OnLoad(HsaApiTable *tables, uint64_t, uint64_t, const char *const *) {
  std::string mode = getenv("TOOL");
  core = *tables->core_;
  extension = *tables->amd_ext_;
  atexit([] { printf("seen %ld\n", seen.load()); });
  if (mode == "doorbell") tables->core_->hsa_signal_store_screlease_fn = store;
  if (mode == "intercept") tables->core_->hsa_queue_create_fn = create_intercepted;
  if (mode == "callback") take_callback();
  if (mode != "newer" && mode != "unknown") return true;

  HsaApiTable posed = *tables;
  posed.amd_ext_ = reinterpret_cast<AmdExtTable *>(newer_extension);
  *posed.amd_ext_ = extension;
  posed.amd_ext_->version.major_id = mode == "newer" ? 2 : 3;
  posed.amd_ext_->version.minor_id = sizeof newer_extension;
  newer_extension[CREATE_QUEUES] = reinterpret_cast<void *>(create_queues);
  load_agent(posed);
  *tables->amd_ext_ = *posed.amd_ext_;
  tables->amd_ext_->version = extension.version;
  tables->core_->hsa_queue_create_fn = create_by_request;
  return true;
}
