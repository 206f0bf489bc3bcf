pmukit_test(msr pmukit_msr)
