// Convolutions as products: the filters, times panels of the image that are gathered just before they are used.

// Some lanes of one strip of a panel, whose pixels lie evenly spaced in the image, and so can be read by one load.
typedef struct { int strip, first_lane, end_lane; Size offset; } Piece;

// Where a panel's windows start in the image, and the pieces that it is read in.
typedef struct {
  ALIGNED int y[PANEL], x[PANEL];
  Piece pieces[PANEL];
  Size count, width;
} Places;

static void find_places(const Convolving* c, Size first, Size pixels, Places* places) {
  Size y = first / c->out_width, x = first % c->out_width;
  Piece* piece = 0;
  places->count = 0;
  places->width = padded_width(pixels);
  for (int at = 0; at < pixels; ++at) {
    places->y[at] = y * c->stride_y - c->pad_top;
    places->x[at] = x * c->stride_x - c->pad_left;
    const int lane = at % STRIP;
    const Size offset = places->y[at] * c->width + places->x[at] - lane * c->stride_x;
    if (!lane || offset != piece->offset) {
      piece = &places->pieces[places->count++];
      *piece = (Piece){at - lane, lane, 0, offset};
    }
    piece->end_lane = lane + 1;
    if (++x == c->out_width) x = 0, ++y;
  }
  for (Size at = pixels; at < places->width; ++at) places->y[at] = places->x[at] = 0;
}

// Fills the rows of a panel with what one tap sees of some channels, from `start` on in `images`. Padding is zero.
INLINED void gather_tap(const Convolving* c, const Size stride, const Places* places, const float* restrict images,
                        Size start, Size channels, Size tap, float* restrict panel) {
  const int down = tap / c->kernel_width * c->dilation_y, across = tap % c->kernel_width * c->dilation_x;
  const Size plane = c->height * c->width, row_step = c->kernel_height * c->kernel_width * places->width;
  const Size last_safe = c->parts * c->channels * plane - STRIP * stride;
  const unsigned height = c->height, width = c->width;
  ALIGNED int is_read[PANEL][STRIP];
  for (Size n = 0; n < places->count; ++n) {
    const Piece piece = places->pieces[n];
    SIMD for (int lane = 0; lane < STRIP; ++lane) {
      const unsigned y = places->y[piece.strip + lane] + down, x = places->x[piece.strip + lane] + across;
      is_read[n][lane] = -((lane >= piece.first_lane) & (lane < piece.end_lane) & (y < height) & (x < width));
    }
  }
  start += down * c->width + across;
  panel += tap * places->width;
  for (Size channel = 0; channel < channels; ++channel, start += plane, panel += row_step) {
    for (Size n = 0; n < places->count; ++n) {
      const Size from = start + places->pieces[n].offset;
      float* restrict strip = panel + places->pieces[n].strip;
      __builtin_prefetch(images + from + PANEL * stride, 0, 2);
      const bool is_first = !places->pieces[n].first_lane;
      if (from < 0 || from > last_safe) {
        for (int lane = 0; lane < STRIP; ++lane)
          if (is_first || is_read[n][lane]) strip[lane] = is_read[n][lane] ? images[from + lane * stride] : 0;
        continue;
      }
      UNROLLED for (int lane = 0; lane < STRIP; lane += LANES) {
        Flags bits = (Flags)load_strided(images + from + lane * stride, stride) & *(Flags*)&is_read[n][lane];
        if (!is_first) bits |= *(Flags*)(strip + lane);
        *(Flags*)(strip + lane) = bits;
      }
    }
  }
}

// A panel of a 1 x 1 convolution with no stride or padding is a plain copy, of at least one strip.
static void copy_panel(const float* restrict start, Size plane, Size channels, Size pixels, float* restrict panel) {
  const Size width = padded_width(pixels), last = pixels - STRIP;
  for (Size channel = 0; channel < channels; ++channel, start += plane, panel += width) {
    if (pixels < width) memset(panel + width - STRIP, 0, STRIP * sizeof(float));
    for (Size at = 0; at < pixels; at += STRIP) {
      __builtin_prefetch(start + pixels + at, 0, 2);
      memcpy(panel + least(at, last), start + least(at, last), STRIP * sizeof(float));
    }
  }
}

static void gather_panel(const Convolving* c, const Places* places, const float* images, Size start, Size channels,
                         float* panel) {
  for (Size tap = 0; tap < c->kernel_height * c->kernel_width; ++tap) {
    if (c->stride_x == 1) gather_tap(c, 1, places, images, start, channels, tap, panel);
    else if (c->stride_x == 2) gather_tap(c, 2, places, images, start, channels, tap, panel);
    else gather_tap(c, c->stride_x, places, images, start, channels, tap, panel);
  }
}

// A last strip with few pixels would be mostly padding, as of an image of 7 x 7. Those are summed along the depth.
enum { MOST_SPARE_PIXELS = 4 };

static void multiply_spare(Left a, Size filters, const float* restrict columns, Size pixels, Size depth, float* sums,
                           bool adds) {
  for (Size filter = 0; filter < filters; ++filter, a.data += a.row_stride, sums += PANEL) {
    for (Size pixel = 0; pixel < pixels; ++pixel) {
      const float sum = dot(a.data, columns + pixel * MOST_BLOCK_DEPTH, depth);
      sums[pixel] = adds ? sums[pixel] + sum : sum;
    }
  }
}

INLINED Size spare_pixels(Size pixels, Size depth) {
  return pixels % STRIP <= MOST_SPARE_PIXELS && depth >= 4 * STRIP ? pixels % STRIP : 0;
}

// So many filters' sums are still in the nearest cache when the epilogue reads them.
enum { FILTERS_AT_ONCE = 4 * TILE_ROWS };

// A task is a block of one group's filters, on one panel's pixels of one image.
EXPORTED void convolve(void* const* buffers, Size first_task, Size end_task) {
  const Convolving c = *(const Convolving*)buffers[0];
  const Size taps = c.kernel_height * c.kernel_width, plane = c.height * c.width, pixels = c.out_height * c.out_width;
  const Size panels = (pixels + PANEL - 1) / PANEL, blocks = (c.filters + c.block_filters - 1) / c.block_filters;
  const bool is_pointwise = taps * c.stride_y * c.stride_x == 1 && pixels == plane;
  ALIGNED float sums[MOST_BLOCK_FILTERS * PANEL], panel[MOST_BLOCK_DEPTH * PANEL];
  ALIGNED float columns[MOST_SPARE_PIXELS * MOST_BLOCK_DEPTH];
  const Steps by_column = {1, MOST_BLOCK_DEPTH};
  for (Size task = first_task; task < end_task; ++task) {
    const Size part = task / panels / blocks, first_filter = task / panels % blocks * c.block_filters;
    const Size first = panel_start(task % panels, panels, pixels);
    const Size count = panel_start(task % panels + 1, panels, pixels) - first;
    const Size filters = least(c.block_filters, c.filters - first_filter);
    Places places;
    const bool is_copied = is_pointwise && count >= STRIP;
    if (!is_copied) find_places(&c, first, count, &places);
    const float* weights = (const float*)buffers[3] + (part % c.groups * c.filters + first_filter) * c.channels * taps;
    for (Size channel = 0; channel < c.channels; channel += c.block_channels) {
      const Size channels = least(c.block_channels, c.channels - channel);
      const Size start = (part * c.channels + channel) * plane;
      if (is_copied) copy_panel((const float*)buffers[2] + start + first, plane, channels, count, panel);
      else gather_panel(&c, &places, buffers[2], start, channels, panel);
      const Size depth = channels * taps, spare = spare_pixels(count, depth), width = padded_width(count);
      const Panel image = {panel, width, padded_width(count - spare)};
      if (spare) copy_matrix(depth, spare, panel + image.width, (Steps){width, 1}, columns, by_column);
      for (Size filter = 0; filter < filters; filter += FILTERS_AT_ONCE) {
        const Size rows = least(FILTERS_AT_ONCE, filters - filter);
        const Left a = {weights + (filter * c.channels + channel) * taps, c.channels * taps, 1};
        float* block = channels == c.channels ? sums : sums + filter * PANEL;
        multiply(a, rows, image, depth, block, channel > 0, 0);
        if (spare) multiply_spare(a, rows, columns, spare, depth, block + image.width, channel > 0);
        if (channel + channels < c.channels) continue;
        const Size first_row = part * c.filters + first_filter + filter;
        finish(buffers[1], buffers + 4, pixels, block, PANEL, first_row, rows, first, count);
      }
    }
  }
}
