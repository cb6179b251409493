stepwell_test(process_faults stepwell::ledger stepwell::robustness_support)
add_dependencies(process_faults_test stepwell-server)
