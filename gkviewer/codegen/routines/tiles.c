// The inner loop of every product: a tile of sums that stays in registers.
//
// The right-hand matrix comes as a panel: up to PANEL neighbouring columns, padded to a multiple of STRIP, with the
// rows one after the other. The left-hand matrix may have any strides, since its elements are read one by one.

#if defined(__AVX512F__)
enum { LANES = 16, TILE_VECTORS = 4 };
#define EVEN_NUMBERS 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_NUMBERS 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif defined(__AVX__)
enum { LANES = 8, TILE_VECTORS = 2 };
#define EVEN_NUMBERS 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_NUMBERS 1, 3, 5, 7, 9, 11, 13, 15
#elif defined(__aarch64__)
enum { LANES = 4, TILE_VECTORS = 4 };
#define EVEN_NUMBERS 0, 2, 4, 6
#define ODD_NUMBERS 1, 3, 5, 7
#else
enum { LANES = 4, TILE_VECTORS = 2 };
#define EVEN_NUMBERS 0, 2, 4, 6
#define ODD_NUMBERS 1, 3, 5, 7
#endif
enum { TILE_ROWS = 6, LINE = 16 };  // the floats in a line of the cache

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int Flags __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#ifdef __clang__
#define PICKED(low, high, numbers) __builtin_shufflevector(low, high, numbers)
#else
#define PICKED(low, high, numbers) __builtin_shuffle(low, high, (Flags){numbers})
#endif

// Finishes a block of results while it is in the cache. `sums` has `stride` floats for each of its rows.
typedef void Epilogue(void* const* buffers, const float* sums, Size stride, Size first_row, Size rows,
                      Size first_column, Size columns);

typedef struct { const float* data; Size row_stride, depth_stride; } Left;
// A scattered panel has an offset for each row, in place of a stride.
typedef struct { const float* data; Size stride, width; const Size* offsets; } Panel;
// Memory that will be needed soon, as eight streams. A tile asks for a little of it at each step of its loop.
// The tiles of a scattered panel take turns to ask for the lines of the next one too.
typedef struct { const float* data; Size stream_stride, step, turn; } Ahead;

INLINED Vector chosen(Flags is_first, Vector first, Vector second) {
  return (Vector)(((Flags)first & is_first) | ((Flags)second & ~is_first));
}

// With a stride of 2, it reads one float more than it gives.
INLINED Vector load_strided(const float* start, const Size stride) {
  if (stride == 1) return *(const Vector*)start;
  if (stride == 2) return PICKED(*(const Vector*)start, *(const Vector*)(start + LANES), EVEN_NUMBERS);
  Vector lanes;
  for (int lane = 0; lane < LANES; ++lane) lanes[lane] = start[lane * stride];
  return lanes;
}

INLINED float sum_of_lanes(Vector lanes) {
  UNROLLED for (int bit = 1; bit < LANES; bit *= 2)
    lanes = PICKED(lanes, lanes, EVEN_NUMBERS) + PICKED(lanes, lanes, ODD_NUMBERS);
  return lanes[0];
}

INLINED float dot(const float* left, const float* right, Size depth) {
  Vector lanes = {0};
  Size k = 0;
  for (; k + LANES <= depth; k += LANES) lanes += *(const Vector*)(left + k) * *(const Vector*)(right + k);
  float sum = sum_of_lanes(lanes);
  for (; k < depth; ++k) sum += left[k] * right[k];
  return sum;
}

// Parting the even lanes from the odd ones, once for each bit of a lane's number, transposes a square of vectors.
INLINED void transpose_square(const float* source, Size source_stride, float* target, Size target_stride) {
  Vector rows[LANES], parted[LANES];
  UNROLLED for (int row = 0; row < LANES; ++row) rows[row] = *(const Vector*)(source + row * source_stride);
  UNROLLED for (int bit = 1; bit < LANES; bit *= 2) {
    UNROLLED for (int pair = 0; pair < LANES / 2; ++pair) {
      parted[pair] = PICKED(rows[2 * pair], rows[2 * pair + 1], EVEN_NUMBERS);
      parted[pair + LANES / 2] = PICKED(rows[2 * pair], rows[2 * pair + 1], ODD_NUMBERS);
    }
    UNROLLED for (int row = 0; row < LANES; ++row) rows[row] = parted[row];
  }
  UNROLLED for (int row = 0; row < LANES; ++row) *(Vector*)(target + row * target_stride) = rows[row];
}

// How far apart a matrix's rows lie, and its columns.
typedef struct { Size row, column; } Steps;

// Copies a matrix from one layout to another.
static void copy_matrix(Size rows, Size columns, const float* restrict source, Steps from, float* restrict target,
                        Steps to) {
  const bool transposes = from.column == 1 && to.row == 1;
  const Size square_rows = transposes ? rows / LANES * LANES : 0, square_columns = columns / LANES * LANES;
  for (Size row = 0; row < square_rows; row += LANES)
    for (Size column = 0; column < square_columns; column += LANES)
      transpose_square(source + row * from.row + column, from.row, target + column * to.column + row, to.column);
  for (Size row = 0; row < rows; ++row)
    for (Size column = row < square_rows ? square_columns : 0; column < columns; ++column)
      target[row * to.row + column * to.column] = source[row * from.row + column * from.column];
}

INLINED Size steps_to_reach(Size distance, Size step) { return distance > 0 ? (distance + step - 1) / step : 0; }

INLINED Size padded_width(Size columns) { return (columns + STRIP - 1) / STRIP * STRIP; }

// Where a panel starts, if the strips are shared out evenly. A last panel of one strip would be slow.
INLINED Size panel_start(Size panel, Size panels, Size columns) {
  return least(panel * (padded_width(columns) / STRIP) / panels * STRIP, columns);
}

INLINED void add_tile(const bool is_scattered, const int rows, const int vectors, Left a, Panel b, Size depth,
                      float* sums, bool adds, Ahead ahead) {
  Vector tile[TILE_ROWS][TILE_VECTORS] = {0};
  for (Size k = 0; k < depth; ++k) {
    __builtin_prefetch(ahead.data + (k & 7) * ahead.stream_stride + (k >> 3) * ahead.step, 0, 2);
    const float* row = b.data + (is_scattered ? b.offsets[k] : k * b.stride);
    if (is_scattered) __builtin_prefetch(row + PANEL + ((k + ahead.turn) & 3) * LINE, 0, 2);
    Vector right[TILE_VECTORS];
    UNROLLED for (int v = 0; v < vectors; ++v) right[v] = *(const Vector*)(row + v * LANES);
    UNROLLED for (int r = 0; r < rows; ++r) {
      const float left = a.data[r * a.row_stride + k * a.depth_stride];
      UNROLLED for (int v = 0; v < vectors; ++v) tile[r][v] += left * right[v];
    }
  }
  UNROLLED for (int r = 0; r < rows; ++r) {
    UNROLLED for (int v = 0; v < vectors; ++v) {
      Vector* sum = (Vector*)(sums + r * PANEL + v * LANES);
      if (adds) tile[r][v] += *sum;
      *sum = tile[r][v];
    }
  }
}

// Each shape of tile is compiled by itself, so that its loops are unrolled and its sums are registers.
INLINED void add_tile_of_rows(const bool is_scattered, const int rows, Size vectors, Left a, Panel b, Size depth,
                              float* sums, bool adds, Ahead ahead) {
  if (vectors >= TILE_VECTORS) add_tile(is_scattered, rows, TILE_VECTORS, a, b, depth, sums, adds, ahead);
  else if (TILE_VECTORS > 2 && vectors == 3) add_tile(is_scattered, rows, 3, a, b, depth, sums, adds, ahead);
  else if (TILE_VECTORS > 2 && vectors == 2) add_tile(is_scattered, rows, 2, a, b, depth, sums, adds, ahead);
  else add_tile(is_scattered, rows, 1, a, b, depth, sums, adds, ahead);
}

INLINED void add_tiles(const bool is_scattered, Left a, Size rows, Panel b, Size depth, float* sums, bool adds,
                       const float* next_panel) {
  for (Size row = 0, tiles = 0; row < rows; ++tiles) {
    const Size left = rows - row;
    const Size height = left == 7 || left == 8 ? 4 : left == 5 ? 3 : least(left, TILE_ROWS);
    const Left part = {a.data + row * a.row_stride, a.row_stride, a.depth_stride};
    Ahead ahead = {part.data + height * a.row_stride, a.row_stride, 8 * a.depth_stride, tiles};
    if (next_panel && tiles < PANEL / LINE) ahead = (Ahead){next_panel + tiles * depth * LINE, LINE, 8 * LINE};
    for (Size column = 0; column < b.width; column += TILE_VECTORS * LANES) {
      const Panel strip = {b.data + column, b.stride, b.width, b.offsets};
      const Size vectors = (b.width - column) / LANES;
      float* tile = sums + row * PANEL + column;
      switch (height) {
        case 6: add_tile_of_rows(is_scattered, 6, vectors, part, strip, depth, tile, adds, ahead); break;
        case 4: add_tile_of_rows(is_scattered, 4, vectors, part, strip, depth, tile, adds, ahead); break;
        case 3: add_tile_of_rows(is_scattered, 3, vectors, part, strip, depth, tile, adds, ahead); break;
        case 2: add_tile_of_rows(is_scattered, 2, vectors, part, strip, depth, tile, adds, ahead); break;
        default: add_tile_of_rows(is_scattered, 1, vectors, part, strip, depth, tile, adds, ahead);
      }
    }
    row += height;
  }
}

// sums[rows][PANEL] gets a times b, or has that added to it. `next_panel` is the one that follows b, or null if it is
// the left-hand matrix that streams from memory.
static void multiply(Left a, Size rows, Panel b, Size depth, float* sums, bool adds, const float* next_panel) {
  add_tiles(0, a, rows, b, depth, sums, adds, next_panel);
}

static void multiply_scattered(Left a, Size rows, Panel b, Size depth, float* sums, bool adds) {
  add_tiles(1, a, rows, b, depth, sums, adds, 0);
}

// Hands a block of sums to the epilogue. With none, it stores them in a result whose rows are `row_length` long.
static void finish(Epilogue* epilogue, void* const* buffers, Size row_length, const float* restrict sums, Size stride,
                   Size first_row, Size rows, Size first_column, Size columns) {
  if (epilogue) {
    epilogue(buffers, sums, stride, first_row, rows, first_column, columns);
    return;
  }
  for (Size row = 0; row < rows; ++row) {
    float* restrict result = (float*)buffers[0] + (first_row + row) * row_length + first_column;
    if (columns == PANEL) memcpy(result, sums + row * stride, PANEL * sizeof(float));
    else memcpy(result, sums + row * stride, columns * sizeof(float));
  }
}
