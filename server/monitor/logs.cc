#include "server/monitor/logs.h"

#include <cstdio>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "event2/event.h"
#include "grpcpp/version_info.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/base_sink.h"
#include "spdlog/spdlog.h"

#if GRPC_CPP_VERSION_MINOR >= 65
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include "google/protobuf/stubs/logging.h"
#include "grpc/support/log.h"
#endif

namespace stepwell::server {
namespace {

class LineSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit LineSink(LogFormat format) : format_(format) {}

 private:
  void sink_it_(const spdlog::details::log_msg& record) override {
    const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(record.time),
                                              absl::UTCTimeZone());
    const std::string level = spdlog::level::to_string_view(record.level).data();
    const std::string message(record.payload.data(), record.payload.size());
    std::string line =
        format_ == LogFormat::kJson
            ? nlohmann::ordered_json{{"time", time}, {"level", level}, {"message", message}}.dump(
                  -1, ' ', false, nlohmann::json::error_handler_t::replace)
            : absl::StrCat(time, " ", level, " ",
                           absl::StrReplaceAll(message, {{"\n", "\\n"}, {"\r", "\\r"}}));
    line += '\n';
    std::fwrite(line.data(), 1, line.size(), stderr);
  }
  void flush_() override {}

  LogFormat format_;
};

void LogFrom(absl::string_view library, bool is_problem, absl::string_view message) {
  spdlog::log(is_problem ? spdlog::level::warn : spdlog::level::info, "{}",
              absl::StrCat(library, ": ", message));
}

#if GRPC_CPP_VERSION_MINOR >= 65
void CaptureGrpcLogs() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      // An entry about a failed handshake is information, and anybody can cause one.
      if (entry.log_severity() == absl::LogSeverity::kInfo && !traced) return;
      LogFrom("grpc", entry.log_severity() > absl::LogSeverity::kInfo, entry.text_message());
    }
    bool traced = std::getenv("GRPC_VERBOSITY") != nullptr;
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
}
#else
void CaptureGrpcLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogFrom("grpc", entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        LogFrom("protobuf", level > google::protobuf::LOGLEVEL_INFO, message);
      });
}
#endif

}  // namespace

void StartLogging(LogFormat format) {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("stepwell", std::make_shared<LineSink>(format)));
  CaptureGrpcLogs();
  event_set_log_callback([](int severity, const char* message) {
    LogFrom("libevent", severity >= EVENT_LOG_WARN, message);
  });
}

}  // namespace stepwell::server
