#include "weight_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"
#include "errors.h"

#define FOLDER "Constant"
#define NAME "weights.bin"

typedef struct {
  char magic[8];
  uint64_t version, fingerprint, bytes;
  char padding[32];
} Header;

static char library_folder[PATH_MAX] = ".";

/* At load time, since the library's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void locate_library(void) {
  Dl_info library;
  char path[PATH_MAX];
  if (!dladdr(library_folder, &library) || !realpath(library.dli_fname, path)) return;
  *strrchr(path, '/') = '\0';
  strcpy(library_folder, path);
}

static void set_path(WeightFile *weights, const char *folder, const char *rest) {
  if (snprintf(weights->path, PATH_MAX, "%s/%s", folder, rest) >= PATH_MAX)
    fail(FAILED, "%s: the path is too long", folder);
}

static void check_header(WeightFile *weights) {
  const char *path = weights->path;
  const int64_t expected = (int64_t)sizeof(Header) + WEIGHT_FILE_BYTES;
  struct stat status;
  Header header;
  const bool has_header = fread(&header, sizeof header, 1, weights->file) == 1;
  if (ferror(weights->file) || fstat(fileno(weights->file), &status) != 0)
    fail(FAILED, "%s: cannot read: %s", path, strerror(errno));
  else if (has_header && memcmp(header.magic, "LAMINAWT", sizeof header.magic) != 0)
    fail(FAILED, "%s: it is not a weight file", path);
  else if (has_header &&
           (header.version != WEIGHT_FILE_VERSION || header.fingerprint != FINGERPRINT))
    fail(FAILED, "%s: it was written for another library, and the two must be copied together",
         path);
  else if (status.st_size != expected)
    fail(FAILED, "%s: it must have %" PRId64 " bytes, and has %" PRId64, path, expected,
         (int64_t)status.st_size);
}

void open_weight_file(WeightFile *weights, const char *folder) {
  if (folder) {
    set_path(weights, folder, NAME);
  } else {
    set_path(weights, library_folder, FOLDER "/" NAME);
    if (access(weights->path, F_OK) != 0 && access(FOLDER "/" NAME, F_OK) == 0)
      set_path(weights, FOLDER, NAME);
  }
  weights->file = fopen(weights->path, "rbe");
  if (weights->file)
    check_header(weights);
  else
    fail(FAILED, "%s: cannot read: %s", weights->path, strerror(errno));
}

void read_weights(WeightFile *weights, int64_t offset, int64_t bytes, void *to) {
  if (failed()) return;
  if (fseeko(weights->file, (off_t)sizeof(Header) + offset, SEEK_SET) != 0 ||
      fread(to, 1, (size_t)bytes, weights->file) != (size_t)bytes)
    fail(FAILED, "%s: cannot read: %s", weights->path,
         feof(weights->file) ? "it ends too soon" : strerror(errno));
}

void close_weight_file(WeightFile *weights) {
  if (weights->file) fclose(weights->file);
}
