// Holds the runtime's objects and its header, for bundled_runtime.c. The build defines PARTS.

.macro row name, file
  .quad 1f, 2f, 3f - 2f
  .pushsection .rodata
1: .asciz "\name"
  .balign 8
2: .incbin "\file"
3:
  .popsection
.endm

.macro table name
  .globl \name
  .hidden \name
\name:
.endm

  .section .data.rel.ro, "aw"
  .balign 8

table weft_bundle_x86_64
.irp part, PARTS
  row weft_\part\().o, x86_64_\part\().o
.endr
  .quad 0, 0, 0

table weft_bundle_aarch64
.irp part, PARTS
  row weft_\part\().o, aarch64_\part\().o
.endr
  .quad 0, 0, 0

table weft_bundle_header
  row weft_runtime.h, weft_runtime.h

  .section .note.GNU-stack, "", %progbits
