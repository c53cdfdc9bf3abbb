// The report behind `weft doctor`: what this machine has, whether it works, and the target for it.
#include "runtime/gpu/shared.h"
#include "runtime/os/libc.h"

typedef struct Doctor {
  void *user_context;
  void (*print)(void *, const char *);
  char cpu_target[256];
  char gpu_features[64]; // Of the first device that works.
  bool broken;
} Doctor;

// Prints `text` as whole lines, the first after `label` and the others indented.
static void print_lines(const Doctor *doctor, const char *label, const char *text) {
  do {
    int length = (int)strcspn(text, "\n");
    char line[WEFT_MESSAGE_BYTES];
    (void)snprintf(line, sizeof line, "%-12s%.*s\n", label, length, text);
    doctor->print(doctor->user_context, line);
    label = "";
    text += length + (text[length] == '\n');
  } while (*text);
}

static bool run_test_kernel(weft_gpu_link *link) {
  enum { EXPECTED = 0x57656674 };
  weft_gpu_module *module = link->adapter->self_test;
  void *program = NULL;
  uint32_t word = 0;
  int64_t bytes = sizeof word;
  uint64_t address = 0;
  if (!weft_link_load(link, module, &program) || !weft_pool_take(link, &bytes, "a word", &address))
    return false;
  uint64_t slots[] = {[WEFT_SLOT_FIRST] = address, EXPECTED};
  weft_launch launch = {0, {1, 1, 1}, slots};
  bool ok = weft_link_copy_bytes(link, WEFT_UPLOAD, (uintptr_t)&word, address, sizeof word, "") &&
            link->adapter->submit(link, module, program, &launch, 1) &&
            weft_link_copy_bytes(link, WEFT_DOWNLOAD, address, (uintptr_t)&word, sizeof word, "");
  weft_pool_return(link, address);
  return ok &&
         (word == EXPECTED || weft_gpu_fail(link, "it stored 0x%x, not 0x%x", word, EXPECTED));
}

static void examine_device(Doctor *doctor, const weft_gpu_adapter *adapter, int ordinal) {
  char label[32], text[2 * WEFT_MESSAGE_BYTES] = "", features[64] = "";
  weft_gpu_link link;
  weft_link_init(&link, adapter, doctor->user_context);
  link.ordinal = ordinal;
  bool opened = weft_link_open(&link, true), works = false;
  if (opened) {
    adapter->describe(&link, text, sizeof text, features);
    works = run_test_kernel(&link);
    adapter->close(&link);
  }
  if (works && link.device->emulated)
    weft_append(text, sizeof text,
                "a test kernel ran, on the CPU: this device tests %s code, and `host` is faster\n",
                adapter->name);
  else if (works)
    weft_append(text, sizeof text, "a test kernel ran; its target is host-%s\n", features);
  else
    weft_append(text, sizeof text, "%s: %s\n", opened ? "a test kernel FAILED" : "cannot be opened",
                link.why);
  if (works && !link.device->emulated && !*doctor->gpu_features)
    memcpy(doctor->gpu_features, features, sizeof features);
  doctor->broken |= !works;
  (void)snprintf(label, sizeof label, "  device %d", ordinal);
  print_lines(doctor, label, text);
}

static void examine_api(Doctor *doctor, const weft_gpu_adapter *adapter) {
  char text[2 * WEFT_MESSAGE_BYTES] = "";
  int count = 0;
  weft_gpu_link link;
  weft_link_init(&link, adapter, doctor->user_context);
  if (!adapter->enumerate(&link, text, sizeof text, &count)) {
    weft_append(text, sizeof text, "not available: %s\n", link.why);
    count = 0;
  } else if (!count) {
    weft_append(text, sizeof text, "no devices\n");
  }
  print_lines(doctor, adapter->name, text);
  for (int i = 0; i < count; i++) examine_device(doctor, adapter, i);
}

WEFT_PUBLIC int weft_doctor(void *user_context, void (*print)(void *, const char *)) {
  Doctor doctor = {user_context, print ? print : halide_print};
  char text[512] = "";
  int32_t features = weft_cpu_features();
  weft_append(text, sizeof text, "%s, %d usable cores, %d threads\nfeatures:", weft_platform(),
              weft_usable_cpus(), halide_get_num_threads());
  weft_append_cpu_features(text, sizeof text, features, " ");
  if (!features) weft_append(text, sizeof text, " the baseline alone");
  print_lines(&doctor, "CPU", text);
  weft_append(doctor.cpu_target, sizeof doctor.cpu_target, "%s", weft_platform());
  weft_append_cpu_features(doctor.cpu_target, sizeof doctor.cpu_target, features, "-");

  examine_api(&doctor, weft_cuda_adapter());
  examine_api(&doctor, weft_vulkan_adapter());

  const char *dash = *doctor.gpu_features ? "-" : "";
  (void)snprintf(text, sizeof text, "target=host%s%s\nor, from another machine, target=%s%s%s",
                 dash, doctor.gpu_features, doctor.cpu_target, dash, doctor.gpu_features);
  print_lines(&doctor, "Use", text);
  return doctor.broken ? halide_error_code_gpu_device_error : 0;
}
