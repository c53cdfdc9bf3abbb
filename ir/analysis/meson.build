ir_sources += files('linear.c', 'prove.c', 'range.c')
