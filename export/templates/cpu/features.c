/* Checks that this CPU has every optional instruction that the kernels use. */
#include <stdio.h>

#include "program.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
/* The registers that the operating system must save, as bits of XCR0. */
enum { XMM = 0, YMM = 0x6, ZMM = 0xe6 };

typedef struct {
  const char *name;
  unsigned leaf, subleaf, word, bit, registers;
} Feature;

static const Feature features[] = {
    {"sse3", 1, 0, ECX, 0, XMM},
    {"ssse3", 1, 0, ECX, 9, XMM},
    {"fma", 1, 0, ECX, 12, YMM},
    {"cx16", 1, 0, ECX, 13, XMM},
    {"sse4.1", 1, 0, ECX, 19, XMM},
    {"sse4.2", 1, 0, ECX, 20, XMM},
    {"movbe", 1, 0, ECX, 22, XMM},
    {"popcnt", 1, 0, ECX, 23, XMM},
    {"avx", 1, 0, ECX, 28, YMM},
    {"f16c", 1, 0, ECX, 29, YMM},
    {"bmi", 7, 0, EBX, 3, XMM},
    {"avx2", 7, 0, EBX, 5, YMM},
    {"bmi2", 7, 0, EBX, 8, XMM},
    {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},
    {"avx512ifma", 7, 0, EBX, 21, ZMM},
    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},
    {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512vbmi", 7, 0, ECX, 1, ZMM},
    {"avx512vbmi2", 7, 0, ECX, 6, ZMM},
    {"gfni", 7, 0, ECX, 8, XMM},
    {"avx512vnni", 7, 0, ECX, 11, ZMM},
    {"avx512bitalg", 7, 0, ECX, 12, ZMM},
    {"avx512vpopcntdq", 7, 0, ECX, 14, ZMM},
    {"avx512fp16", 7, 0, EDX, 23, ZMM},
    {"avxvnni", 7, 1, EAX, 4, YMM},
    {"avx512bf16", 7, 1, EAX, 5, ZMM},
    {"sahf", 0x80000001, 0, ECX, 0, XMM},
    {"lzcnt", 0x80000001, 0, ECX, 5, XMM},
};

static bool has_bit(unsigned leaf, unsigned subleaf, unsigned word, unsigned bit) {
  unsigned words[4];
  return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) &&
         words[word] >> bit & 1;
}

static bool is_present(const Feature *feature) {
  unsigned saved = 0;
  if (has_bit(1, 0, ECX, 27)) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return has_bit(feature->leaf, feature->subleaf, feature->word, feature->bit) &&
         (saved & feature->registers) == feature->registers;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

typedef struct {
  const char *name;
  unsigned long word, bit;
} Feature;

static const Feature features[] = {
    {"neon", AT_HWCAP, 1},     {"lse", AT_HWCAP, 8},    {"fullfp16", AT_HWCAP, 10},
    {"dotprod", AT_HWCAP, 20}, {"i8mm", AT_HWCAP2, 13}, {"bf16", AT_HWCAP2, 14},
};

static bool is_present(const Feature *feature) {
  return getauxval(feature->word) >> feature->bit & 1;
}
#endif

void check_cpu_features(void) {
  static const char *const needed[] = {CPU_FEATURES NULL};
  char missing[512] = "";
  for (const char *const *name = needed; *name; name++)
    for (size_t n = 0; n < sizeof features / sizeof *features; n++)
      if (strcmp(features[n].name, *name) == 0 && !is_present(&features[n]))
        strcat(strcat(missing, *missing ? ", " : ""), *name);
  if (*missing)
    fail(FAILED,
         "the model was compiled for " CPU_NAME ", and this CPU lacks %s: compile it for "
         "an -mcpu that this machine has",
         missing);
}
