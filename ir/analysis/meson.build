ir_sources += files('range.c')
