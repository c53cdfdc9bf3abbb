// Decides what a baseline form's bindings hold. Each is a *window* on one VkBuffer.
//
// A device may have as few as four. If a kernel has more variables than that, it makes do with
// four, and those whose memory is in one chunk share a window. If there are still too many, the
// smallest are *gathered*: the kernel works on copies of them, which lie side by side.
//
// A binding may hold as little as 128 MiB. If a window is larger, each becomes a run of pages.
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

enum { MOST_ALIGNMENT = 256 }; // Of a window's start.

typedef struct Window {
  weft_vk_region region;
  uint64_t bytes; // Of its uses, without the gaps between them.
  bool is_gathered;
  int first; // Of its bindings.
} Window;

static uint64_t size_of(weft_vk_region region) { return region.end - region.begin; }

static weft_vk_region hull(weft_vk_region a, weft_vk_region b) {
  if (b.begin < a.begin) a.begin = b.begin;
  if (b.end > a.end) a.end = b.end;
  return a;
}

static uint64_t window_start(const weft_vk_session *vk, weft_vk_region region) {
  return region.begin & -vk->properties.limits.minStorageBufferOffsetAlignment;
}

static bool fits(const weft_vk_session *vk, weft_vk_region region) {
  return region.end - window_start(vk, region) <= vk->properties.limits.maxStorageBufferRange;
}

WEFT_INTERNAL uint32_t weft_vk_binding_count(const weft_vk_session *vk) {
  uint32_t count = vk->properties.limits.maxPerStageDescriptorStorageBuffers;
  return count < WEFT_VK_MOST_BINDINGS ? count : WEFT_VK_MOST_BINDINGS;
}

// ---- Uses

static weft_vk_region region_at(const weft_vk_place *place, uint64_t skip, uint64_t bytes) {
  uint64_t begin = place->offset + skip;
  return (weft_vk_region){place->buffer, begin, begin + bytes, begin};
}

static bool find_uses(const weft_vk_step *step, weft_vk_use *uses) {
  const weft_vk_session *vk = weft_vk(step->link);
  const weft_vk_baseline *form = weft_vk_baseline_of(step->kernel);
  const weft_vk_loaded *loaded = &step->program->kernels[step->launch->kernel];
  bool checks = vk->caps_loops && loaded->has_loops;
  bool has_data = checks || loaded->data_bytes > WEFT_VK_TABLES_AT;
  uses[WEFT_VK_BINDING_DATA] = (weft_vk_use){
      region_at(&step->program->data, loaded->data, has_data ? loaded->data_bytes : 0), true,
      checks};
  if (form->spilled_bytes)
    uses[WEFT_VK_BINDING_SPILLED] =
        (weft_vk_use){region_at(&vk->spilled, 0, vk->spilled.room), true};
  if (step->overflow.room)
    uses[WEFT_VK_BINDING_OVERFLOW] =
        (weft_vk_use){region_at(&step->overflow, 0, step->overflow.room), true};
  weft_vk_use *use = uses + WEFT_VK_BINDING_FIRST;
  for (int slot = WEFT_SLOT_FIRST; slot < step->kernel->slot_count; slot++) {
    int access = step->kernel->slots[slot];
    uint64_t address = step->launch->slots[slot];
    if (access == WEFT_SLOT_VALUE) continue;
    use->is_declared = true;
    use->is_written = access & WEFT_SLOT_WRITES || use >= uses + form->first_report;
    if (address && !weft_vk_find_region(step->link, address, &use->region)) return false;
    use++;
  }
  return true;
}

// Uses that overlap must be copied together, or copying one back would undo writes to the other.
static void join_overlaps(weft_vk_use *uses, int count) {
  for (bool grew = true; grew;) {
    grew = false;
    for (weft_vk_use *a = uses; a < uses + count; a++) {
      for (weft_vk_use *b = a + 1; b < uses + count; b++) {
        weft_vk_region x = a->region, y = b->region;
        if (x.buffer != y.buffer || x.end <= y.begin || y.end <= x.begin) continue;
        grew |= x.begin != y.begin || x.end != y.end || a->is_written != b->is_written;
        a->region = hull(x, y);
        b->region = hull(y, x);
        a->is_written = b->is_written = a->is_written || b->is_written;
        b->is_repeat = true;
      }
    }
  }
}

// ---- Windows

static bool takes_in(const weft_vk_session *vk, weft_vk_region window, weft_vk_region use) {
  weft_vk_region both = hull(window, use);
  return window.buffer == use.buffer && (fits(vk, both) || size_of(both) == size_of(window));
}

// Gives each use the first window that can take it in. An empty use is left with window 0.
static int share_windows(const weft_vk_session *vk, weft_vk_plan *plan, Window *windows) {
  int count = 0;
  for (weft_vk_use *use = plan->uses; use < plan->uses + plan->count; use++) {
    if (!size_of(use->region)) continue;
    Window *w = windows;
    while (w < windows + count && !takes_in(vk, w->region, use->region)) w++;
    if (w == windows + count) windows[count++] = (Window){use->region};
    w->region = hull(w->region, use->region);
    if (!use->is_repeat) w->bytes += size_of(use->region);
    use->window = (int)(w - windows);
  }
  if (!count) windows[count++] = (Window){plan->spare};
  return count;
}

// Of the first `count` windows, but for `other`.
static int smallest(const Window *windows, int count, int other) {
  int best = other == 0;
  for (int i = 0; i < count; i++)
    if (i != other && windows[i].bytes < windows[best].bytes) best = i;
  return best;
}

static void merge_smallest(weft_vk_plan *plan, Window *windows) {
  int count = plan->window_count--, a = smallest(windows, count, -1),
      b = smallest(windows, count, a);
  int kept = a < b ? a : b, gone = a + b - kept;
  windows[kept].bytes += windows[gone].bytes;
  windows[kept].is_gathered = true;
  windows[kept].region = (weft_vk_region){.end = windows[kept].bytes};
  memmove(windows + gone, windows + gone + 1, sizeof *windows * (size_t)(count - gone - 1));
  for (weft_vk_use *use = plan->uses; use < plan->uses + plan->count; use++)
    use->window = use->window == gone ? kept : use->window - (use->window > gone);
}

// Lays out the copies for one window.
static void gather(const weft_vk_session *vk, weft_vk_plan *plan, Window *window, int number) {
  window->region = region_at(&vk->gathered, plan->gathered_bytes, window->bytes);
  uint64_t next = window->region.begin;
  plan->gathered_bytes += (window->bytes + MOST_ALIGNMENT - 1) & -(uint64_t)MOST_ALIGNMENT;
  for (weft_vk_use *use = plan->uses; use < plan->uses + plan->count; use++) {
    if (use->window != number || !size_of(use->region)) continue;
    const weft_vk_use *first = plan->uses;
    while (!size_of(first->region) || first->region.buffer != use->region.buffer ||
           first->region.begin != use->region.begin)
      first++;
    use->is_gathered = true;
    use->copy = first == use ? next : first->copy;
    if (first == use) next += size_of(use->region);
  }
}

// Numbers the windows' bindings, and gives how many they take.
static uint64_t count_bindings(const weft_vk_session *vk, const weft_vk_plan *plan,
                               Window *windows) {
  uint64_t count = 0, page = plan->page_bytes;
  for (Window *w = windows; w < windows + plan->window_count; w++) {
    w->first = (int)count;
    count += page ? (w->region.end - window_start(vk, w->region) + page - 1) / page : 1;
  }
  return count;
}

// Gives whether they are all within the device's limits.
static bool choose_windows(const weft_vk_session *vk, weft_vk_plan *plan, Window *windows) {
  uint32_t most = plan->page_bytes ? WEFT_VK_PAGES : weft_vk_binding_count(vk);
  plan->window_count = 0;
  plan->gathered_bytes = 0;
  // While there are enough, each has its own, so that one pipeline serves every call.
  for (weft_vk_use *use = plan->uses; use < plan->uses + plan->count; use++) {
    use->is_gathered = false;
    if (!use->is_declared) continue;
    use->window = plan->window_count++;
    windows[use->window] = (Window){size_of(use->region) ? use->region : plan->spare};
  }
  plan->shares = count_bindings(vk, plan, windows) > most;
  if (plan->shares) {
    most = WEFT_VK_PAGES;
    for (int i = 0; i < plan->count; i++) plan->uses[i].window = 0;
    join_overlaps(plan->uses, plan->count);
    plan->window_count = share_windows(vk, plan, windows);
  }
  while (count_bindings(vk, plan, windows) > most && plan->window_count > 1)
    merge_smallest(plan, windows);
  bool good = true;
  for (int i = 0; i < plan->window_count; i++) {
    if (windows[i].is_gathered) gather(vk, plan, &windows[i], i);
    good &= plan->page_bytes || fits(vk, windows[i].region);
  }
  return good && count_bindings(vk, plan, windows) <= most;
}

static void bind_windows(const weft_vk_session *vk, weft_vk_plan *plan, const Window *windows) {
  uint64_t page = plan->page_bytes, step = page ? page : UINT32_MAX;
  for (const Window *w = windows; w < windows + plan->window_count; w++)
    for (uint64_t at = window_start(vk, w->region), end = w->region.end; at < end; at += step)
      plan->descriptors[plan->descriptor_count++] =
          (VkDescriptorBufferInfo){w->region.buffer, at, end - at < step ? end - at : step};
  for (int i = 0; i < plan->count; i++) {
    weft_vk_use *use = &plan->uses[i];
    const Window *w = &windows[use->window];
    uint64_t at =
        use->is_gathered ? use->copy + use->region.at - use->region.begin : use->region.at;
    if (size_of(use->region))
      use->address = (uint32_t)((page * w->first) + at - window_start(vk, w->region));
    plan->bindings[i] = page ? 0 : (uint8_t)w->first;
  }
  for (int i = 0; i < WEFT_VK_PAGES; i++) plan->bindings[plan->count + i] = (uint8_t)i;
}

WEFT_INTERNAL bool weft_vk_plan_bindings(const weft_vk_step *step, weft_vk_plan *plan) {
  const weft_vk_session *vk = weft_vk(step->link);
  int count = WEFT_VK_BINDING_FIRST;
  for (int slot = WEFT_SLOT_FIRST; slot < step->kernel->slot_count; slot++)
    count += step->kernel->slots[slot] != WEFT_SLOT_VALUE;
  size_t each = sizeof(weft_vk_use) + sizeof(Window) + 1;
  *plan = (weft_vk_plan){count, .uses = calloc(1, (each * count) + WEFT_VK_PAGES),
                         .spare = region_at(&step->program->data, 0, WEFT_VK_TABLES_AT)};
  if (!plan->uses) return weft_gpu_fail(step->link, "the host is out of memory");
  Window *windows = (Window *)(plan->uses + count);
  plan->bindings = (uint8_t *)(windows + count);
  if (!find_uses(step, plan->uses)) return false;
  uint32_t range = vk->properties.limits.maxStorageBufferRange;
  bool good = choose_windows(vk, plan, windows);
  if (!good) {
    // All of them must have addresses of 32 bits.
    for (plan->page_bytes = 1 << 30; plan->page_bytes > range;) plan->page_bytes /= 2;
    good = choose_windows(vk, plan, windows);
  }
  if (good) bind_windows(vk, plan, windows);
  return good ||
         weft_gpu_fail(
             step->link,
             "the buffers of the kernel %s take over %d bindings of %u bytes "
             "(within maxStorageBufferRange), which is all that its baseline form can reach on %s",
             step->kernel->name, WEFT_VK_PAGES, plan->page_bytes, vk->properties.deviceName);
}
