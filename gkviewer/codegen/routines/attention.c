// Attention that never stores its scores: a running maximum and sum carry the softmax through the keys.
//
// A task is one panel of one head's queries. Everything is held transposed, with a query in each column. So keys and
// values are left-hand matrices, which need no packing, and the softmax needs no sum across the lanes of a vector.

enum { KEY_BLOCK = 96 };
enum { ADDED, KEPT_IF_TRUE, KEPT_IF_FALSE };
enum { NEVER_BLANK, BLANK_IF_MASKED, BLANK_IF_NAN };

// For x of at most 0. What would be a denormal is 0.
INLINED float exp_below_one(float x) {
  const Exponential e = exp_parts(x);
  return x < -87 ? 0 : mad(e.rest, two_to(e.power), two_to(e.power));
}

INLINED Size offset_in(Strides strides, Size batch, Size head, Size position) {
  return batch * strides.batch + head * strides.head + position * strides.position;
}

// Reads a block of a mask as floats, laid out like the scores. A mask's positions are queries, and its features keys.
static void read_mask(Mask mask, const void* data, Size start, Size keys, Size queries, float* restrict block) {
  const Steps steps = {mask.strides.position, mask.strides.feature}, like_scores = {1, PANEL};
  if (mask.kind == ADDED) {
    copy_matrix(queries, keys, (const float*)data + start, steps, block, like_scores);
    return;
  }
  ALIGNED float widened[PANEL * KEY_BLOCK];
  for (Size query = 0; query < queries; ++query) {
    const unsigned char* restrict flags = (const unsigned char*)data + start + query * steps.row;
    if (steps.column) SIMD for (Size key = 0; key < keys; ++key) widened[query * KEY_BLOCK + key] = flags[key];
    else SIMD for (Size key = 0; key < keys; ++key) widened[query * KEY_BLOCK + key] = *flags;
  }
  copy_matrix(queries, keys, widened, (Steps){KEY_BLOCK, 1}, block, like_scores);
}

// `start` is the mask's offset for the block's first score. One that is the same for every query is read only once.
static void apply_mask(Mask mask, const void* data, Size start, Size keys, Size queries, float* restrict scores) {
  const bool is_shared = !mask.strides.position, keeps = mask.kind == KEPT_IF_TRUE;
  const float fill = mask.fill;
  ALIGNED float block[KEY_BLOCK * PANEL];
  read_mask(mask, data, start, keys, is_shared ? 1 : queries, block);
  for (float* restrict row = block; row < block + keys * PANEL; row += PANEL, scores += PANEL) {
    const float first = *row;
    if (is_shared) SIMD for (Size at = 0; at < PANEL; ++at) row[at] = first;
    if (mask.kind == ADDED) SIMD for (Size at = 0; at < queries; ++at) scores[at] += row[at];
    else SIMD for (Size at = 0; at < queries; ++at) scores[at] = (row[at] != 0) == keeps ? scores[at] : fill;
  }
}

// Turns a strip of scores into weights, and brings what has been summed so far to the same maximum.
INLINED void weigh(float* restrict scores, Size keys, float* restrict top, float* restrict total, float* restrict mixed,
                  Size features) {
  float highest[STRIP], shift[STRIP], sum[STRIP], shrink[STRIP];
  SIMD for (int at = 0; at < STRIP; ++at) highest[at] = top[at];
  for (Size key = 0; key < keys; ++key)
    SIMD for (int at = 0; at < STRIP; ++at)
      highest[at] = scores[key * PANEL + at] > highest[at] ? scores[key * PANEL + at] : highest[at];
  SIMD for (int at = 0; at < STRIP; ++at) {
    shift[at] = highest[at] == -INFINITY ? 0 : highest[at];
    shrink[at] = exp_below_one(top[at] - shift[at]);
    top[at] = highest[at];
    sum[at] = 0;
  }
  for (Size key = 0; key < keys; ++key)
    SIMD for (int at = 0; at < STRIP; ++at)
      sum[at] += scores[key * PANEL + at] = exp_below_one(scores[key * PANEL + at] - shift[at]);
  SIMD for (int at = 0; at < STRIP; ++at) total[at] = total[at] * shrink[at] + sum[at];
  for (Size feature = 0; feature < features; ++feature)
    SIMD for (int at = 0; at < STRIP; ++at) mixed[feature * PANEL + at] *= shrink[at];
}

INLINED bool is_made_blank(float total, Size blank) {
  return blank == BLANK_IF_NAN ? !(total > 0) : blank == BLANK_IF_MASKED && total == 0;
}

// Divides each query's sums by the total of its weights, or makes them 0 if it is to be blank.
static void normalise(float* restrict mixed, const float* restrict total, Size features, Size width, Size blank) {
  ALIGNED float share[PANEL];
  ALIGNED int is_blank[PANEL];
  for (Size at = 0; at < width; ++at) {
    is_blank[at] = is_made_blank(total[at], blank);
    share[at] = 1 / total[at];
  }
  for (Size feature = 0; feature < features; ++feature, mixed += PANEL)
    SIMD for (Size at = 0; at < width; ++at) mixed[at] = is_blank[at] ? 0 : mixed[at] * share[at];
}

// Its buffers are the queries, the keys, the values, the masks and the result.
EXPORTED void attend(void* const* buffers, Size first_task, Size end_task) {
  const Attending a = *(const Attending*)buffers[0];
  const Mask masks[] = {a.first_mask, a.second_mask, a.third_mask};
  const Size panels = (a.queries + PANEL - 1) / PANEL;
  const float scale = a.scale;
  ALIGNED float asked[MOST_FEATURES * PANEL], mixed[MOST_FEATURES * PANEL], scores[KEY_BLOCK * PANEL];
  ALIGNED float top[PANEL], total[PANEL];
  for (Size task = first_task; task < end_task; ++task) {
    const Size batch = task / panels / a.heads, head = task / panels % a.heads, group = head / a.heads_in_group;
    const Size first = panel_start(task % panels, panels, a.queries);
    const Size queries = panel_start(task % panels + 1, panels, a.queries) - first, width = padded_width(queries);

    const float* query = (const float*)buffers[2] + offset_in(a.query, batch, head, first);
    if (queries < width) memset(asked, 0, a.features * width * sizeof(float));
    copy_matrix(queries, a.features, query, (Steps){a.query.position, a.query.feature}, asked, (Steps){1, width});
    SIMD for (Size at = 0; at < a.features * width; ++at) asked[at] *= scale;
    for (Size at = 0; at < PANEL; ++at) top[at] = -INFINITY, total[at] = 0;

    for (Size start = 0; start < a.keys; start += KEY_BLOCK) {
      const Size keys = least(KEY_BLOCK, a.keys - start);
      const float* key = (const float*)buffers[3] + offset_in(a.key, batch, group, start);
      const float* value = (const float*)buffers[4] + offset_in(a.value, batch, group, start);
      const Left by_key = {key, a.key.position, a.key.feature};
      multiply(by_key, keys, (Panel){asked, width, width}, a.features, scores, 0, 0);
      for (Size n = 0; n < a.masks; ++n) {
        const Size corner = offset_in(masks[n].strides, batch, head, first) + start * masks[n].strides.feature;
        apply_mask(masks[n], buffers[5 + n], corner, keys, queries, scores);
      }
      for (Size at = 0; at < width; at += STRIP)
        weigh(scores + at, keys, top + at, total + at, mixed + at, start ? a.value_features : 0);
      const Left transposed = {value, a.value.feature, a.value.position};
      multiply(transposed, a.value_features, (Panel){scores, PANEL, width}, keys, mixed, start > 0, 0);
    }

    normalise(mixed, total, a.value_features, width, a.blank);
    float* result = (float*)buffers[5 + a.masks] + offset_in(a.result, batch, head, first);
    const Steps in_result = {a.result.feature, a.result.position};
    copy_matrix(a.value_features, queries, mixed, (Steps){PANEL, 1}, result, in_result);
  }
}

// A few queries, as in decoding, would leave most lanes idle. So here the lanes take features, and then keys.

static void mask_row(Mask mask, const void* data, Size start, Size keys, float* restrict scores) {
  const Size step = mask.strides.feature;
  const bool keeps = mask.kind == KEPT_IF_TRUE;
  const float *added = data, fill = mask.fill;
  const unsigned char* flags = data;
  for (Size key = 0, at = start; key < keys; ++key, at += step) {
    if (mask.kind == ADDED) scores[key] += added[at];
    else if ((flags[at] != 0) != keeps) scores[key] = fill;
  }
}

// Turns a row of scores into weights, and returns what the earlier sums must be multiplied by.
static float weigh_row(float* restrict scores, Size keys, float* top, float* total) {
  const Size width = padded_width(keys);
  float highest = *top;
  for (Size key = 0; key < keys; ++key) highest = scores[key] > highest ? scores[key] : highest;
  for (Size key = keys; key < width; ++key) scores[key] = -INFINITY;
  const float shift = highest == -INFINITY ? 0 : highest, shrink = exp_below_one(*top - shift);
  SIMD for (Size key = 0; key < width; ++key) scores[key] = exp_below_one(scores[key] - shift);
  Vector sum = {0};
  for (Size key = 0; key < width; key += LANES) sum += *(const Vector*)(scores + key);
  *top = highest;
  *total = *total * shrink + sum_of_lanes(sum);
  return shrink;
}

// The features of a key lie side by side, as do those of a value, which are whole strips. A task is one query.
EXPORTED void attend_singly(void* const* buffers, Size first_task, Size end_task) {
  const Attending a = *(const Attending*)buffers[0];
  const Mask masks[] = {a.first_mask, a.second_mask, a.third_mask};
  ALIGNED float asked[MOST_FEATURES], mixed[MOST_FEATURES], scores[KEY_BLOCK];
  for (Size task = first_task; task < end_task; ++task) {
    const Size batch = task / a.queries / a.heads, head = task / a.queries % a.heads, position = task % a.queries;
    const Size group = head / a.heads_in_group;
    const float* query = (const float*)buffers[2] + offset_in(a.query, batch, head, position);
    for (Size at = 0; at < a.features; ++at) asked[at] = query[at * a.query.feature] * (float)a.scale;
    float top = -INFINITY, total = 0;
    memset(mixed, 0, a.value_features * sizeof(float));

    for (Size start = 0; start < a.keys; start += KEY_BLOCK) {
      const Size keys = least(KEY_BLOCK, a.keys - start);
      const float* key = (const float*)buffers[3] + offset_in(a.key, batch, group, start);
      const float* value = (const float*)buffers[4] + offset_in(a.value, batch, group, start);
      for (Size at = 0; at < keys; ++at) scores[at] = dot(asked, key + at * a.key.position, a.features);
      for (Size n = 0; n < a.masks; ++n) {
        const Size corner = offset_in(masks[n].strides, batch, head, position) + start * masks[n].strides.feature;
        mask_row(masks[n], buffers[5 + n], corner, keys, scores);
      }
      const float shrink = weigh_row(scores, keys, &top, &total);
      SIMD for (Size at = 0; at < a.value_features; ++at) mixed[at] *= shrink;
      const Panel values = {value, a.value.position, a.value_features};
      multiply((Left){scores, 0, 1}, 1, values, keys, mixed, 1, 0);
    }

    float* result = (float*)buffers[5 + a.masks] + offset_in(a.result, batch, head, position);
    for (Size at = 0; at < a.value_features; ++at)
      result[at * a.result.feature] = is_made_blank(total, a.blank) ? 0 : mixed[at] / total;
  }
}
