pmukit_test(uncore pmukit_inspect)
target_compile_definitions(test_uncore PRIVATE
                           PMUKIT_REGISTER_TABLE="${PROJECT_SOURCE_DIR}/tests/conformance/uncore-registers.csv")
