// Holds the plugin's source as one string, for generator.c. A header comes before the files that
// include it.
  .section .rodata
  .globl weft_plugin_text
  .hidden weft_plugin_text
weft_plugin_text:
  .incbin "compiler/integration/halide/plugin/terms.h"
  .incbin "compiler/integration/halide/plugin/translator.h"
  .incbin "compiler/integration/halide/plugin/terms.cpp"
  .incbin "compiler/integration/halide/plugin/layout.cpp"
  .incbin "compiler/integration/halide/plugin/idioms.cpp"
  .incbin "compiler/integration/halide/plugin/graph.cpp"
  .incbin "compiler/integration/halide/plugin/expressions.cpp"
  .incbin "compiler/integration/halide/plugin/calls.cpp"
  .incbin "compiler/integration/halide/plugin/statements.cpp"
  .incbin "compiler/integration/halide/plugin/arguments.cpp"
  .incbin "compiler/integration/halide/plugin/schedule.cpp"
  .incbin "compiler/integration/halide/plugin/plugin.cpp"
  .byte 0

  .section .note.GNU-stack, "", %progbits
