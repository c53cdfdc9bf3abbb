// What the runtime calls of kernel32.dll, and of the C library beyond libc.h. Microsoft's C library
// and MinGW's both have these, so an archive needs no further import library.
#ifndef WEFT_RUNTIME_OS_WINDOWS_H
#define WEFT_RUNTIME_OS_WINDOWS_H

#include <stddef.h>
#include <stdint.h>

#define INFINITE UINT32_MAX
enum { STACK_SIZE_PARAM_IS_A_RESERVATION = 0x10000 };
enum { MEM_COMMIT = 0x1000, MEM_RESERVE = 0x2000, MEM_RELEASE = 0x8000, PAGE_READWRITE = 4 };
enum {
  GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT = 2,
  GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS = 4
};
enum { LOAD_LIBRARY_SEARCH_SYSTEM32 = 0x800, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS = 0x1000 };
enum { RELATION_CACHE = 2 };

typedef struct MEMORYSTATUSEX {
  uint32_t length, load;
  uint64_t physical, rest[6];
} MEMORYSTATUSEX;

// With the member of its union that describes a cache.
typedef struct SYSTEM_LOGICAL_PROCESSOR_INFORMATION {
  uint64_t processors;
  _Alignas(8) int relationship;
  _Alignas(8) uint8_t level;
  uint8_t associativity;
  uint16_t line_bytes;
  uint32_t bytes;
  uint64_t rest;
} SYSTEM_LOGICAL_PROCESSOR_INFORMATION;

void *CreateThread(void *security, size_t stack, void *(*run)(void *), void *argument,
                   uint32_t flags, uint32_t *id);
uint32_t WaitForSingleObject(void *handle, uint32_t milliseconds);
int CloseHandle(void *handle);
uint32_t GetCurrentThreadId(void);
int SwitchToThread(void);
#ifdef _WIN32
__declspec(dllimport) // Its address is the system's own, not that of this library's stub.
#endif
void GetSystemTimeAsFileTime(void *time);

void AcquireSRWLockExclusive(void *lock);
uint8_t TryAcquireSRWLockExclusive(void *lock);
void ReleaseSRWLockExclusive(void *lock);
int SleepConditionVariableSRW(void *condition, void *lock, uint32_t milliseconds, uint32_t flags);
void WakeAllConditionVariable(void *condition);

int QueryPerformanceCounter(int64_t *ticks);
int QueryPerformanceFrequency(int64_t *ticks_a_second);

void *VirtualAlloc(void *address, size_t bytes, uint32_t type, uint32_t protection);
int VirtualFree(void *address, size_t bytes, uint32_t type);
int GlobalMemoryStatusEx(MEMORYSTATUSEX *status);

void *GetCurrentProcess(void);
int GetProcessAffinityMask(void *process, uint64_t *own, uint64_t *system);
int GetProcessGroupAffinity(void *process, uint16_t *count, uint16_t *groups);
uint32_t GetActiveProcessorCount(uint16_t group);
int GetLogicalProcessorInformation(SYSTEM_LOGICAL_PROCESSOR_INFORMATION *all, uint32_t *bytes);
uint64_t GetEnabledXStateFeatures(void);

void *LoadLibraryExA(const char *name, void *file, uint32_t flags);
int FreeLibrary(void *library);
int GetModuleHandleExA(uint32_t flags, const void *name, void **library);
uint32_t GetModuleFileNameA(void *library, char *path, uint32_t size);
void *GetProcAddress(void *library, const char *name);
int K32EnumProcessModules(void *process, void **libraries, uint32_t bytes, uint32_t *needed);
uint32_t GetLastError(void);
void OutputDebugStringA(const char *text);
int IsDebuggerPresent(void);

void *_aligned_malloc(size_t bytes, size_t alignment);
void _aligned_free(void *block);
typedef struct FILE FILE;
FILE *__acrt_iob_func(unsigned number);
int fputs(const char *text, FILE *file);

#endif
