#pragma once

namespace stepwell::server {

enum class LogFormat { kText, kJson };

// Sends this process's logs, and its libraries', to standard error, with one line for each record.
// Call it once, before any thread starts.
void StartLogging(LogFormat format);

}  // namespace stepwell::server
