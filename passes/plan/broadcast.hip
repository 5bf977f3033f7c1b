// Repeats each row of the input. A thread loads 16 bytes once, and stores up to $copies copies.
struct alignas(16) Piece { unsigned words[4]; };

__global__ void repeat_rows(const Piece* input, Piece* output, long long elements) {
  const long long rows = $rows, width = $pieces;
  const long long repeats = elements / (rows * $row_elements);
  const long long apart = (repeats + $copies - 1) / $copies;
  const long long thread = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  const long long column = thread % width, first = thread / width % apart;
  const long long row = thread / width / apart;
  if (row >= rows) return;
  const Piece piece = input[row * width + column];
  for (long long copy = first; copy < repeats; copy += apart)
    output[(row * repeats + copy) * width + column] = piece;
}
