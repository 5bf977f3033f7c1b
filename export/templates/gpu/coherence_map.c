/* Which GPUs hold the newest content of each range. One that is not listed is on all of them. */
#include "gpu.h"

static int64_t end_of(Span span) { return span.offset + span.bytes; }

static bool overlap(Span a, Span b) {
  return a.region == b.region && max(a.offset, b.offset) < min(end_of(a), end_of(b));
}

static void append(CoherenceMap *coherence, Span span, uint64_t holders) {
  if (span.bytes <= 0) return;
  if (coherence->count == coherence->capacity) {
    const int64_t capacity = 2 * coherence->capacity + 16;
    Piece *pieces = resized(coherence->pieces, (size_t)capacity * sizeof *pieces);
    if (!pieces) return;
    *coherence = (CoherenceMap){pieces, coherence->count, capacity};
  }
  coherence->pieces[coherence->count++] = (Piece){span, holders};
}

void record_write(CoherenceMap *coherence, Span span, int gpu) {
  if (GPUS == 1) return;
  for (int64_t n = coherence->count - 1; n >= 0; n--) {
    const Piece old = coherence->pieces[n];
    if (!overlap(old.span, span)) continue;
    coherence->pieces[n] = coherence->pieces[--coherence->count];
    append(coherence, (Span){span.region, old.span.offset, span.offset - old.span.offset},
           old.holders);
    append(coherence, (Span){span.region, end_of(span), end_of(old.span) - end_of(span)}, old.holders);
  }
  append(coherence, span, UINT64_C(1) << gpu);
}

Piece *find_missing(CoherenceMap *coherence, Span span, int gpu) {
  for (int64_t n = 0; n < coherence->count; n++) {
    Piece *piece = &coherence->pieces[n];
    if (!(piece->holders >> gpu & 1) && overlap(piece->span, span)) return piece;
  }
  return NULL;
}
