ir_sources += files('fold.c')
