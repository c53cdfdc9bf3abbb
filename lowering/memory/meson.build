lowering_sources += files('allocations.c', 'buffers.c', 'non_temporal.c', 'parameters.c')
