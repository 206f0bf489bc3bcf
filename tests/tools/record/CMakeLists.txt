pmukit_test(record pmukit_record)
