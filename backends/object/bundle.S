// Holds one platform's runtime, or without PLATFORM the runtime's header, for bundled_runtime.c.
// The build defines PLATFORM, its PARTS, and BITCODE if it has that too.

.macro row name, stem, ending
  .quad 1f, 2f, 3f - 2f
  .pushsection .rodata
1: .asciz "\name"
  .balign 8
2: .incbin "\stem\ending"
3:
  .popsection
.endm

.macro table name
  .globl weft_bundle_\name
  .hidden weft_bundle_\name
weft_bundle_\name:
.endm

  .section .data.rel.ro, "aw"
  .balign 8

#ifdef PLATFORM
table PLATFORM
#ifdef BITCODE
  row weft_runtime.bc, PLATFORM, .bc
#else
  .quad 0, 0, 0
#endif
.irp part, PARTS
  row weft_\part, PLATFORM, _\part\().o
.endr
  .quad 0, 0, 0
#else
table header
  row weft_runtime.h, weft_runtime.h
#endif

  .section .note.GNU-stack, "", %progbits
