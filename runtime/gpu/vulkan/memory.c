// Device memory. Drivers allocate slowly and count their allocations, so small blocks are cut from
// chunks, each one VkDeviceMemory with one VkBuffer over it. A large block gets a chunk to itself.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

enum { ALIGNMENT = 256, MIB = 1 << 20, CHUNK_MIB = 32 };

typedef struct Block {
  uint64_t begin, end; // Addresses.
} Block;

typedef struct weft_vk_chunk {
  struct weft_vk_chunk *next;
  weft_vk_heap heap;
  VkDeviceMemory memory;
  VkBuffer buffer;
  uint64_t address, bytes;
  char *host;
  Block *blocks; // In order.
  int count, capacity;
} Chunk;

static uint64_t align(uint64_t n) { return (n + ALIGNMENT - 1) & ~(uint64_t)(ALIGNMENT - 1); }

// HL_VK_ALLOC_CONFIG starts with the most to hold and the size of a chunk, in MiB; 0 is the
// default.
WEFT_INTERNAL void weft_vk_configure_memory(weft_vk_session *vk) {
  uint64_t fields[2] = {0};
  char *at = getenv("HL_VK_ALLOC_CONFIG");
  for (int i = 0; at && i < 2; i++) {
    long long mib = strtoll(at, &at, 10);
    fields[i] = mib > 0 && mib <= INT32_MAX ? (uint64_t)mib * MIB : 0;
    at = *at == ':' ? at + 1 : NULL;
  }
  vk->most_held = fields[0] ? fields[0] : UINT64_MAX;
  vk->chunk_bytes = fields[1] ? fields[1] : (uint64_t)CHUNK_MIB * MIB;
  if (vk->chunk_bytes > vk->largest_allocation) vk->chunk_bytes = vk->largest_allocation;
}

// ---- Chunks

enum {
  LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
  ORDINARY = LOCAL | MAPPED | CACHED, // Other kinds, such as AMD's coherent one, need a feature.
};

// For each heap, what is best and what will do.
static const VkMemoryPropertyFlags wanted_properties[][2] = {
    [WEFT_VK_HEAP_DEVICE] = {LOCAL, LOCAL},
    [WEFT_VK_HEAP_PARAMETERS] = {MAPPED | LOCAL, MAPPED},
    [WEFT_VK_HEAP_STAGING] = {MAPPED | CACHED, MAPPED},
};

static VkResult allocate_memory(weft_vk_session *vk, Chunk *chunk) {
  VkMemoryRequirements needs;
  vk->GetBufferMemoryRequirements(vk->handle, chunk->buffer, &needs);
  VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                     .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                               weft_vk_has_addresses(vk) ? &flags : NULL, needs.size};
  for (int choice = 0; choice < 2; choice++) {
    VkMemoryPropertyFlags wanted = wanted_properties[chunk->heap][choice];
    for (uint32_t i = 0; i < vk->memory.memoryTypeCount; i++) {
      VkMemoryType type = vk->memory.memoryTypes[i];
      if (!(needs.memoryTypeBits >> i & 1) || (type.propertyFlags & wanted) != wanted ||
          (type.propertyFlags & ~ORDINARY) ||
          needs.size > vk->memory.memoryHeaps[type.heapIndex].size)
        continue;
      info.memoryTypeIndex = i;
      needs.memoryTypeBits &= ~(1U << i);
      VkDeviceMemory memory = NULL;
      if (vk->AllocateMemory(vk->handle, &info, NULL, &memory) < 0) continue;
      chunk->memory = memory;
      return vk->BindBufferMemory(vk->handle, chunk->buffer, memory, 0);
    }
  }
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

// The link to the chunk that has `address`, or the one that ends the list.
static Chunk **chunk_at(weft_vk_session *vk, uint64_t address) {
  Chunk **link = &vk->chunks;
  while (*link && address - (*link)->address >= (*link)->bytes) link = &(*link)->next;
  return link;
}

// Each VkBuffer gets the next free 64 GiB below the tag.
static uint64_t make_up_address(weft_vk_device *device) {
  enum { SHIFT = 36, COUNT = (1 << 20) - 1 };
  for (;;) {
    uint64_t address = ((uint64_t)(1 + (device->vk.last_made_up++ % COUNT)) << SHIFT) + device->tag;
    weft_vk_place place;
    if (!*chunk_at(&device->vk, address) && !weft_vk_find_wrapped(device, address, 0, &place))
      return address;
  }
}

WEFT_INTERNAL uint64_t weft_vk_address(const weft_gpu_link *link, VkBuffer buffer) {
  weft_vk_device *device = weft_vk_device_of(link);
  if (!weft_vk_has_addresses(&device->vk)) return make_up_address(device);
  VkBufferDeviceAddressInfo info = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
  return device->vk.GetBufferDeviceAddress(device->vk.handle, &info) + device->tag;
}

static bool fill_chunk(weft_gpu_link *link, Chunk *chunk) {
  weft_vk_session *vk = weft_vk(link);
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = chunk->bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (weft_vk_has_addresses(vk)) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  if (!WEFT_VK_CREATE(link, Buffer, &info, &chunk->buffer) ||
      !weft_vk_check(link, "vkAllocateMemory", allocate_memory(vk, chunk)))
    return false;
  chunk->address = weft_vk_address(link, chunk->buffer);
  return chunk->heap == WEFT_VK_HEAP_DEVICE ||
         weft_vk_check(
             link, "vkMapMemory",
             vk->MapMemory(vk->handle, chunk->memory, 0, VK_WHOLE_SIZE, 0, (void **)&chunk->host));
}

static void destroy_chunk(weft_vk_session *vk, Chunk **link) {
  Chunk *chunk = *link;
  *link = chunk->next;
  vk->chunk_count--;
  if (chunk->heap == WEFT_VK_HEAP_DEVICE) vk->held -= chunk->bytes;
  vk->DestroyBuffer(vk->handle, chunk->buffer, NULL);
  vk->FreeMemory(vk->handle, chunk->memory, NULL);
  free(chunk->blocks);
  free(chunk);
}

// The new chunk is first in the list.
static bool add_chunk(weft_gpu_link *link, weft_vk_heap heap, uint64_t bytes) {
  weft_vk_session *vk = weft_vk(link);
  uint64_t least = bytes + ALIGNMENT; // A driver's own alignment may be less.
  uint64_t usual = heap == WEFT_VK_HEAP_DEVICE ? vk->chunk_bytes : MIB;
  uint64_t allowed = heap == WEFT_VK_HEAP_DEVICE ? vk->most_held - vk->held : UINT64_MAX;
  if (least > vk->largest_allocation)
    return weft_gpu_fail(
        link, "%s allocates at most %" PRIu64 " bytes (maxMemoryAllocationSize, maxBufferSize)",
        vk->properties.deviceName, vk->largest_allocation);
  if (vk->chunk_count >= vk->properties.limits.maxMemoryAllocationCount)
    return weft_gpu_fail(link, "%s allows only %u allocations (maxMemoryAllocationCount)",
                         vk->properties.deviceName, vk->chunk_count);
  if (least > allowed)
    return weft_gpu_fail(
        link, "HL_VK_ALLOC_CONFIG allows %" PRIu64 " MiB, of which %" PRIu64 " are in use",
        vk->most_held / MIB, vk->held / MIB);
  Chunk *chunk = calloc(1, sizeof *chunk);
  if (!chunk) return weft_gpu_fail(link, "the host is out of memory");
  *chunk = (Chunk){vk->chunks, heap, .bytes = least > usual / 2 || usual > allowed ? least : usual};
  vk->chunks = chunk;
  vk->chunk_count++;
  if (heap == WEFT_VK_HEAP_DEVICE) vk->held += chunk->bytes;
  if (fill_chunk(link, chunk)) return true;
  destroy_chunk(vk, &vk->chunks);
  return false;
}

WEFT_INTERNAL void weft_vk_free_all(weft_vk_session *vk) {
  while (vk->chunks) destroy_chunk(vk, &vk->chunks);
}

WEFT_INTERNAL bool weft_vk_owns(const weft_vk_session *vk, VkBuffer buffer) {
  const Chunk *chunk = vk->chunks;
  while (chunk && chunk->buffer != buffer) chunk = chunk->next;
  return chunk;
}

// ---- Blocks

static weft_vk_place place_in(const Chunk *chunk, Block block, uint64_t address) {
  uint64_t offset = address - chunk->address;
  return (weft_vk_place){address,       block.begin, block.end - address,
                         chunk->buffer, offset,      chunk->host ? chunk->host + offset : NULL};
}

// Takes the first gap that is large enough.
static bool cut(Chunk *chunk, uint64_t bytes, weft_vk_place *place) {
  uint64_t begin = align(chunk->address);
  int at = 0;
  while (at < chunk->count && begin + bytes > chunk->blocks[at].begin)
    begin = chunk->blocks[at++].end;
  if (begin + bytes > chunk->address + chunk->bytes) return false;
  if (chunk->count == chunk->capacity) {
    int capacity = (2 * chunk->capacity) + 8;
    Block *blocks = realloc(chunk->blocks, sizeof *blocks * (size_t)capacity);
    if (!blocks) return false;
    chunk->blocks = blocks;
    chunk->capacity = capacity;
  }
  memmove(chunk->blocks + at + 1, chunk->blocks + at,
          sizeof(Block) * (size_t)(chunk->count++ - at));
  chunk->blocks[at] = (Block){begin, begin + bytes};
  *place = place_in(chunk, chunk->blocks[at], begin);
  return true;
}

WEFT_INTERNAL bool weft_vk_allocate(weft_gpu_link *link, weft_vk_heap heap, int64_t bytes,
                                    weft_vk_place *place) {
  weft_vk_session *vk = weft_vk(link);
  uint64_t size = align(bytes > 0 ? (uint64_t)bytes : 1);
  for (Chunk *chunk = vk->chunks; chunk; chunk = chunk->next)
    if (chunk->heap == heap && cut(chunk, size, place)) return true;
  if (!add_chunk(link, heap, size)) return false;
  if (cut(vk->chunks, size, place)) return true;
  destroy_chunk(vk, &vk->chunks);
  return weft_gpu_fail(link, "the host is out of memory");
}

// The block that has `address`, or null. `where` is set to the link to its chunk.
static Block *locate(weft_vk_session *vk, uint64_t address, Chunk ***where) {
  Chunk **link = *where = chunk_at(vk, address);
  for (int low = 0, high = *link ? (*link)->count : 0; low < high;) {
    int middle = (low + high) / 2;
    Block *block = &(*link)->blocks[middle];
    if (address >= block->end) {
      low = middle + 1;
    } else if (address < block->begin) {
      high = middle;
    } else {
      return block;
    }
  }
  return NULL;
}

static bool unknown(weft_gpu_link *link, uint64_t address) {
  return weft_gpu_fail(link,
                       "the memory at 0x%" PRIx64 " is not all in one allocation on %s: it was "
                       "freed, is on another device, or its buffer's shape has grown",
                       address, weft_vk(link)->properties.deviceName);
}

WEFT_INTERNAL bool weft_vk_find(weft_gpu_link *link, uint64_t address, int64_t bytes,
                                weft_vk_place *place) {
  Chunk **chunk = NULL;
  const Block *block = locate(weft_vk(link), address, &chunk);
  if (!block && weft_vk_find_wrapped(weft_vk_device_of(link), address, bytes, place)) return true;
  if (!block || (uint64_t)bytes > block->end - address) return unknown(link, address);
  *place = place_in(*chunk, *block, address);
  return true;
}

WEFT_INTERNAL bool weft_vk_find_region(weft_gpu_link *link, uint64_t address,
                                       weft_vk_region *region) {
  weft_vk_place p;
  if (!weft_vk_find(link, address, 0, &p)) return false;
  *region = (weft_vk_region){p.buffer, p.offset - (address - p.block), p.offset + p.room, p.offset};
  if (!weft_vk_owns(weft_vk(link), p.buffer)) weft_vk_trim_wrapped(weft_vk_device_of(link), region);
  return true;
}

WEFT_INTERNAL bool weft_vk_free(weft_gpu_link *link, uint64_t address) {
  if (!address) return true;
  weft_vk_session *vk = weft_vk(link);
  Chunk **chunk = NULL;
  Block *block = locate(vk, address, &chunk);
  if (!block) return unknown(link, address);
  // Whoever gets these bytes next uses them later on the same queue, so there is no need to wait.
  const Block *last = (*chunk)->blocks + --(*chunk)->count;
  memmove(block, block + 1, sizeof *block * (size_t)(last - block));
  if ((*chunk)->count) return true;
  // If the wait fails, work may still be using the chunk, so it stays for another block.
  if (!weft_vk_send_copies(link) || !weft_vk_finish(link, vk->submitted)) return false;
  destroy_chunk(vk, chunk);
  return true;
}
