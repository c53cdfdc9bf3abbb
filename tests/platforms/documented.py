"""What Weft's code may import on Android and on Apple's systems, where apps may use only what is
documented. The tests link against stubs that have these symbols and no others.
"""

# Standard C and POSIX, which both have.
COMMON = """
    calloc clock_gettime dladdr dlerror dlopen dlsym fputs free getenv malloc memcmp memcpy memmove
    memset mmap munmap posix_memalign pthread_atfork pthread_attr_destroy pthread_attr_getstacksize
    pthread_attr_init pthread_attr_setstacksize pthread_create pthread_join pthread_mutex_lock
    pthread_mutex_trylock pthread_mutex_unlock pthread_self realloc sched_yield snprintf strchr
    strcmp strcspn strlen strncmp strrchr strspn strstr strtod strtof strtoll time vsnprintf
""".split()

# In the NDK's libc.so and libdl.so by API level 24.
ANDROID = (
    COMMON
    + """
    get_nprocs get_phys_pages getauxval getpagesize madvise pthread_setname_np sched_getaffinity
    stderr syscall
""".split()
)

# In the manual pages or in <os/lock.h>; `__stderrp` is what `stderr` means there. `__cxa_atexit` is
# the C++ ABI's way to run a destructor, and the linker itself imports `dyld_stub_binder`.
APPLE = (
    COMMON
    + """
    __cxa_atexit __stderrp bzero os_unfair_lock_lock os_unfair_lock_trylock os_unfair_lock_unlock
    pthread_cond_broadcast pthread_cond_timedwait_relative_np pthread_cond_wait sysctlbyname
""".split()
)
