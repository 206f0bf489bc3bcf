pmukit_test(results pmukit_results)
