// The part of driver.cpp that stands for cuBLASLt. Only a product with a bias, summed in f32, is supported.

struct LtOperation {
  bool is_precise;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};
struct LtLayout { cudaDataType type; long long rows, columns, leading_dimension; };
struct LtPreference { uint64_t workspace_bytes = 0; uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK; };
constexpr uint64_t LT_ALGORITHM = 0xa190;

static cublasStatus_t lt_copy(void* field, size_t field_size, const void* value, size_t size) {
  if (size != field_size) return CUBLAS_STATUS_INVALID_VALUE;
  memcpy(field, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(new char);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute, cudaDataType scale) {
  *made = reinterpret_cast<cublasLtMatmulDesc_t>(new LtOperation{compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  auto& operation = *reinterpret_cast<LtOperation*>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return lt_copy(&operation.transpose_a, 4, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return lt_copy(&operation.transpose_b, 4, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return lt_copy(&operation.epilogue, 4, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return lt_copy(&operation.bias, sizeof(void*), value, size);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
  delete reinterpret_cast<LtOperation*>(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading_dimension) {
  if (leading_dimension < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  auto* layout = new LtLayout{type, int64_t(rows), int64_t(columns), leading_dimension};
  *made = reinterpret_cast<cublasLtMatrixLayout_t>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete reinterpret_cast<LtLayout*>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  *made = reinterpret_cast<cublasLtMatmulPreference_t>(new LtPreference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t size) {
  auto& preference = *reinterpret_cast<LtPreference*>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return lt_copy(&preference.workspace_bytes, 8, value, size);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return lt_copy(&preference.reductions, 4, value, size);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete reinterpret_cast<LtPreference*>(preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  static_assert(sizeof(results[0]) == 96 && offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);
  bool is_precise = reinterpret_cast<LtPreference*>(preference)->reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  *found = wanted > 0 && is_precise;
  if (*found) results[0] = {{{LT_ALGORITHM}}};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t descriptor, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t layout_a, const void* b, cublasLtMatrixLayout_t layout_b,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t layout_d, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  if (fault) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto operation = *reinterpret_cast<LtOperation*>(descriptor);
  const auto &left = *reinterpret_cast<LtLayout*>(layout_a), &right = *reinterpret_cast<LtLayout*>(layout_b);
  const auto& result = *reinterpret_cast<LtLayout*>(layout_d);
  auto [m, k] = operation.transpose_a ? std::pair(left.columns, left.rows) : std::pair(left.rows, left.columns);
  auto [depth, n] = operation.transpose_b ? std::pair(right.columns, right.rows) : std::pair(right.rows, right.columns);
  bool fits = k == depth && m == result.rows && n == result.columns && is_on_device(workspace, workspace_bytes);
  if (!fits || algorithm->data[0] != LT_ALGORITHM) return CUBLAS_STATUS_INVALID_VALUE;
  bool has_relu = operation.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
  bool is_plain = left.type == right.type && left.type == result.type;
  is_plain = is_plain && *(const float*)alpha == 1 && *(const float*)beta == 0;
  if (!is_plain || !operation.is_precise || !(has_relu || operation.epilogue == CUBLASLT_EPILOGUE_BIAS))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  Product product{result.type, m, n, k, 1, {a, left.leading_dimension, 0, operation.transpose_a},
                  {b, right.leading_dimension, 0, operation.transpose_b}, {d, result.leading_dimension, 0, false},
                  operation.bias, has_relu};
  submit(stream, [=] {
    bool has_stray_pointer = !is_on_device(a) || !is_on_device(b) || !is_on_device(d) || !is_on_device(product.bias);
    if (has_stray_pointer || callbacks.multiply(&product)) fault = cudaErrorIllegalAddress;
  });
  return CUBLAS_STATUS_SUCCESS;
}
