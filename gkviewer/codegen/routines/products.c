// Matrix products. Like every routine, these take their sizes, their epilogue and then their buffers.

// Rearranges a right-hand matrix into panels. A task is one panel of one matrix.
EXPORTED void pack(void* const* buffers, Size first_task, Size end_task) {
  const Packing p = *(const Packing*)buffers[0];
  const Size panels = (p.columns + PANEL - 1) / PANEL;
  for (Size task = first_task; task < end_task; ++task) {
    const Size matrix = task / panels, first = task % panels * PANEL;
    const Size columns = least(PANEL, p.columns - first), width = padded_width(columns);
    const float* restrict source = (const float*)buffers[2] + matrix * p.depth * p.columns;
    float* restrict panel = (float*)buffers[3] + (matrix * padded_width(p.columns) + first) * p.depth;
    if (columns < width) memset(panel, 0, width * p.depth * sizeof(float));
    if (p.is_transposed) {
      copy_matrix(columns, p.depth, source + first * p.depth, (Steps){p.depth, 1}, panel, (Steps){1, width});
      continue;
    }
    for (Size k = 0; k < p.depth; ++k) {
      const float* row = source + k * p.columns + first;
      if (columns == PANEL) memcpy(panel + k * PANEL, row, PANEL * sizeof(float));
      else memcpy(panel + k * width, row, columns * sizeof(float));
    }
  }
}

// A task is one matrix.
EXPORTED void transpose(void* const* buffers, Size first_task, Size end_task) {
  const Transposing t = *(const Transposing*)buffers[0];
  const Size floats = t.rows * t.columns;
  for (Size start = first_task * floats; start < end_task * floats; start += floats)
    copy_matrix(t.rows, t.columns, (const float*)buffers[2] + start, (Steps){t.columns, 1}, (float*)buffers[3] + start,
                (Steps){1, t.rows});
}

// A task is a block of rows times one panel. Neighbouring tasks share their rows.
EXPORTED void product(void* const* buffers, Size first_task, Size end_task) {
  const Product p = *(const Product*)buffers[0];
  const Size panels = (p.columns + PANEL - 1) / PANEL, blocks = (p.rows + p.block_rows - 1) / p.block_rows;
  ALIGNED float sums[MOST_BLOCK_ROWS * PANEL];
  for (Size task = first_task; task < end_task; ++task) {
    const Size matrix = task / panels / blocks, first_row = task / panels % blocks * p.block_rows;
    const Size first_column = task % panels * PANEL, columns = least(PANEL, p.columns - first_column);
    const Size rows = least(p.block_rows, p.rows - first_row), width = padded_width(columns);
    const float* left = (const float*)buffers[2] + matrix * p.left_batch_stride + first_row * p.row_stride;
    const float* right = (const float*)buffers[3] + matrix * p.right_batch_stride + first_column * p.depth;
    for (Size k = 0; k < p.depth; k += p.block_depth) {
      const Size depth = least(p.block_depth, p.depth - k);
      const Left a = {left + k * p.depth_stride, p.row_stride, p.depth_stride};
      const Panel b = {right + k * width, width, width};
      multiply(a, rows, b, depth, sums, k > 0, b.data + depth * width);
    }
    finish(buffers[1], buffers + 4, p.columns, sums, PANEL, matrix * p.rows + first_row, rows, first_column, columns);
  }
}
