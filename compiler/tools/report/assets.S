// Holds the files of page/ as C strings, for page.c. The scripts are joined into one.

.macro string name, files:vararg
  .globl \name
  .hidden \name
\name:
.irp file, \files
  .incbin "\file"
.endr
  .byte 0
.endm

  .section .rodata

string weft_page_html, page.html
string weft_page_style, page.css
string weft_page_script, model.js, viewer.js, code.js, graph.js, tables.js, main.js

  .section .note.GNU-stack, "", %progbits
