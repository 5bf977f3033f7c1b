/* Which GPUs hold the newest content of each range. One that is not listed is on all of them. */
#include "gpu.h"

static int64_t end_of(Span span) { return span.offset + span.bytes; }

static bool overlap(Span a, Span b) {
  return a.region == b.region && max(a.offset, b.offset) < min(end_of(a), end_of(b));
}

static void append(Ledger *ledger, Span span, uint64_t holders) {
  if (span.bytes <= 0) return;
  if (ledger->count == ledger->capacity) {
    const int64_t capacity = 2 * ledger->capacity + 16;
    Piece *pieces = resized(ledger->pieces, (size_t)capacity * sizeof *pieces);
    if (!pieces) return;
    *ledger = (Ledger){pieces, ledger->count, capacity};
  }
  ledger->pieces[ledger->count++] = (Piece){span, holders};
}

void record_write(Ledger *ledger, Span span, int gpu) {
  if (GPUS == 1) return;
  for (int64_t n = ledger->count - 1; n >= 0; n--) {
    const Piece old = ledger->pieces[n];
    if (!overlap(old.span, span)) continue;
    ledger->pieces[n] = ledger->pieces[--ledger->count];
    append(ledger, (Span){span.region, old.span.offset, span.offset - old.span.offset},
           old.holders);
    append(ledger, (Span){span.region, end_of(span), end_of(old.span) - end_of(span)}, old.holders);
  }
  append(ledger, span, UINT64_C(1) << gpu);
}

Piece *find_missing(Ledger *ledger, Span span, int gpu) {
  for (int64_t n = 0; n < ledger->count; n++) {
    Piece *piece = &ledger->pieces[n];
    if (!(piece->holders >> gpu & 1) && overlap(piece->span, span)) return piece;
  }
  return NULL;
}
