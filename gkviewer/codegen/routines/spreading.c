// The end of a transposed convolution. A product has made a plane for each tap, and each pixel sums those on it.
//
// With a stride, one tap lands on pixels that are so far apart. Those are summed side by side, and then interleaved.

// The windows whose tap lands on the pixels from `start` to `end`, and the pixel, from `start`, that the first lands on.
typedef struct { Size first, end, pixel; } Landing;

INLINED Landing landing_of(SlidingAxis axis, Size tap, Size start, Size end) {
  const Size origin = tap * axis.dilation - axis.pad, first = steps_to_reach(start - origin, axis.stride);
  const Size after = least(axis.outputs, steps_to_reach(end - origin, axis.stride));
  return (Landing){first, after, origin + first * axis.stride - start};
}

// A row of `parted` has `length` floats for each remainder of the stride.
INLINED void interleave(const float* restrict parted, const Size stride, Size length, float* restrict row) {
  for (Size at = 0; at < length; ++at)
    for (Size phase = 0; phase < stride; ++phase) row[at * stride + phase] = parted[phase * length + at];
}

// A task is some whole rows of one slice of a plane, or a part of one row.
EXPORTED void spread(void* const* buffers, Size first_task, Size end_task) {
  const Spreading s = *(const Spreading*)buffers[0];
  const Size bands = (s.y.size + s.block_rows - 1) / s.block_rows;
  const Size pieces = (s.x.size + s.block_columns - 1) / s.block_columns;
  const Size windows = s.z.outputs * s.y.outputs * s.x.outputs;
  ALIGNED float parted[PATCH_FLOATS], sums[PATCH_FLOATS];
  for (Size task = first_task; task < end_task; ++task) {
    const Size plane = task / pieces / bands / s.z.size, z = task / pieces / bands % s.z.size;
    const Size y = task / pieces % bands * s.block_rows, x = task % pieces * s.block_columns;
    const Size rows = least(s.block_rows, s.y.size - y), columns = least(s.block_columns, s.x.size - x);
    const Size length = steps_to_reach(columns, s.x.stride), width = length * s.x.stride;
    memset(parted, 0, rows * width * sizeof(float));
    for (Size tap_z = 0; tap_z < s.z.taps; ++tap_z) {
      const Landing deep = landing_of(s.z, tap_z, z, z + 1);
      for (Size tap_y = 0; tap_y < s.y.taps && deep.first < deep.end; ++tap_y) {
        const Landing down = landing_of(s.y, tap_y, y, y + rows);
        for (Size tap_x = 0; tap_x < s.x.taps; ++tap_x) {
          const Landing across = landing_of(s.x, tap_x, x, x + columns);
          const Size tap = ((plane * s.z.taps + tap_z) * s.y.taps + tap_y) * s.x.taps + tap_x;
          const Size from = tap * windows + deep.first * s.y.outputs * s.x.outputs + across.first;
          const Size to = across.pixel % s.x.stride * length + across.pixel / s.x.stride;
          for (Size window = down.first, row = down.pixel; window < down.end; ++window, row += s.y.stride) {
            const float* restrict terms = (const float*)buffers[2] + from + window * s.x.outputs;
            SIMD for (Size at = 0; at < across.end - across.first; ++at) parted[row * width + to + at] += terms[at];
          }
        }
      }
    }
    for (Size row = 0; row < rows; ++row) {
      if (s.x.stride == 1) interleave(parted + row * width, 1, length, sums + row * columns);
      else if (s.x.stride == 2) interleave(parted + row * width, 2, length, sums + row * columns);
      else interleave(parted + row * width, s.x.stride, length, sums + row * columns);
    }
    finish(buffers[1], buffers + 3, s.z.size * s.y.size * s.x.size, sums, rows * columns, plane, 1,
           (z * s.y.size + y) * s.x.size + x, rows * columns);
  }
}
