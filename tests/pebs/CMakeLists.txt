pmukit_test(pebs pmukit_pebs)
