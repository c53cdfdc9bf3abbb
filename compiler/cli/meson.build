cli_sources = files('check.c', 'compile.c', 'doctor.c', 'main.c', 'tune.c')
