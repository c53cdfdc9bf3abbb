ir_sources += files('arena.c', 'diagnostics.c', 'map.c', 'spelling.c', 'text.c')
