// Depthwise convolution and pooling, in which each plane of the result depends on one plane of the image.
//
// A task copies a patch of its planes, with their padding, so that no tap needs a test. A row of results is then
// written a whole vector at a time, and what runs over its end is overwritten by the next.

enum { WEIGHTED, MAXIMUM, SUM };
enum { ROWS_AT_ONCE = 4 };
#define THRICE _Pragma("GCC unroll 3")
#define SEVEN_TIMES _Pragma("GCC unroll 7")

INLINED void fill_strip(float* target, float value) { SIMD for (int at = 0; at < STRIP; ++at) target[at] = value; }

// Copies whole strips, so `width` is a multiple of STRIP. `plane` is the offset of its start in `image`.
INLINED void copy_patch(const Sliding* s, const float* restrict image, Size plane, Size top, Size left, Size height,
                        Size width, float fill, float* restrict patch) {
  const Size last_safe = s->planes * s->height * s->width - STRIP;
  const Size first_inside = least(top < 0 ? -top : 0, height), end_inside = least(height, s->height - top);
  for (Size x = 0; x < width; x += STRIP) {
    int is_inside[STRIP];
    SIMD for (int at = 0; at < STRIP; ++at) is_inside[at] = (unsigned)((int)(left + x) + at) < (unsigned)s->width;
    Size y = 0;
    for (; y < first_inside; ++y) fill_strip(patch + y * width + x, fill);
    for (Size from = plane + (top + y) * s->width + left + x; y < end_inside; ++y, from += s->width) {
      float* restrict strip = patch + y * width + x;
      if (from < 0 || from > last_safe) {
        for (int at = 0; at < STRIP; ++at) strip[at] = is_inside[at] ? image[from + at] : fill;
        continue;
      }
      SIMD for (int at = 0; at < STRIP; ++at) {
        const float value = image[from + at];
        strip[at] = is_inside[at] ? value : fill;
      }
    }
    for (; y < height; ++y) fill_strip(patch + y * width + x, fill);
  }
}

// The geometry of a window. Where its fields are constants, the loops over its taps are unrolled.
typedef struct { Size height, width, stride_y, stride_x, dilation_y, dilation_x; bool is_constant; } Window;

// Adds what one tap sees to one vector of each of some rows.
INLINED void add_tap(const int mode, const Window w, const int rows, const float* restrict corner, Size width,
                     const float* restrict weights, Size tap_y, Size tap_x, Vector* total) {
  const float weight = mode == WEIGHTED ? weights[tap_y * w.width + tap_x] : 1;
  UNROLLED for (int row = 0; row < rows; ++row) {
    const Size y = row * w.stride_y + tap_y * w.dilation_y;
    const Vector value = load_strided(corner + y * width + tap_x * w.dilation_x, w.stride_x);
    if (mode == MAXIMUM) total[row] = chosen((value > total[row]) | (value != value), value, total[row]);
    else total[row] += weight * value;
  }
}

// One vector of each of some rows of results. Doing several rows at once lets them share their loads.
INLINED void slide_vector(const int mode, const Window w, const int rows, const float* restrict corner, Size width,
                         const float* restrict weights, Size columns, float* restrict sums) {
  Vector total[ROWS_AT_ONCE];
  UNROLLED for (int row = 0; row < rows; ++row) total[row] = (Vector){0} + (mode == MAXIMUM ? -INFINITY : 0);
  if (w.is_constant) {
    THRICE for (Size tap_x = 0; tap_x < w.width; ++tap_x)
      SEVEN_TIMES for (Size tap_y = 0; tap_y < w.height; ++tap_y)
        add_tap(mode, w, rows, corner, width, weights, tap_y, tap_x, total);
  } else {
    for (Size tap_x = 0; tap_x < w.width; ++tap_x)
      for (Size tap_y = 0; tap_y < w.height; ++tap_y)
        add_tap(mode, w, rows, corner, width, weights, tap_y, tap_x, total);
  }
  UNROLLED for (int row = 0; row < rows; ++row) *(Vector*)(sums + row * columns) = total[row];
}

// The last vectors come first, so that what runs over the end of a row is overwritten by the start of the next.
// `ahead` is the part of the image that the next task copies, which is fetched meanwhile.
INLINED void slide(const int mode, const Window w, const float* patch, Size width, const float* weights, Size rows,
                   Size columns, float* sums, const float* ahead) {
  if (!w.is_constant && w.height == 1 && rows == 1 && columns >= ROWS_AT_ONCE * LANES) {
    // A lone row has no others to hide the latency of its sums, so its neighbouring vectors stand in for them.
    const Window along = {1, w.width, 1, w.stride_x, 1, w.dilation_x};
    for (Size next = 0; next < columns; next += ROWS_AT_ONCE * LANES) {
      const Size x = least(next, columns - ROWS_AT_ONCE * LANES);
      slide_vector(mode, along, ROWS_AT_ONCE, patch + x * w.stride_x, LANES * w.stride_x, weights, LANES, sums + x);
    }
    return;
  }
  for (Size y = 0; y < rows;) {
    const bool is_several = rows >= ROWS_AT_ONCE;
    if (is_several) y = least(y, rows - ROWS_AT_ONCE);  // the last rows overlap those before them
    for (Size x = (columns - 1) / LANES * LANES; x >= 0; x -= LANES) {
      const float* corner = patch + y * w.stride_y * width + x * w.stride_x;
      for (int line = 0; line < (is_several ? ROWS_AT_ONCE : 1) * w.stride_y * w.stride_x; ++line, ahead += LANES)
        __builtin_prefetch(ahead, 0, 2);
      if (is_several) slide_vector(mode, w, ROWS_AT_ONCE, corner, width, weights, columns, sums + y * columns + x);
      else slide_vector(mode, w, 1, corner, width, weights, columns, sums + y * columns + x);
    }
    y += is_several ? ROWS_AT_ONCE : 1;
  }
}

INLINED Window square(Size taps, Size stride) {
  return (Window){taps, taps, stride, stride, 1, 1, 1};
}

INLINED bool is_square(Window w, Size taps, Size stride) {
  const bool is_dense = w.dilation_y == 1 && w.dilation_x == 1;
  return is_dense && w.height == taps && w.width == taps && w.stride_y == stride && w.stride_x == stride;
}

// The commonest windows are compiled by themselves.
INLINED void slide_any(const Sliding* s, const int mode, const float* patch, Size width, const float* weights,
                       Size rows, Size columns, float* sums, const float* ahead) {
  const Window w = {s->kernel_height, s->kernel_width, s->stride_y, s->stride_x, s->dilation_y, s->dilation_x};
  const Window unstrided = {w.height, w.width, w.stride_y, 1, w.dilation_y, w.dilation_x};
#define SLIDE(window) slide(mode, window, patch, width, weights, rows, columns, sums, ahead)
  if (is_square(w, 3, 1)) SLIDE(square(3, 1));
  else if (is_square(w, 3, 2)) SLIDE(square(3, 2));
  else if (mode == WEIGHTED && is_square(w, 5, 1)) SLIDE(square(5, 1));
  else if (mode == WEIGHTED && is_square(w, 5, 2)) SLIDE(square(5, 2));
  else if (mode == WEIGHTED && is_square(w, 7, 1)) SLIDE(square(7, 1));
  else if (w.stride_x == 1) SLIDE(unstrided);
  else SLIDE(w);
}

// A task is some whole planes, or some whole rows of one plane, or a part of one row.
INLINED void slide_tasks(const int mode, void* const* buffers, Size first_task, Size end_task) {
  const Sliding s = *(const Sliding*)buffers[0];
  const Size bands = (s.out_height + s.block_rows - 1) / s.block_rows;
  const Size pieces = (s.out_width + s.block_columns - 1) / s.block_columns;
  const Size plane = s.height * s.width;
  const float* image = buffers[2];
  ALIGNED float patches[PATCH_FLOATS + PATCH_SLACK], sums[PATCH_FLOATS + STRIP];
  for (Size task = first_task; task < end_task; ++task) {
    const Size first_plane = task / pieces / bands * s.block_planes;
    const Size y = task / pieces % bands * s.block_rows, x = task % pieces * s.block_columns;
    const Size planes = least(s.block_planes, s.planes - first_plane);
    const Size rows = least(s.block_rows, s.out_height - y), columns = least(s.block_columns, s.out_width - x);
    const Size height = (rows - 1) * s.stride_y + (s.kernel_height - 1) * s.dilation_y + 1;
    const Size width = padded_width((columns - 1) * s.stride_x + (s.kernel_width - 1) * s.dilation_x + 1);
    for (Size n = 0; n < planes; ++n)
      copy_patch(&s, image, (first_plane + n) * plane, y * s.stride_y - s.pad_top, x * s.stride_x - s.pad_left, height,
                 width, mode == MAXIMUM ? -INFINITY : 0, patches + n * height * width);
    // The lanes that run over the last row read this. What they make is dropped, but a denormal would be slow.
    for (Size at = 0; at <= s.stride_x; ++at) fill_strip(patches + planes * height * width + at * STRIP, 0);
    for (Size n = 0, channel = first_plane % s.channels; n < planes; ++n) {
      const Size filter = channel * s.kernel_height * s.kernel_width;
      channel = channel + 1 < s.channels ? channel + 1 : 0;
      const float* weights = mode == WEIGHTED ? (const float*)buffers[3] + filter : 0;
      const float* ahead = image + (first_plane + n + planes - 1) * plane + (y + rows) * s.stride_y * s.width;
      const float* patch = patches + n * height * width;
      slide_any(&s, mode, patch, width, weights, rows, columns, sums + n * rows * columns, ahead);
    }
    finish(buffers[1], buffers + (mode == WEIGHTED ? 4 : 3), s.out_height * s.out_width, sums, rows * columns,
           first_plane, planes, y * s.out_width + x, rows * columns);
  }
}

EXPORTED void depthwise(void* const* buffers, Size first, Size end) { slide_tasks(WEIGHTED, buffers, first, end); }
EXPORTED void window_max(void* const* buffers, Size first, Size end) { slide_tasks(MAXIMUM, buffers, first, end); }
EXPORTED void window_sum(void* const* buffers, Size first, Size end) { slide_tasks(SUM, buffers, first, end); }
