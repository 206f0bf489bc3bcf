pmukit_test(eventdb pmukit_eventdb)
