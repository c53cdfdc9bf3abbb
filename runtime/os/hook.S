// On Windows, the archive member that defines the hook HOOK unless the program does; see linkage.h.
#define JOIN(a, b) a##b
#define OWN(name) JOIN(weft_hook_, name)

  .section .text, "xr", discard, HOOK
  .globl HOOK
  .def HOOK; .scl 2; .type 32; .endef
HOOK:
  jmp OWN(HOOK)
