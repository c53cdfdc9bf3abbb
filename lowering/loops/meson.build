lowering_sources += files('partition.c', 'unroll.c')
