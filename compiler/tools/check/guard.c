// Guarded blocks. Each is mapped as: a page with its record, a guard, its own pages, a guard.
#include "compiler/tools/check/guard.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct Record {
  size_t bytes, span;
  uint8_t fill;
} Record;

uint8_t *guard_take(size_t bytes, size_t alignment, bool low, uint8_t fill) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  if (bytes > GUARD_MAX_BYTES) return NULL;
  size_t rounded = bytes ? (bytes + alignment - 1) & ~(alignment - 1) : alignment;
  size_t span = (rounded + page - 1) & ~(page - 1);
  uint8_t *base = mmap(NULL, span + 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return NULL;
  uint8_t *pages = base + 2 * page;
  if (mprotect(base, page, PROT_READ | PROT_WRITE) ||
      mprotect(pages, span, PROT_READ | PROT_WRITE)) {
    munmap(base, span + 3 * page);
    return NULL;
  }
  *(Record *)base = (Record){bytes, span, fill};
  memset(pages, fill, span);
  return low ? pages : pages + span - rounded;
}

bool guard_return(uint8_t *block) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  uint8_t *pages = block - (uintptr_t)block % page, *base = pages - 2 * page;
  Record record = *(Record *)base;
  uint8_t changed = 0;
  for (const uint8_t *p = pages; p < block; p++) changed |= *p ^ record.fill;
  for (const uint8_t *p = block + record.bytes; p < pages + record.span; p++)
    changed |= *p ^ record.fill;
  munmap(base, record.span + 3 * page);
  return !changed;
}
