stepwell_library(ledger stepwell::client)
