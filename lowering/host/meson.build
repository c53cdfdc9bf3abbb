lowering_sources += files('calls.c', 'entry.c', 'outline.c', 'printing.c', 'profile.c', 'shapes.c')
