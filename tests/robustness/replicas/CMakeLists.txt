stepwell_test(replicas stepwell::ledger stepwell::store_support)
add_dependencies(replicas_test stepwell-server)
