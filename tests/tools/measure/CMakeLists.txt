pmukit_test(measure pmukit_measure)
