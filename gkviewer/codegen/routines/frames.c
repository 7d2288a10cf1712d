// Convolutions that gather nothing: they read a copy of the image that has its padding, which is called a frame.
//
// Take a frame as one long row. What a tap sees from neighbouring places then lies side by side, so it is a row of a
// panel as it is. Some places lie in the padding between two rows of the image, and their sums are dropped.
// With a stride, the pixels that are so far apart make a frame of their own, which is called a phase.

INLINED Size phases_of(const Framing* f) { return f->z.phases * f->y.phases * f->x.phases; }

// The places along one axis of a phase that hold pixels, and the pixel that place 0 would hold.
typedef struct { Size first, end, origin; } Filled;

INLINED Filled filled_places(FramedAxis axis, Size phase) {
  const Size origin = phase - axis.pad;
  const Size end = least(axis.pitch, steps_to_reach(axis.size - origin, axis.stride));
  return (Filled){steps_to_reach(-origin, axis.stride), end, origin};
}

INLINED void copy_spaced(const float* restrict source, const Size stride, Size count, float* restrict target) {
  Size at = 0;
  for (; at + LANES + (stride > 1) <= count; at += LANES)
    *(Vector*)(target + at) = load_strided(source + at * stride, stride);
  for (; at < count; ++at) target[at] = source[at * stride];
}

// A task makes the phases of one plane.
EXPORTED void frame(void* const* buffers, Size first_task, Size end_task) {
  const Framing f = *(const Framing*)buffers[0];
  for (Size phase = 0; phase < phases_of(&f); ++phase) {
    const Filled deep = filled_places(f.z, phase / f.x.phases / f.y.phases);
    const Filled down = filled_places(f.y, phase / f.x.phases % f.y.phases);
    const Filled across = filled_places(f.x, phase % f.x.phases);
    const Size count = across.end - across.first, left = across.origin + across.first * f.x.stride;
    for (Size plane = first_task; plane < end_task; ++plane) {
      float* framed = (float*)buffers[3] + (plane * phases_of(&f) + phase) * f.phase_floats;
      memset(framed, 0, f.phase_floats * sizeof(float));
      for (Size z = deep.first; z < deep.end && count > 0; ++z) {
        const Size top = (plane * f.z.size + deep.origin + z * f.z.stride) * f.y.size + down.origin;
        for (Size y = down.first; y < down.end; ++y) {
          const float* source = (const float*)buffers[2] + (top + y * f.y.stride) * f.x.size + left;
          float* target = framed + (z * f.y.pitch + y) * f.x.pitch + across.first;
          if (f.x.stride == 1) memcpy(target, source, count * sizeof(float));
          else if (f.x.stride == 2) copy_spaced(source, 2, count, target);
          else copy_spaced(source, f.x.stride, count, target);
        }
      }
    }
  }
}

// Where each tap of a block of channels reads, counted from the place of its window in the first channel's frame.
static void find_taps(const Framing* f, Size taps, Size* offsets) {
  for (Size tap = 0; tap < taps; ++tap) {
    const Size z = tap / f->x.taps / f->y.taps * f->z.dilation;
    const Size y = tap / f->x.taps % f->y.taps * f->y.dilation;
    const Size x = tap % f->x.taps * f->x.dilation;
    const Size phase = (z % f->z.stride * f->y.phases + y % f->y.stride) * f->x.phases + x % f->x.stride;
    const Size place = (z / f->z.stride * f->y.pitch + y / f->y.stride) * f->x.pitch + x / f->x.stride;
    offsets[tap] = phase * f->phase_floats + place;
  }
  for (Size k = taps; k < f->block_channels * taps; ++k)
    offsets[k] = offsets[k - taps] + phases_of(f) * f->phase_floats;
}

// The places of a panel whose sums are results, as runs of neighbours. Together they are neighbours in the result.
typedef struct { Size runs, first_result, results; int starts[PANEL], lengths[PANEL]; } Kept;

static void find_kept(const Framing* f, Size first, Size end, Kept* kept) {
  kept->runs = kept->results = 0;
  for (Size row = first / f->x.pitch; row * f->x.pitch < end; ++row) {
    const Size corner = row * f->x.pitch, start = corner < first ? first : corner;
    const Size length = least(corner + f->x.outputs, end) - start, y = row % f->y.pitch;
    if (length <= 0 || y >= f->y.outputs) continue;
    if (!kept->runs) kept->first_result = (row / f->y.pitch * f->y.outputs + y) * f->x.outputs + start - corner;
    kept->starts[kept->runs] = start - first;
    kept->lengths[kept->runs++] = length;
    kept->results += length;
  }
}

// Copies whole strips, so what runs over the end of a run is overwritten by the next.
static void close_gaps(const Kept* kept, const float* restrict sums, Size rows, float* restrict closed) {
  for (Size run = 0; run < kept->runs; closed += kept->lengths[run++])
    for (Size at = 0; at < kept->lengths[run]; at += STRIP)
      for (Size row = 0; row < rows; ++row)
        memcpy(closed + row * (PANEL + STRIP) + at, sums + row * PANEL + kept->starts[run] + at, STRIP * sizeof(float));
}

// Its buffers are the filters and the frames. A task is a block of one group's filters, on one panel's places.
EXPORTED void convolve_frames(void* const* buffers, Size first_task, Size end_task) {
  const Framing f = *(const Framing*)buffers[0];
  const Size taps = f.z.taps * f.y.taps * f.x.taps, pixels = f.z.outputs * f.y.outputs * f.x.outputs;
  const Size panels = (f.places + PANEL - 1) / PANEL, blocks = (f.filters + f.block_filters - 1) / f.block_filters;
  ALIGNED float sums[MOST_BLOCK_FILTERS * PANEL + STRIP], closed[FILTERS_AT_ONCE * (PANEL + STRIP)];
  Size offsets[MOST_FRAMED_TAPS];
  find_taps(&f, taps, offsets);
  for (Size task = first_task; task < end_task; ++task) {
    const Size part = task / panels / blocks, first_filter = task / panels % blocks * f.block_filters;
    const Size first = panel_start(task % panels, panels, f.places);
    const Size end = panel_start(task % panels + 1, panels, f.places);
    const Size filters = least(f.block_filters, f.filters - first_filter);
    const float* weights = (const float*)buffers[2] + (part % f.groups * f.filters + first_filter) * f.channels * taps;
    Kept kept;
    find_kept(&f, first, end, &kept);
    for (Size channel = 0; channel < f.channels && kept.runs; channel += f.block_channels) {
      const Size channels = least(f.block_channels, f.channels - channel);
      const float* frames = (const float*)buffers[3] + (part * f.channels + channel) * phases_of(&f) * f.phase_floats;
      const Panel image = {frames + first, 0, padded_width(end - first), offsets};
      for (Size filter = 0; filter < filters; filter += FILTERS_AT_ONCE) {
        const Size rows = least(FILTERS_AT_ONCE, filters - filter);
        const Left a = {weights + (filter * f.channels + channel) * taps, f.channels * taps, 1};
        float* block = channels == f.channels ? sums : sums + filter * PANEL;
        multiply_scattered(a, rows, image, channels * taps, block, channel > 0);
        if (channel + channels < f.channels) continue;
        const bool has_gaps = kept.runs > 1;
        if (has_gaps) close_gaps(&kept, block, rows, closed);
        finish(buffers[1], buffers + 4, pixels, has_gaps ? closed : block + kept.starts[0],
               has_gaps ? PANEL + STRIP : PANEL, part * f.filters + first_filter + filter, rows, kept.first_result,
               kept.results);
      }
    }
  }
}
