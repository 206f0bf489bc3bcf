pmukit_test(profile pmukit_chart)
