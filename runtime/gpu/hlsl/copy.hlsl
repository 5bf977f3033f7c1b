// Copies bytes between any two places. Direct3D cannot copy within one buffer by itself.
// A thread writes one word of the target. With a period, the source repeats after so many bytes.
cbuffer Launch : register(b0) {
  uint blocks;
  uint source_start;
  uint target_start;
  uint bytes;
  uint period;
};
RWByteAddressBuffer source : register(u1);
RWByteAddressBuffer target : register(u2);

[numthreads(256, 1, 1)]
void kernel(uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint block = group.y * 65535 + group.x;
  const uint word = (target_start & ~3u) + 4 * (block * 256 + thread);
  if (block >= blocks || word >= target_start + bytes) return;
  uint bits = 0, kept = 0;
  for (uint n = 0; n < 4; ++n) {
    const uint number = word + n - target_start;  // Before the start, it wraps past the end.
    if (number < bytes) {
      const uint from = source_start + (period != 0 ? number % period : number);
      bits |= (source.Load(from & ~3u) >> 8 * (from & 3) & 0xff) << 8 * n;
    } else {
      kept |= 0xffu << 8 * n;
    }
  }
  target.Store(word, bits | (target.Load(word) & kept));
}
