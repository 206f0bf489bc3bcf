pmukit_test(api pmukit_api)
