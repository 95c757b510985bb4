#include "cpu/context.h"

#include <algorithm>
#include <stdexcept>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace rise::cpu {

std::vector<std::string> supported_levels() {
  std::vector<std::string> names{"portable"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return names;
  names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

std::vector<std::string> matrix_features() {
  std::vector<std::string> names;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni")) names.push_back("vnni");
  if (__builtin_cpu_supports("avx512bf16")) names.push_back("bf16");
  unsigned unused, extended = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &extended);
  if (extended >> 24 & 1) names.push_back("amx");
#endif
  return names;
}

Context::Context(const std::string& level_name, int threads) : threads(std::max(threads, 1)) {
  const auto names = supported_levels();
  const auto found = std::find(names.begin(), names.end(), level_name);
  if (found == names.end()) {
    throw std::invalid_argument("this processor has no vector level '" + level_name + "'");
  }
  level = Level(found - names.begin());
}

}  // namespace rise::cpu
