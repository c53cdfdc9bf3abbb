cli_sources = files('check.c', 'compile.c', 'doctor.c', 'import.c', 'main.c', 'run.c', 'tune.c', 'words.c')
