// CUDA's built-ins for a host compiler, so that a translated kernel builds unchanged. host.cpp runs it.
#define ON_HOST
#define DEVICE inline
#define __global__
#define CHECK(condition, why) ((condition) ? void() : host::fail(why, __PRETTY_FUNCTION__))
#define LOCAL(T, name, size) host::Poisoned<T, size> name##_own; T* const name = name##_own.data
#define SCRATCH(T, name, size) \
  static host::Poisoned<T, size> name##_teams[host::TEAMS]; T* const name = name##_teams[host::team].data
#define BARRIER() host::barrier(__COUNTER__ + 1)
#define TRUNCATE(T, value) host::truncate<T>(value)
#define WARP 1  // so nothing is shuffled
#define __shfl_xor_sync(mask, value, distance) (value)
#define __launch_bounds__(threads)
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define sqrtf __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
#define __float_as_int(value) __builtin_bit_cast(int, value)
#define __int_as_float(value) __builtin_bit_cast(float, value)

// Relaxed, as on a GPU: an atomic orders nothing else, so ThreadSanitizer still sees the races around it.
#define ATOMIC_LOAD(T, address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define ATOMIC_STORE(T, address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)
template <class T> T atomicAdd(T* address, T value) { return __atomic_fetch_add(address, value, __ATOMIC_RELAXED); }
template <class T> T atomicCAS(T* address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <class T> T atomicMin(T* address, T value) {
  for (;;)
    if (T old = ATOMIC_LOAD(T, address); atomicCAS(address, old, value < old ? value : old) == old) return old;
}
template <class T> T atomicMax(T* address, T value) {
  for (;;)
    if (T old = ATOMIC_LOAD(T, address); atomicCAS(address, old, value > old ? value : old) == old) return old;
}

struct Dim { unsigned x, y, z; };
extern Dim gridDim, blockDim;
extern __thread Dim blockIdx, threadIdx;

namespace host {
constexpr unsigned TEAMS = 2;  // blocks that run at once
extern __thread unsigned team;

[[noreturn]] void fail(const char* why, const char* where = "");
void barrier(int site);

template <class T, int N> struct Poisoned {  // constexpr, or a static one's guard would order the threads
  T data[N] = {};
  constexpr Poisoned() { for (T& element : data) element = T(0x5B5B5B5B5B5B5B5B); }
};

// A GPU saturates and takes NaN for 0, where a CPU does neither: a kernel that depends on it then differs.
template <class T> T truncate(double value) {
  if constexpr (sizeof(T) < 4) return T(truncate<int>(value));
  constexpr bool is_signed = T(-1) < T(0);
  constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed)), lowest = is_signed ? T(-highest - 1) : T(0);
  return value != value ? T(0) : value >= double(highest) ? highest : value <= double(lowest) ? lowest : T(value);
}

struct Parameter {
  char* bytes;
  unsigned long long size;
  template <class T> operator T*() const { return (T*)bytes; }
  template <class T> operator T() const {
    if (size != sizeof(T)) fail("a scalar parameter has the wrong size");
    return *(T*)bytes;
  }
};
template <class... P> void call(void (*kernel)(P...), const Parameter* parameters) {
  struct Ordered { Ordered(void (*kernel)(P...), P... values) { kernel(values...); } };
  Ordered{kernel, (sizeof(P), *parameters++)...};  // braces evaluate from left to right
}

// Defined after the kernel's source.
void launch(const Parameter* parameters);
extern const bool cooperative;
}  // namespace host
