// Uses what torch has removed, on the CPU. The rules must make it compile, and compute the same.
#include <Python.h>
#include <TH/TH.h>
#include <ATen/NamedTensorUtils.h>
#include <ATen/SparseTensorUtils.h>

int kernels_on_the_host();

static int64_t bytes_of(const at::Tensor& values, c10::string_view name) {
  AT_CHECK(values.defined(), "no values");
  THArgCheck(values.is_contiguous(), 1, "not contiguous");
  THAssert(values.dim() == 1);
  if (name.empty()) THError("no name");
  if (name.size() > 80) AT_WARN("a long name");
  if (values.numel() == 0) AT_INDEX_ERROR("no first element");
  int64_t bytes = 0;
  AT_DISPATCH_ALL_TYPES_AND_HALF(values.type(), "bytes", [&] { bytes = sizeof(scalar_t); });
  return bytes;
}

// Column by column, with a row of padding: a = [1 2 3; 4 5 6].
template <class T, class Gemm, class Gemv>
static void multiply(Gemm gemm, Gemv gemv) {
  T a[] = {1, 4, -1, 2, 5, -1, 3, 6, -1}, c[] = {1, 1, 7, 1, 1, 7};
  gemm('n', 't', 2, 2, 3, 2, a, 3, a, 3, 1, c, 3);
  CHECK_EQ(c[0], 29);
  CHECK_EQ(c[1], 65);
  CHECK_EQ(c[2], 7);
  CHECK_EQ(c[4], 155);
  T x[] = {1, 0, 10, 0, 100}, y[] = {NAN, 7, NAN, 7, NAN};
  gemv('n', 2, 3, 1, a, 3, x, 2, 0, y, 2);
  CHECK_EQ(y[0], 321);
  CHECK_EQ(y[1], 7);
  CHECK_EQ(y[2], 654);
  gemv('t', 2, 3, 1, a, 3, x, 2, 0, y, 2);
  CHECK_EQ(y[0], 41);
  CHECK_EQ(y[4], 63);
}

static PyObject* answer(PyObject*, PyObject*) {
  multiply<float>(THFloatBlas_gemm, THFloatBlas_gemv);
  multiply<double>(THDoubleBlas_gemm, THDoubleBlas_gemv);
  const int64_t bytes = bytes_of(at::empty({3}, at::kHalf), "halves");
  CHECK_NE(bytes, 0);
  CHECK_LT(bytes, 3);
  CHECK_LE(bytes, 2);
  CHECK_GT(bytes, 1);
  CHECK_GE(bytes, 2);
  return PyLong_FromLong(kernels_on_the_host());
}

static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, ""}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old", "", -1, methods};
PyMODINIT_FUNC PyInit_old() { return PyModule_Create(&definition); }
