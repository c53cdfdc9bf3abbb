// Loads kernels: chooses a form of each for the device, and makes their pipelines.
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

// ---- Forms

static int32_t missing_features(const weft_vk_session *vk, const weft_kernel *kernel) {
  return (kernel->needs | WEFT_VK_IMPLIED_FEATURES) & ~vk->features &
         ((1 << WEFT_VK_FEATURE_COUNT) - 1);
}

static const void *end_of(const weft_kernel *kernel) {
  return (const char *)kernel->code + kernel->code_bytes;
}

static weft_kernel in_form(weft_kernel kernel, const weft_vk_fallback *form, const void *code) {
  kernel.code = code;
  kernel.code_bytes = form->code_bytes;
  kernel.shared_bytes = form->shared_bytes;
  kernel.needs = form->needs;
  return kernel;
}

static weft_kernel next_form(weft_kernel kernel) {
  const weft_vk_fallback *next = end_of(&kernel);
  return in_form(kernel, next, next + 1);
}

WEFT_INTERNAL const weft_vk_baseline *weft_vk_baseline_of(const weft_kernel *kernel) {
  weft_kernel last = *kernel;
  while (last.needs & (1 << WEFT_VK_FALLBACK | 1 << WEFT_VK_UPGRADE)) last = next_form(last);
  return last.needs >> WEFT_VK_BASELINE & 1 ? end_of(&last) : NULL;
}

static weft_kernel baseline_form(const weft_kernel *kernel) {
  const weft_vk_baseline *baseline = weft_vk_baseline_of(kernel);
  return in_form(*kernel, &baseline->form, baseline + 1);
}

// The first upgrade that the device can run. Without one, the first other form whose features it
// has, or else the last.
static weft_kernel best_form(weft_gpu_link *link, weft_kernel kernel) {
  const weft_vk_session *vk = weft_vk(link);
  weft_kernel chosen = kernel;
  while (kernel.needs >> WEFT_VK_FALLBACK & 1) {
    kernel = next_form(kernel);
    if (missing_features(vk, &chosen)) chosen = kernel;
  }
  while (kernel.needs >> WEFT_VK_UPGRADE & 1) {
    kernel = next_form(kernel);
    if (!missing_features(vk, &kernel) &&
        (uint32_t)kernel.shared_bytes <= vk->properties.limits.maxComputeSharedMemorySize)
      return kernel;
  }
  return chosen;
}

static bool can_run(weft_gpu_link *link, const weft_kernel *kernel) {
  const weft_vk_session *vk = weft_vk(link);
  const VkPhysicalDeviceLimits *limits = &vk->properties.limits;
  const char *device = vk->properties.deviceName;
  int32_t missing = missing_features(vk, kernel);
  if (missing) {
    char names[512] = "";
    weft_vk_append_features(names, sizeof names, missing);
    return weft_gpu_fail(link, "the kernel %s needs %s, which %s lacks", kernel->name, names,
                         device);
  }
  if ((uint32_t)kernel->shared_bytes > limits->maxComputeSharedMemorySize)
    return weft_gpu_fail(link,
                         "the kernel %s needs %d bytes of shared memory, and %s has %u "
                         "(maxComputeSharedMemorySize); schedule smaller tiles",
                         kernel->name, kernel->shared_bytes, device,
                         limits->maxComputeSharedMemorySize);
  const int32_t *threads = kernel->threads;
  const uint32_t *most = limits->maxComputeWorkGroupSize;
  if ((uint32_t)(threads[0] * threads[1] * threads[2]) > limits->maxComputeWorkGroupInvocations ||
      (uint32_t)threads[0] > most[0] || (uint32_t)threads[1] > most[1] ||
      (uint32_t)threads[2] > most[2])
    return weft_gpu_fail(link,
                         "the kernel %s has blocks of %dx%dx%d threads, and %s allows %u in all "
                         "(maxComputeWorkGroupInvocations) and %ux%ux%u (maxComputeWorkGroupSize)",
                         kernel->name, threads[0], threads[1], threads[2], device,
                         limits->maxComputeWorkGroupInvocations, most[0], most[1], most[2]);
  return true;
}

// The baseline form is the last resort, so a kernel without one fails for the best form's reason.
static bool choose(weft_gpu_link *link, const weft_kernel *kernel, weft_kernel *form,
                   bool *is_baseline) {
  *form = best_form(link, *kernel);
  *is_baseline = !can_run(link, form);
  if (!*is_baseline) return true;
  if (!weft_vk_baseline_of(kernel)) return false;
  *link->why = 0;
  *form = baseline_form(kernel);
  return true;
}

// ---- Pipelines

// The constant tables that follow a kernel's module.
static size_t table_bytes(const weft_kernel *kernel) {
  if (!(kernel->needs >> WEFT_VK_TABLES & 1)) return 0;
  return 4 * (size_t)((const uint32_t *)kernel->code)[(kernel->code_bytes / 4) - 1];
}

static size_t module_bytes(const weft_kernel *kernel) {
  return kernel->code_bytes - (table_bytes(kernel) ? table_bytes(kernel) + 4 : 0);
}

static bool create_pipeline(weft_gpu_link *link, const weft_kernel *kernel, VkPipelineLayout layout,
                            const uint64_t addresses[WEFT_VK_ADDRESS_COUNT], VkPipeline *pipeline) {
  const weft_vk_session *vk = weft_vk(link);
  VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = module_bytes(kernel), .pCode = kernel->code};
  VkShaderModule module = NULL;
  VkResult result = vk->CreateShaderModule(vk->handle, &code, NULL, &module);
  if (result >= 0) {
    enum { HALVES = 2 * WEFT_VK_ADDRESS_COUNT };
    VkSpecializationMapEntry entries[HALVES];
    for (uint32_t i = 0; i < HALVES; i++) entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    VkSpecializationInfo constants = {HALVES, entries, sizeof(uint32_t) * HALVES, addresses};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &constants},
        .layout = layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = WEFT_VK_MATRIX_THREADS};
    if (kernel->needs & WEFT_VK_ANY_MATRICES) {
      info.stage.pNext = &size;
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    result = vk->CreateComputePipelines(vk->handle, NULL, 1, &info, NULL, pipeline);
    vk->DestroyShaderModule(vk->handle, module, NULL);
  }
  char what[256] = "";
  weft_append(what, sizeof what, "compiling the kernel %s", kernel->name);
  return weft_vk_check(link, what, result);
}

WEFT_INTERNAL VkPipeline weft_vk_baseline_pipeline(const weft_vk_step *step,
                                                   const weft_vk_plan *plan) {
  size_t count = (size_t)plan->count;
  weft_vk_loaded *loaded = &step->program->kernels[step->launch->kernel];
  for (const weft_vk_variant *v = loaded->variants; v; v = v->next)
    if (v->page_bytes == plan->page_bytes && v->shares == plan->shares &&
        !memcmp(v->bindings, plan->bindings, count))
      return v->pipeline;
  const weft_vk_session *vk = weft_vk(step->link);
  weft_kernel form = baseline_form(step->kernel);
  weft_vk_variant *made = malloc(sizeof *made + count);
  uint32_t *words = malloc(module_bytes(&form) + (sizeof *words * (count + WEFT_VK_PAGES)));
  bool good = made && words;
  if (good) {
    form.code_bytes = weft_vk_relink(form.code, module_bytes(&form), plan, words);
    form.code = words;
    form.needs = 0;
    uint64_t constants[WEFT_VK_ADDRESS_COUNT] = {[WEFT_VK_ADDRESS_CHECK] = vk->caps_loops,
                                                 [WEFT_VK_CONSTANT_PAGE_WORDS / 2] =
                                                     plan->page_bytes ? plan->page_bytes / 4 : 1};
    good = create_pipeline(step->link, &form, vk->baseline_layout, constants, &made->pipeline);
  } else {
    weft_gpu_fail(step->link, "the host is out of memory");
  }
  free(words);
  if (!good) {
    free(made);
    return NULL;
  }
  memcpy(made->bindings, plan->bindings, count);
  made->page_bytes = plan->page_bytes;
  made->shares = plan->shares;
  made->next = loaded->variants;
  loaded->variants = made;
  loaded->has_run = false;
  return made->pipeline;
}

// ---- Programs

static bool lay_out_data(weft_gpu_link *link, const weft_gpu_module *module,
                         weft_vk_program *program) {
  size_t bytes = 0;
  for (int i = 0; i < module->kernel_count; i++) {
    weft_kernel form;
    bool is_baseline = false;
    if (!choose(link, &module->kernels[i], &form, &is_baseline)) return false;
    weft_vk_loaded *loaded = &program->kernels[i];
    *loaded = (weft_vk_loaded){.data = bytes, .has_loops = form.needs >> WEFT_VK_LOOPS & 1};
    if (is_baseline || weft_vk(link)->caps_loops || table_bytes(&form))
      loaded->data_bytes = WEFT_VK_TABLES_AT + table_bytes(&form);
    bytes += loaded->data_bytes;
  }
  return !bytes || weft_vk_allocate(link, WEFT_VK_HEAP_PARAMETERS, (int64_t)bytes, &program->data);
}

// A baseline form's pipeline waits for a launch, which says how its buffers are bound.
static bool load_kernel(weft_gpu_link *link, const weft_kernel *kernel, const weft_vk_place *data,
                        weft_vk_loaded *loaded) {
  const weft_vk_session *vk = weft_vk(link);
  weft_kernel form;
  bool is_baseline = false;
  choose(link, kernel, &form, &is_baseline);
  uint64_t addresses[WEFT_VK_ADDRESS_COUNT] = {0};
  uint64_t start = data->address - weft_vk_device_of(link)->tag + loaded->data;
  if (vk->caps_loops) {
    addresses[WEFT_VK_ADDRESS_CHECK] = start;
    memcpy(data->host + loaded->data, &(weft_vk_loop_check){.laps = 2}, sizeof(weft_vk_loop_check));
  }
  if (table_bytes(&form)) {
    addresses[WEFT_VK_ADDRESS_TABLES] = start + WEFT_VK_TABLES_AT;
    memcpy(data->host + loaded->data + WEFT_VK_TABLES_AT,
           (const char *)form.code + module_bytes(&form), table_bytes(&form));
  }
  return is_baseline || create_pipeline(link, &form, vk->layout, addresses, &loaded->pipeline);
}

WEFT_INTERNAL bool weft_vk_load(weft_gpu_link *link, const weft_gpu_module *module,
                                void **program) {
  weft_vk_program *made =
      calloc(1, sizeof *made + (sizeof *made->kernels * (size_t)module->kernel_count));
  if (!made) return weft_gpu_fail(link, "the host is out of memory");
  weft_vk(link)->programs++;
  bool good = lay_out_data(link, module, made);
  for (int i = 0; good && i < module->kernel_count; i++) {
    good = load_kernel(link, &module->kernels[i], &made->data, &made->kernels[i]);
    made->count += good;
  }
  if (good)
    *program = made;
  else
    weft_vk_unload(link, made);
  return good;
}

WEFT_INTERNAL void weft_vk_unload(weft_gpu_link *link, void *program) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_program *old = program;
  vk->programs--;
  (void)weft_vk_finish(link, vk->submitted); // The wait before this one may have failed.
  weft_vk_forget_batches(vk);
  for (int i = 0; i < old->count; i++) {
    vk->DestroyPipeline(vk->handle, old->kernels[i].pipeline, NULL);
    for (weft_vk_variant *v = old->kernels[i].variants, *next = NULL; v; v = next) {
      next = v->next;
      vk->DestroyPipeline(vk->handle, v->pipeline, NULL);
      free(v);
    }
  }
  weft_vk_free(link, old->data.address);
  free(old);
}
