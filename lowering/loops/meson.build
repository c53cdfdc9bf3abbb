lowering_sources += files('groups.c', 'partition.c', 'unroll.c')
