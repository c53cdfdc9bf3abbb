// Holds the source of the exported runner as one string, for export.c.
  .section .rodata
  .globl weft_runner_text
  .hidden weft_runner_text
weft_runner_text:
  .incbin "runtime/include/weft_runtime.h"
  .incbin "compiler/tools/tune/bench.h"
  .incbin "compiler/tools/tune/bench.c"
  .incbin "compiler/tools/tune/runner.c"
  .byte 0

  .section .note.GNU-stack, "", %progbits
