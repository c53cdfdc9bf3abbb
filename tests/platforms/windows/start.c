// Starts a program or a DLL that lld-link made as Microsoft's linker would, with the system's own
// C library and none of MinGW's start-up code.
#ifdef _WIN32
#include <corecrt_startup.h>
#include <stdlib.h>
#include <windows.h>

// MinGW's headers lack these.
int _configure_narrow_argv(int mode);
int _initialize_narrow_environment(void);
void _initterm(_PVFV *first, _PVFV *last);

// The linker sorts these around the objects' constructors.
__attribute__((section(".CRT$XCA"))) static const _PVFV first_constructor;
__attribute__((section(".CRT$XCZ"))) static const _PVFV last_constructor;

static _onexit_table_t destructors;

int atexit(void (*function)(void)) {
  return _register_onexit_function(&destructors, (_onexit_t)function);
}

static void construct(void) { _initterm((_PVFV *)&first_constructor, (_PVFV *)&last_constructor); }

static void destroy(void) { _execute_onexit_table(&destructors); }

#ifdef IS_DLL
BOOL _DllMainCRTStartup(void *library, DWORD reason, void *reserved) {
  if (reason == DLL_PROCESS_ATTACH) construct();
  if (reason == DLL_PROCESS_DETACH) destroy();
  return TRUE;
}
#else
int main(int argc, char **argv);

// MinGW's `main` starts by calling this.
void __main(void) {}

void mainCRTStartup(void) {
  enum { UNEXPANDED = 1 };
  _configure_narrow_argv(UNEXPANDED);
  _initialize_narrow_environment();
  _crt_atexit(destroy);
  construct();
  exit(main(*__p___argc(), *__p___argv()));
}
#endif
#endif
