cases_test = executable('cases_test', 'cases_test.c', dependencies: compiler)
