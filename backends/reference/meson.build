backend_sources += files('floats.c', 'integers.c', 'maths.c', 'reference.c', 'table.c', 'value.c')
