// See posix.h.
#ifdef _WIN32
#include "tests/platforms/windows/posix.h"

#include <windows.h>

#include <psapi.h>

clock_t processor_time(void) {
  uint64_t times[4] = {0}; // In tenths of a microsecond. The last two are the work.
  FILETIME *each = (FILETIME *)times;
  GetProcessTimes(GetCurrentProcess(), each, each + 1, each + 2, each + 3);
  return (clock_t)((times[2] + times[3]) * CLOCKS_PER_SEC / 10000000);
}

// A program test calls it as an extern.
int ffs(int bits) { return __builtin_ffs(bits); }

int pause(void) { return (int)SleepEx(INFINITE, FALSE); }

void *mmap(void *address, size_t bytes, int protection, int flags, int file, int offset) {
  return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT,
                      protection ? PAGE_READWRITE : PAGE_NOACCESS);
}

int mprotect(void *address, size_t bytes, int protection) {
  return !VirtualProtect(address, bytes, protection ? PAGE_READWRITE : PAGE_NOACCESS, &(DWORD){0});
}

int munmap(void *address, size_t bytes) { return !VirtualFree(address, 0, MEM_RELEASE); }

static PROCESS_MEMORY_COUNTERS counters(void) {
  PROCESS_MEMORY_COUNTERS found = {0};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &found, sizeof found);
  return found;
}

int getrusage(int who, struct rusage *usage) {
  *usage = (struct rusage){(long)(counters().PeakWorkingSetSize >> 10), counters().PageFaultCount};
  return 0;
}

int64_t working_set_bytes(void) { return (int64_t)counters().WorkingSetSize; }

int sched_setaffinity(int process, size_t bytes, const cpu_set_t *set) {
  return !SetProcessAffinityMask(GetCurrentProcess(), *set);
}

void *dlopen(const char *path, int flags) {
  return LoadLibraryA(strcmp(path, "libcuda.so.1") ? path : "nvcuda.dll");
}

void *dlsym(void *library, const char *name) {
  return GetProcAddress(library ? library : GetModuleHandleA(NULL), name);
}
#endif
