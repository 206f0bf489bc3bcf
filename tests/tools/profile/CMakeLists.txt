pmukit_test(profile pmukit_chart pmukit_record)
