pmukit_test(eventdb pmukit_uncore)
