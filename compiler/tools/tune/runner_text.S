// Holds the source of the exported runner as one string, for export.c. A header comes before the
// files that include it.
  .section .rodata
  .globl weft_runner_text
  .hidden weft_runner_text
weft_runner_text:
  .incbin "runtime/include/weft_runtime.h"
  .incbin "runtime/include/weft_traits.h"
  .incbin "ir/support/arena.h"
  .incbin "ir/support/text.h"
  .incbin "ir/support/clock.h"
  .incbin "ir/support/arena.c"
  .incbin "ir/support/text.c"
  .incbin "ir/support/default_extent.h"
  .incbin "compiler/runner/array.h"
  .incbin "compiler/runner/harness.h"
  .incbin "compiler/runner/array.c"
  .incbin "compiler/runner/harness.c"
  .incbin "compiler/runner/harness_buffers.c"
  .incbin "compiler/runner/harness_shapes.c"
  .incbin "compiler/runner/harness_timer.c"
  .incbin "compiler/tools/tune/bench.h"
  .incbin "compiler/tools/tune/bench.c"
  .incbin "compiler/tools/tune/runner.c"
  .byte 0

  .section .note.GNU-stack, "", %progbits
