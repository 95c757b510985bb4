// Where CPU kernels run: on how many threads, and with which vector instructions.
#pragma once

#include <string>
#include <vector>

namespace rise::cpu {

enum class Level { kPortable, kAvx2, kAvx512 };

// The names of the levels that this processor runs, the fastest last.
std::vector<std::string> supported_levels();

// Which of "vnni", "bf16" and "amx" this processor has for matrix products.
std::vector<std::string> matrix_features();

struct Context {
  static constexpr bool kWaits = true;

  // Throws for a level that this processor lacks.
  Context(const std::string& level_name, int threads);

  Level level;
  int threads;
};

}  // namespace rise::cpu
