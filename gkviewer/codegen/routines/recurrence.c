// An RNN, a GRU or an LSTM with its usual activations, stepped through time. The state is kept in the result's end.

enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

INLINED float sigmoid(float x) { return 1 / (1 + exp_f32(-x)); }

// Some columns of `recalled` get their bias, plus the product of some sequences' states and the packed weights.
static void recall(const Recurring* r, const float* states, Size rows, const float* weights, const float* bias,
                   Size first, Size end, float* restrict recalled) {
  const Size all_columns = r->gates * r->width;
  ALIGNED float sums[MOST_SEQUENCES * PANEL];
  for (Size start = first / PANEL * PANEL; start < end; start += PANEL) {
    const Size width = padded_width(least(PANEL, all_columns - start));
    const Panel panel = {weights + start * r->width, width, width};
    multiply((Left){states, r->width, 1}, rows, panel, r->width, sums, 0, panel.data + r->width * width);
    const Size from = start < first ? first : start, to = least(end, start + PANEL);
    for (Size row = 0; row < rows; ++row)
      SIMD for (Size at = from; at < to; ++at)
        recalled[row * all_columns + at] = sums[row * PANEL + at - start] + bias[at];
  }
}

// `x` and `recalled` are the shares of the input and of the state in each gate.
static void advance_gru(const Recurring* r, const float* x, const float* recalled, float* restrict hidden) {
  const Size width = r->width;
  const bool resets_now = r->variant;
  SIMD for (Size at = 0; at < width; ++at) {
    const float update = sigmoid(x[at] + recalled[at]), reset = sigmoid(x[width + at] + recalled[width + at]);
    const float fresh = tanh_f32(x[2 * width + at] + (resets_now ? reset : 1) * recalled[2 * width + at]);
    hidden[at] = (1 - update) * fresh + update * hidden[at];
  }
}

static void advance_lstm(const Recurring* r, const float* x, const float* recalled, const float* peepholes,
                         float* restrict hidden, float* restrict cell) {
  const Size width = r->width;
  SIMD for (Size at = 0; at < width; ++at) {
    const float input = sigmoid(x[at] + recalled[at] + peepholes[at] * cell[at]);
    const float forget = sigmoid(x[2 * width + at] + recalled[2 * width + at] + peepholes[2 * width + at] * cell[at]);
    cell[at] = forget * cell[at] + input * tanh_f32(x[3 * width + at] + recalled[3 * width + at]);
    hidden[at] = sigmoid(x[width + at] + recalled[width + at] + peepholes[width + at] * cell[at]) * tanh_f32(cell[at]);
  }
}

// Fills `recalled` for one step. Unless it is the variant, a GRU resets its state before the last gate's product.
static void recall_gates(const Recurring* r, const float* x, const float* hidden, Size rows, const float* weights,
                         const float* bias, float* restrict recalled) {
  const Size width = r->width, columns = r->gates * width;
  const bool resets_first = r->gates == GRU_GATES && !r->variant;
  recall(r, hidden, rows, weights, bias, 0, resets_first ? 2 * width : columns, recalled);
  if (!resets_first) return;
  ALIGNED float reset[MOST_RECALLED / GRU_GATES];
  for (Size row = 0; row < rows; ++row)
    SIMD for (Size at = 0; at < width; ++at) {
      const Size gate = row * columns + width + at;
      reset[row * width + at] = sigmoid(x[gate] + recalled[gate]) * hidden[row * width + at];
    }
  recall(r, reset, rows, weights, bias, 2 * width, columns, recalled);
}

// Its buffers are those of the operator Recurrence. A task is a block of sequences in one direction.
EXPORTED void recur(void* const* buffers, Size first_task, Size end_task) {
  const Recurring r = *(const Recurring*)buffers[0];
  const Size blocks = (r.batch + r.block_sequences - 1) / r.block_sequences, columns = r.gates * r.width;
  const Size step_floats = r.directions * r.batch * r.width;
  const int* lengths = buffers[8];
  ALIGNED float recalled[MOST_RECALLED];
  for (Size task = first_task; task < end_task; ++task) {
    const Size way = task / blocks, first = task % blocks * r.block_sequences;
    const Size rows = least(r.block_sequences, r.batch - first), corner = (way * r.batch + first) * r.width;
    const float* weights = (const float*)buffers[3] + way * padded_width(columns) * r.width;
    const float* bias = (const float*)buffers[4] + way * columns;
    const float* peepholes = (const float*)buffers[5] + way * 3 * r.width;
    float *results = (float*)buffers[9] + corner, *hidden = results + r.steps * step_floats, *cell = hidden + step_floats;
    for (Size at = 0; at < rows * r.width; ++at) {
      hidden[at] = ((const float*)buffers[6])[(corner + at) * r.hidden_stride];
      cell[at] = ((const float*)buffers[7])[(corner + at) * r.cell_stride];
    }
    for (Size turn = 0; turn < r.steps; ++turn) {
      const Size step = way || r.is_reversed ? r.steps - 1 - turn : turn;
      const float* inputs = (const float*)buffers[2] + (step * step_floats + corner) * r.gates;
      recall_gates(&r, inputs, hidden, rows, weights, bias, recalled);
      for (Size row = 0; row < rows; ++row) {
        const float *x = inputs + row * columns, *own = recalled + row * columns;
        float *state = hidden + row * r.width, *result = results + step * step_floats + row * r.width;
        if (step >= lengths[(first + row) * r.length_stride]) {
          memset(result, 0, r.width * sizeof(float));
          continue;
        }
        if (r.gates == LSTM_GATES) advance_lstm(&r, x, own, peepholes, state, cell + row * r.width);
        else if (r.gates == GRU_GATES) advance_gru(&r, x, own, state);
        else SIMD for (Size at = 0; at < r.width; ++at) state[at] = tanh_f32(x[at] + own[at]);
        memcpy(result, state, r.width * sizeof(float));
      }
    }
  }
}
