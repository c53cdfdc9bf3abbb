ir_sources += files('interval.c', 'linear.c', 'monotone.c', 'prove.c', 'range.c', 'statements.c')
