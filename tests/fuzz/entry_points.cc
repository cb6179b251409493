// What libFuzzer calls.

#include <algorithm>
#include <cstdint>

#include "tests/fuzz/target.h"

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stepwell::fuzz::Exercise({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Now and then it starts again from a sample, so that no seed files need follow the formats.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static const std::vector<std::string> samples = [] {
    std::vector<std::string> made = stepwell::fuzz::Samples();
    stepwell::fuzz::Require(std::all_of(made.begin(), made.end(), stepwell::fuzz::Exercise),
                            "every sample is accepted");
    return made;
  }();
  const size_t pick = seed % (200 * samples.size());
  if (pick >= samples.size()) return LLVMFuzzerMutate(data, size, most);
  return samples[pick].copy(reinterpret_cast<char*>(data), most);
}
}
