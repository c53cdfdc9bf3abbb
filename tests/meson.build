subdir('backend')
subdir('front')
subdir('programs')
subdir('fuzz')
subdir('math') # Has the evaluator that lowering's tests use.
subdir('lowering')
subdir('runtime')
subdir('vulkan')
subdir('bench')
