lowering_sources += files('accesses.c', 'accumulators.c', 'dots.c', 'gathers.c', 'vectorize.c')
