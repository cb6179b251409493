#include "gmock/gmock.h"
#include "tests/support/server_process.h"

namespace stepwell::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class SessionsCommand : public ::testing::Test {
 protected:
  ShellResult Shell(const std::string& script) {
    return RunShell("cd " + folder_.path().string() +
                    "; export STEPWELL_SERVER=" + server_.address() + "; " + script);
  }

  std::string Output(const std::string& script) {
    const ShellResult result = Shell(script);
    EXPECT_EQ(result.exit_status, 0) << script << "\n" << result.errors;
    return result.output;
  }

  void ExpectFailure(const std::string& script, int exit_status, const std::string& text) {
    const ShellResult result = Shell(script);
    EXPECT_EQ(result.exit_status, exit_status) << script;
    EXPECT_THAT(result.errors, HasSubstr(text));
  }

  TemporaryFolder folder_;
  ServerProcess server_;
};

TEST_F(SessionsCommand, TradesPlainNumbersWithAShellLoop) {
  Output("stepwell sessions create s --start y=0,x=1 --optimizer sgd --set lr=1 --bounds x=:2");
  EXPECT_EQ(Output("printf ' 1.0D-1\\r\\n-5.0-100\\r\\n' | stepwell sessions step s"),
            "-0.10000000000000001\n1\n");
  EXPECT_EQ(Output("echo 0.9,-7 >g; stepwell sessions step s g --writer me --sequence 1"),
            "-1\n2\n");
  EXPECT_EQ(Output("stepwell sessions step s g --writer me --json"),
            R"({"step":2,"repeated":true,"parameters":{"y":-1.0,"x":2.0}})"
            "\n");
  EXPECT_EQ(Output("stepwell sessions create s --start y=0,x=1 --optimizer sgd --exist-ok >out; "
                   "stepwell sessions get s"),
            "-1\n2\n");
}

TEST_F(SessionsCommand, ExportsImportsClonesListsAndDeletes) {
  Output(
      "stepwell sessions create a --start x=7 --schedule cosine:steps=9 --clip-norm 2 && stepwell "
      "sessions export a file && "
      "stepwell sessions import b file && stepwell sessions clone b c && stepwell sessions delete "
      "a");
  EXPECT_THAT(Output("stepwell sessions list"), ContainsRegex("PARAMETERS\nb +adadelta +0 +1\nc "));
  EXPECT_THAT(Output("stepwell sessions show c"), ContainsRegex("kind=\"cosine\".*\nclip_norm +2"));
  EXPECT_EQ(Output("stepwell sessions get c"), "7\n");
}

TEST_F(SessionsCommand, NamesTheCauseAndTellsUsageFromFailure) {
  Output("stepwell sessions create s --start x=0,y=0");
  ExpectFailure("echo 1 | stepwell sessions step s", 1, "has 1 numbers, but session \"s\" has 2");
  ExpectFailure("printf '1\\nNaN' | stepwell sessions step s", 1, "line 2: \"NaN\"");
  ExpectFailure("stepwell sessions step s absent", 1, "cannot read \"absent\"");
  ExpectFailure("stepwell sessions delete t", 1, "no session \"t\"");
  ExpectFailure("stepwell sessions export s absent/file", 1, "cannot write");
  ExpectFailure("stepwell sessions list --server unix:absent", 1,
                "no Stepwell server answers at unix:absent");
  ExpectFailure("stepwell sessions create t --start x=0 --set roh=1", 2, "did you mean \"rho\"");
  ExpectFailure("stepwell sessions create t --start x=a", 2, "not a finite number");
  ExpectFailure("stepwell sessions create t", 2, "--start");
}

TEST_F(SessionsCommand, BenchReportsItsFiguresAndLeavesNothing) {
  const std::string bench = "stepwell bench --size 10 --tensors 3 --clients 2 --seconds 0 --json";
  EXPECT_THAT(Output(bench),
              ContainsRegex(
                  R"("median_us":[0-9.]+,"p99_us":[0-9.]+,"steps_per_second":[0-9.]+,"steps":10)"));
  EXPECT_EQ(Output("stepwell sessions list --json"), "{\"sessions\":[]}\n");
  EXPECT_EQ(Output("unset STEPWELL_SERVER; TMPDIR=$PWD " + bench + " >/dev/null && ls"), "");
}

TEST(CoreLibrary, OptimizesInProcessWithoutGrpc) {
  EXPECT_THAT(RunShell("stepwell-example-in-process").output, HasSubstr("w=2"));
  const std::string libraries = RunShell("ldd $(command -v stepwell-example-in-process)").output;
  EXPECT_THAT(libraries, HasSubstr("libtbb"));
  EXPECT_THAT(libraries, ::testing::Not(ContainsRegex("grpc|protobuf|sqlite")));
}

}  // namespace
}  // namespace stepwell::testing
