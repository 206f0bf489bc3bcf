pmukit_test(topology pmukit_sim)
