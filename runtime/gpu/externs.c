// Steps out of a GPU pipeline's call while an extern stage runs. A program's hook may hold a lock
// for as long as the context is acquired, and the stage may well acquire it too.
#include "runtime/gpu/call.h"
#include "runtime/include/weft_extern_abi.h"
#include "runtime/os/libc.h"

WEFT_PUBLIC int weft_gpu_extern_enter(weft_gpu_call *call, weft_extern *stage, int32_t on_device) {
  const weft_gpu_adapter *adapter = call->link.adapter;
  int code = weft_call_submit(call);
  if (!code) code = weft_extern_enter(stage, on_device ? adapter->interface() : NULL);
  if (code) return code;
  adapter->close(&call->link);
  call->open = false;
  return 0;
}

static bool reopen(weft_gpu_call *call) {
  weft_gpu_link link;
  weft_link_init(&link, call->link.adapter, call->link.user_context);
  if (!weft_link_open(&link, true)) return weft_gpu_fail(&call->link, "%s", link.why);
  if (link.device != call->link.device || link.stream != call->link.stream) {
    link.adapter->close(&link);
    return weft_gpu_fail(&call->link, "the context or the stream has changed");
  }
  memcpy((void *)call->link.own, (const void *)link.own, sizeof link.own);
  return true;
}

WEFT_PUBLIC int weft_gpu_extern_leave(weft_gpu_call *call, weft_extern *stage, int32_t code) {
  code = weft_extern_leave(stage, code);
  call->open = reopen(call);
  if (call->open) return code;
  return weft_call_fail(call, halide_error_code_gpu_device_error,
                        "lost its device in the extern stage ", stage->name, "");
}
