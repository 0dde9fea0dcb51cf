// A stand-in for PyTorch's MPS back end, for Linux.
//
// Tensors really are on `mps:0`, so autograd, pickling and `.numpy()` follow PyTorch's
// own rules. Their memory is the host's and the CPU does the arithmetic, so this shows
// nothing of Metal's numerics or speed. Like the real device it refuses float64 and
// mixed devices, and it aborts when two threads are inside at once. Like that of
// PyTorch 2.13 and later, it cannot add floats at an index deterministically.
// MPS_STANDIN_LACKS names one operator that it pretends not to have.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/MPSHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace {

using at::IntArrayRef;
using at::Tensor;
using std::optional;

const at::Device kDevice(at::kMPS, 0);
const c10::DispatchKeySet kKeys(c10::DispatchKey::MPS);

// Held while a thread computes on the device, or copies to or from it.
class InDevice {
 public:
  InDevice() {
    if (!mutex_.try_lock()) {
      std::fputs("MPS stand-in: two threads are in the device at once\n", stderr);
      std::abort();
    }
  }
  ~InDevice() { mutex_.unlock(); }

 private:
  static inline std::recursive_mutex mutex_;
};

// ---- Memory

struct HostAllocator : c10::Allocator {
  at::DataPtr allocate(size_t bytes) override {
    constexpr size_t kAlignment = 64;
    const size_t padded = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    void* data = bytes ? std::aligned_alloc(kAlignment, padded) : nullptr;
    return {data, data, &std::free, kDevice};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &std::free; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
};

HostAllocator allocator;

at::ScalarType refuse_float64(optional<at::ScalarType> requested) {
  const auto type = c10::dtype_or_default(requested);
  TORCH_CHECK_TYPE(type != at::kDouble && type != at::kComplexDouble,
                   "MPS stand-in: the device has no float64");
  return type;
}

Tensor empty(IntArrayRef sizes, optional<at::ScalarType> type, optional<at::Layout>,
             optional<at::Device>, optional<bool>, optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &allocator, kKeys, refuse_float64(type), format);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<at::ScalarType> type,
                     optional<at::Layout>, optional<at::Device>, optional<bool>) {
  return at::detail::empty_strided_generic(sizes, strides, &allocator, kKeys,
                                           refuse_float64(type));
}

void grow_storage_to_fit(const Tensor& tensor) {
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  auto* storage = tensor.storage().unsafeGetStorageImpl();
  if (needed <= storage->nbytes()) return;
  auto larger = allocator.allocate(needed);
  if (storage->nbytes()) std::memcpy(larger.get(), storage->data(), storage->nbytes());
  storage->set_data_ptr_noswap(std::move(larger));
  storage->set_nbytes(needed);
}

const Tensor& resize(const Tensor& tensor, IntArrayRef sizes, optional<at::MemoryFormat>) {
  if (tensor.sizes() != sizes) {
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    grow_storage_to_fit(tensor);
  }
  return tensor;
}

Tensor& set_view_of_storage(Tensor& tensor, at::Storage storage, int64_t offset,
                            IntArrayRef sizes, IntArrayRef strides) {
  auto* impl = tensor.unsafeGetTensorImpl();
  impl->set_storage_keep_dtype(std::move(storage));
  if (strides.size() == sizes.size()) {
    impl->set_sizes_and_strides(sizes, strides);
  } else {
    impl->set_sizes_contiguous(sizes);
  }
  impl->set_storage_offset(offset);
  grow_storage_to_fit(tensor);
  return tensor;
}

Tensor& set_storage(Tensor& tensor, at::Storage storage) {
  const int64_t length = storage.nbytes() / tensor.itemsize();
  return set_view_of_storage(tensor, std::move(storage), 0, {length}, {});
}

// ---- Copies

Tensor seen_from_cpu(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       at::TensorOptions().dtype(tensor.dtype()));
}

Tensor& copy_into(Tensor& to, const Tensor& from, bool /*non_blocking*/) {
  const InDevice inside;
  if (to.numel()) seen_from_cpu(to).copy_(seen_from_cpu(from));
  return to;
}

Tensor copy_from(const Tensor& from, const Tensor& to, bool non_blocking) {
  Tensor target = to;
  return copy_into(target, from, non_blocking);
}

Tensor copy_from_and_resize(const Tensor& from, const Tensor& to) {
  return copy_from(from, resize(to, from.sizes(), {}), false);
}

// ---- Every other operator

void refuse_mixed_devices(const std::string& name, c10::ArrayRef<c10::IValue> arguments) {
  const auto check = [&](const Tensor& tensor) {
    TORCH_CHECK(!tensor.defined() || !tensor.is_cpu() || tensor.dim() == 0,
                "MPS stand-in: ", name, " got tensors on both mps:0 and cpu");
  };
  // Indices may stay on the CPU, as on any device.
  const bool indexes = name.starts_with("aten::index.") ||
                       name.find("index_put") != std::string::npos;
  for (const auto& argument : arguments) {
    if (argument.isTensor()) {
      check(argument.toTensor());
    } else if (argument.isTensorList() && !indexes) {
      for (const Tensor tensor : argument.toTensorList()) check(tensor);
    }
  }
}

// Raises in PyTorch's strict deterministic mode, and warns under `warn_only`.
void alert_if_not_deterministic(const std::string& name, c10::ArrayRef<c10::IValue> arguments) {
  const bool adds = name.starts_with("aten::scatter_add") ||
                    (name.find("index_put") != std::string::npos && arguments[3].toBool());
  if (adds && arguments[0].toTensor().is_floating_point()) {
    at::globalContext().alertNotDeterministic(name + " on the MPS stand-in");
  }
}

void compute_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const InDevice inside;
  const auto name = c10::toString(op.schema().operator_name());
  const char* lacking = std::getenv("MPS_STANDIN_LACKS");
  TORCH_CHECK_NOT_IMPLEMENTED(!lacking || op.schema().name() != lacking, "The operator '",
                              name, "' is not currently implemented for the MPS device.");
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  refuse_mixed_devices(name, arguments);
  alert_if_not_deterministic(name, arguments);
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

// ---- The device itself: one, with one stream that is always idle

struct OneDeviceGuard : c10::impl::DeviceGuardImplInterface {
  at::DeviceType type() const override { return at::kMPS; }
  at::DeviceIndex deviceCount() const noexcept override { return 1; }
  at::Device getDevice() const override { return kDevice; }
  at::Device exchangeDevice(at::Device) const override { return kDevice; }
  void setDevice(at::Device) const override {}
  void uncheckedSetDevice(at::Device) const noexcept override {}
  at::Stream getStream(at::Device) const override {
    return at::Stream(at::Stream::DEFAULT, kDevice);
  }
  at::Stream getDefaultStream(at::Device) const override { return getStream(kDevice); }
  at::Stream exchangeStream(at::Stream) const override { return getStream(kDevice); }
  void record(void**, const at::Stream&, const at::DeviceIndex,
              const c10::EventFlag) const override {}
  void block(void*, const at::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
};

}  // namespace

namespace at {

struct MPSHooks : MPSHooksInterface {
  // PyTorch passes an argument in some releases, and none in others.
  explicit MPSHooks(MPSHooksArgs = {}) {}
  void init() const override {}
  bool hasMPS() const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  bool isOnMacOSorNewer(unsigned, unsigned) const override { return true; }
  void deviceSynchronize() const override {}
  Allocator* getMPSDeviceAllocator() const override { return &::allocator; }
  const Generator& getDefaultGenerator(DeviceIndex) const override {
    return detail::getDefaultCPUGenerator();
  }
};

// PyPI's PyTorch for Linux is built for CUDA, and refuses a second kind of GPU.
struct NoCUDA : CUDAHooksInterface {
  explicit NoCUDA(CUDAHooksArgs = {}) {}
};

C10_REGISTER_CLASS_WITH_PRIORITY(CUDAHooksRegistry, CUDAHooks, c10::REGISTRY_PREFERRED, NoCUDA);
REGISTER_MPS_HOOKS(MPSHooks);
REGISTER_ALLOCATOR(kMPS, &::allocator)
C10_REGISTER_GUARD_IMPL(MPS, OneDeviceGuard)

}  // namespace at

TORCH_LIBRARY_IMPL(_, MPS, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&compute_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, MPS, library) {
  library.impl("empty.memory_format", ::empty);
  library.impl("empty_strided", ::empty_strided);
  library.impl("resize_", ::resize);
  library.impl("set_.source_Storage", ::set_storage);
  library.impl("set_.source_Storage_storage_offset", ::set_view_of_storage);
  library.impl("copy_", ::copy_into);
  library.impl("_copy_from", ::copy_from);
  library.impl("_copy_from_and_resize", ::copy_from_and_resize);

  // Views must share memory, which a round trip through the CPU would lose.
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);

  // PyTorch would send these to Metal kernels instead of the fallback.
  for (const char* name : {"convolution", "convolution_backward", "native_layer_norm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&compute_on_cpu>());
  }
}
