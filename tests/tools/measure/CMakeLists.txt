pmukit_test(measure pmukit_inspect)
