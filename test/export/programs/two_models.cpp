// Calls two models from four threads, one of which changes its batch size at every call.
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "fixed.h"
#include "open.h"

using Floats = std::vector<float>;
constexpr int kRows = 600, kWidth = 19, kClasses = 7, kCalls = 50;

static void check(bool holds, const char *message) {
  if (!holds) std::puts(message), std::exit(1);
}

static Floats read(const char *path, size_t count) {
  Floats values(count);
  FILE *file = std::fopen(path, "rb");
  check(file && std::fread(values.data(), sizeof(float), count, file) == count, path);
  std::fclose(file);
  return values;
}

static void compare(const Floats &actual, const Floats &expected) {
  for (size_t n = 0; n < actual.size(); n++)
    check(std::abs(actual[n] - expected[n]) < 1e-4f, "a wrong answer");
}

int main() {
  const Floats x = read("x.bin", kRows * kWidth);
  const Floats fixed_y = read("fixed.bin", kRows * kClasses), open_y = read("open.bin", kRows * kClasses);
  fixed_model *first = fixed_create(nullptr);
  check(first, fixed_error());
  open_model *second = open_create(nullptr);
  check(second, open_error());

  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; thread++)
    threads.emplace_back([&, thread] {
      for (int call = 0; call < kCalls; call++) {
        int64_t dims[OPEN_DIMS];
        dims[OPEN_DIM_batch] = thread == 3 ? call * 37 % kRows : kRows;
        Floats y(dims[OPEN_DIM_batch] * kClasses);
        const void *inputs[] = {x.data()};
        void *outputs[] = {y.data()};
        if (thread < 2)
          check(!fixed_run(first, nullptr, inputs, outputs), fixed_error());
        else
          check(!open_run(second, dims, inputs, outputs), open_error());
        compare(y, thread < 2 ? fixed_y : open_y);
      }
    });
  for (std::thread &thread : threads) thread.join();
  fixed_destroy(first);
  open_destroy(second);
  std::puts("all agree");
}
