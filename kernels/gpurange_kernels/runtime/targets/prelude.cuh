// What translated kernels call. Each operation gives the bits that Numba gives, or does not compile.
// Nothing is included, so NVRTC needs no headers.
#ifndef ON_HOST  // the tests' host build has its own, with checks
#define DEVICE __device__ __forceinline__
#define CHECK(condition, why)
#define LOCAL(T, name, size) T name[size]
#define SCRATCH(T, name, size) __shared__ T name[size]
#define BARRIER() __syncthreads()
#define ATOMIC_LOAD(T, address) (*(volatile T*)(address))
#define ATOMIC_STORE(T, address, value) (*(volatile T*)(address) = (value))
#define TRUNCATE(T, value) T(value)
#define WARP 32
#endif

namespace gr {

// Types

using boolean = bool;
using int8 = signed char;
using uint8 = unsigned char;
using int16 = short;
using uint16 = unsigned short;
using int32 = int;
using uint32 = unsigned;
using int64 = long long;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T, class... Options> constexpr bool among = (same<T, Options> || ...);
template <class T> constexpr bool is_float = among<T, float32, float64>;
template <class T> constexpr bool is_unsigned = among<T, uint8, uint16, uint32, uint64>;
template <class T> constexpr bool is_integer = is_unsigned<T> || among<T, bool, int8, int16, int32, int64>;
template <class T> constexpr bool fits_int32 = is_integer<T> && !among<T, uint32, int64, uint64>;

// Whether a variable of type To can take a From and still compute as Numba's does.
template <class To, class From> constexpr bool holds =
    same<To, From> || (is_integer<To> && is_integer<From> &&
                       (same<From, bool> || (sizeof(To) > sizeof(From) && (is_unsigned<From> || !is_unsigned<To>))));

template <class T, class From> DEVICE T cast(From value) {
  if constexpr (is_float<From> && is_integer<T> && !same<T, bool>) return TRUNCATE(T, value);
  else return T(value);
}

// A zero of the type that arithmetic is done in. Numba's is the same, except that it widens int32 to int64.
template <class A, class B> DEVICE auto promote() {
  if constexpr (same<A, float64> || same<B, float64>) return float64();
  else if constexpr (is_float<A> || is_float<B>) {
    static_assert(same<A, B>, "an integer meets a float32: cast it with f32()");
    return float32();
  } else if constexpr (is_unsigned<A> && is_unsigned<B>) return uint64();
  else if constexpr (fits_int32<A> && fits_int32<B>) return int32();
  else return int64();
}
template <class A, class B> using Promoted = decltype(promote<A, B>());

// Tuples

template <class... T> struct Tuple {};
template <class H, class... T> struct Tuple<H, T...> { H head; Tuple<T...> tail; };
DEVICE Tuple<> tuple() { return {}; }
template <class H, class... T> DEVICE Tuple<H, T...> tuple(H head, T... tail) { return {head, tuple(tail...)}; }
template <class H, class... T> DEVICE Tuple<H, T...> prepend(H head, Tuple<T...> tail) { return {head, tail}; }

template <int I, class... T> DEVICE auto item(const Tuple<T...>& items) {
  static_assert(0 <= I && I < int(sizeof...(T)), "tuple index out of range");
  if constexpr (I <= 0) return items.head;
  else return item<I - 1>(items.tail);
}
template <class H, class... T, class I> DEVICE H load(const Tuple<H, T...>& items, I index) {
  static_assert(is_integer<I> && (same<H, T> && ...), "a variable index needs a tuple of one type");
  CHECK(0 <= int64(index) && int64(index) <= int64(sizeof...(T)), "index out of bounds");
  if constexpr (sizeof...(T) == 0) return items.head;
  else return index == 0 ? items.head : load(items.tail, index - 1);
}
template <int N, class... T> DEVICE Tuple<T...> unpack(Tuple<T...> items) {
  static_assert(N == sizeof...(T), "wrong number of values to unpack");
  return items;
}

// Variables and choices

template <class To, class From> DEVICE void assign(To& variable, From value) {
  static_assert(holds<To, From>, "a variable keeps its first type: cast this value, or the first one");
  variable = value;
}
template <class... To, class... From> DEVICE void assign(Tuple<To...>& variable, Tuple<From...> value) {
  static_assert(sizeof...(To) == sizeof...(From), "a variable keeps its first type: the tuples differ in length");
  if constexpr (sizeof...(To) > 0) assign(variable.head, value.head), assign(variable.tail, value.tail);
}

// The first value, in the type that holds both.
template <class A, class B> DEVICE auto unify(A a, B) {
  static_assert(is_float<A> == is_float<B>, "one choice is an integer and the other a float: cast it");
  if constexpr (holds<A, B>) return a;
  else if constexpr (holds<B, A>) return B(a);
  else {
    static_assert(!same<A, uint64> && !same<B, uint64>, "unsigned arithmetic meets a signed integer: cast it");
    return Promoted<A, B>(a);
  }
}
template <class... A, class... B> DEVICE auto unify(Tuple<A...> a, Tuple<B...> b) {
  if constexpr (sizeof...(A) + sizeof...(B) == 0) return a;
  else return prepend(unify(a.head, b.head), unify(a.tail, b.tail));
}
template <class C, class A, class B> DEVICE auto pick(C condition, A yes, B no) {
  if constexpr (same<A, B>) return condition ? yes : no;
  else return condition ? unify(yes, no) : unify(no, yes);
}
template <class C, class A, class B> DEVICE auto choose(C condition, A yes, B no) {  // evaluates only one
  return condition ? unify(yes(), decltype(no())()) : unify(no(), decltype(yes())());
}

// Arithmetic. int64 wraps as in Numba; int32 must not overflow, which the host build checks.

#define ARITHMETIC(name, op)                                           \
  template <class A, class B> DEVICE Promoted<A, B> name(A a, B b) {   \
    using T = Promoted<A, B>;                                          \
    if constexpr (same<T, int64>) return T(uint64(a) op uint64(b));    \
    else return T(a) op T(b);                                          \
  }
ARITHMETIC(add, +) ARITHMETIC(subtract, -) ARITHMETIC(multiply, *)

#define BITWISE(name, op)                                                                                 \
  template <class A, class B> DEVICE auto name(A a, B b) {                                                \
    if constexpr (same<A, B>) return A(a op b);                                                           \
    else return Promoted<A, B>(a) op Promoted<A, B>(b);                                                   \
  }
BITWISE(bit_and, &) BITWISE(bit_or, |) BITWISE(bit_xor, ^)

#define COMPARISON(name, op)                                                                              \
  template <class A, class B> DEVICE bool name(A a, B b) {                                                \
    if constexpr (is_float<A> != is_float<B>) return float64(a) op float64(b);                            \
    else if constexpr (same<A, uint64> && !is_unsigned<B>) return int64(b) < 0 ? 1 op 0 : a op uint64(b); \
    else if constexpr (same<B, uint64> && !is_unsigned<A>) return int64(a) < 0 ? 0 op 1 : uint64(a) op b; \
    else return Promoted<A, B>(a) op Promoted<A, B>(b);                                                   \
  }
COMPARISON(equal, ==) COMPARISON(unequal, !=) COMPARISON(less, <) COMPARISON(greater, >)
COMPARISON(at_most, <=) COMPARISON(at_least, >=)

template <class A, class B> DEVICE auto divide(A a, B b) {
  static_assert(is_float<A> || is_float<B>, "/ on integers: use //, or cast them");
  return Promoted<A, B>(a) / Promoted<A, B>(b);
}
template <class A, class B> DEVICE auto floor_divide(A a, B b) {
  static_assert(is_integer<A> && is_integer<B>, "// takes integers");
  const Promoted<A, B> n = a, d = b;
  return n / d - (n % d != 0 && less(n ^ d, 0));
}
template <class A, class B> DEVICE auto modulo(A a, B b) {
  static_assert(is_integer<A> && is_integer<B>, "% takes integers");
  const Promoted<A, B> n = a, d = b, rest = n % d;
  return rest != 0 && less(rest ^ d, 0) ? rest + d : rest;
}
template <class A, class B> DEVICE auto shift_left(A a, B bits) {
  static_assert(is_integer<A>, "<< takes integers");
  using T = Promoted<A, A>;
  const uint64 shifted = uint64(a) << bits;
  CHECK(uint64(T(shifted)) == shifted, "integer overflow in <<");
  return T(shifted);
}
template <class A, class B> DEVICE auto shift_right(A a, B bits) { return Promoted<A, A>(a) >> bits; }

template <class T> DEVICE auto negate(T a) {
  static_assert(!is_unsigned<T>, "minus on an unsigned integer: cast it");
  return -a;
}
template <class T> DEVICE T invert(T a) {
  static_assert(!is_unsigned<T>, "~ on an unsigned integer: cast it");
  if constexpr (same<T, bool>) return !a;
  else return T(~a);
}
template <class T> DEVICE bool logical(T a) {
  static_assert(same<T, bool>, "outside a condition, `and` and `or` take booleans");
  return a;
}

template <class T> DEVICE T abs(T a) {
  if constexpr (same<T, float32>) return fabsf(a);
  else if constexpr (same<T, float64>) return fabs(a);
  else return less(a, 0) ? T(-a) : a;
}
template <class T> DEVICE T sqrt(T a) {
  static_assert(is_float<T>, "sqrt takes a float");
  if constexpr (same<T, float32>) return sqrtf(a);
  else return __dsqrt_rn(a);
}
template <class T> DEVICE int32 float_bits(T a) {
  static_assert(same<T, float32>, "float_bits takes a float32");
  return __float_as_int(a);
}

// As in Python, the first value stays unless a later one beats it: a NaN wins only in first place.
template <class A, class B> DEVICE auto min(A a, B b) { return pick(less(b, a), b, a); }
template <class A, class B> DEVICE auto max(A a, B b) { return pick(greater(b, a), b, a); }
template <class A, class B, class... C> DEVICE auto min(A a, B b, C... more) { return min(min(a, b), more...); }
template <class A, class B, class... C> DEVICE auto max(A a, B b, C... more) { return max(max(a, b), more...); }

// Arrays: C-contiguous, with fewer than 2**31 elements

template <class T, int N> struct Array { T* data; int shape[N]; };
template <int N> struct Lengths { int of[N]; };  // one launch parameter, since CuPy spends time on each

template <class T> constexpr bool has_array = false;
template <class T, int N> constexpr bool has_array<Array<T, N>> = true;
template <class... T> constexpr bool has_array<Tuple<T...>> = (has_array<T> || ...);
template <class T> DEVICE T result(T value) {
  static_assert(!has_array<T>, "a helper cannot return an array, since its own end with it");
  return value;
}

template <class T, int N, class... I> DEVICE T* address(const Array<T, N>& array, I... index) {
  static_assert(sizeof...(I) == N, "give one index an axis");
  static_assert((is_integer<I> && ...), "an index is an integer");
  int offset = 0, axis = 0;
  const auto descend = [&](int64 i) {
    CHECK(0 <= i && i < array.shape[axis], "index out of bounds");
    offset = offset * array.shape[axis++] + int(i);
  };
  (descend(index), ...);
  return array.data + offset;
}
template <class T, int N, class... I> DEVICE T load(const Array<T, N>& array, I... index) {
  return *address(array, index...);
}
template <int I, class T, int N> DEVICE T item(const Array<T, N>& array) { return load(array, I); }
template <class T, class From> DEVICE void store(T* element, From value) { *element = cast<T>(value); }
template <int Axis = 0, class T, int N> DEVICE auto shape(const Array<T, N>& array) {
  if constexpr (Axis == N) return tuple();
  else return prepend(array.shape[Axis], shape<Axis + 1>(array));
}

template <class T, class... V> constexpr bool atomic_types = among<T, int32, int64> && (is_integer<V> && ...);
#define ATOMIC(...) static_assert(atomic_types<__VA_ARGS__>, "atomics take integers, in int32 or int64 arrays")
template <class T, class V> DEVICE T atomic_add(T* element, V value) {
  ATOMIC(T, V);
  if constexpr (same<T, int64>) return T(atomicAdd((uint64*)element, uint64(value)));
  else return atomicAdd(element, T(value));
}
template <class T, class V> DEVICE T atomic_min(T* element, V value) {
  ATOMIC(T, V);
  CHECK(T(value) == value, "integer overflow in atomic_min");
  return atomicMin(element, T(value));
}
template <class T, class V> DEVICE T atomic_max(T* element, V value) {
  ATOMIC(T, V);
  CHECK(T(value) == value, "integer overflow in atomic_max");
  return atomicMax(element, T(value));
}
template <class T, class E, class V> DEVICE T atomic_swap_if(T* element, E expected, V value) {
  ATOMIC(T, E, V);
  CHECK(T(expected) == expected, "integer overflow in atomic_swap_if");
  if constexpr (same<T, int64>) return T(atomicCAS((uint64*)element, uint64(expected), uint64(value)));
  else return atomicCAS(element, T(expected), T(value));
}
template <class T> DEVICE T atomic_load(T* element) {
  ATOMIC(T);
  return ATOMIC_LOAD(T, element);
}
template <class T, class V> DEVICE void atomic_store(T* element, V value) {
  ATOMIC(T, V);
  ATOMIC_STORE(T, element, T(value));
}

// Reductions over a block: within each warp by shuffles, and then across the warps through shared memory

template <class T, class Combine> DEVICE T across_block(T value, Combine combine) {
  static_assert(among<T, int32, int64>, "a block reduces int32 or int64 values");
  SCRATCH(T, of_warps, 32);
  for (int distance = WARP / 2; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  BARRIER();  // the last reduction has been read
  if (blockDim.x == WARP) return value;
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
  BARRIER();
  value = of_warps[0];
  for (uint32 warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, of_warps[warp]);
  return value;
}
template <class T> DEVICE T block_sum(T value) { return across_block(value, [](T a, T b) { return add(a, b); }); }
template <class T> DEVICE T block_min(T value) { return across_block(value, [](T a, T b) { return min(a, b); }); }
template <class T> DEVICE T block_max(T value) { return across_block(value, [](T a, T b) { return max(a, b); }); }

// Loops

template <class T> struct Range {  // its own iterator; as in Python, the bounds are evaluated once
  T at, stop, step;
  DEVICE Range begin() const { return *this; }
  DEVICE Range end() const { return *this; }
  DEVICE bool operator!=(const Range&) const { return step > 0 ? at < stop : at > stop; }
  DEVICE T operator*() const { return at; }
  DEVICE void operator++() { at += step; }
};
template <class A, class B, class C = int32> DEVICE auto range(A start, B stop, C step = 1) {
  static_assert(is_integer<A> && is_integer<B> && is_integer<C>, "a loop's bounds are integers");
  using T = Promoted<Promoted<Promoted<int32, A>, B>, C>;
  CHECK(step != 0, "a range's step is zero");
  return Range<T>{T(start), T(stop), T(step)};
}
template <class B> DEVICE auto range(B stop) { return range(0, stop); }

// A thread's share of an axis: one index, or more when the axis is longer than a grid can be.
struct Share {
  uint32 at, stop, step;  // unsigned, so that the last step cannot overflow
  DEVICE Share begin() const { return *this; }
  DEVICE Share end() const { return *this; }
  DEVICE bool operator!=(const Share&) const { return at < stop; }
  DEVICE int32 operator*() const { return int32(at); }
  DEVICE void operator++() { at = step ? at + step : stop; }
};
template <class T> DEVICE Share share(uint32 first, T count, uint32 step) {
  static_assert(is_integer<T>, "a loop's bounds are integers");
  return {first, count > 0 ? uint32(count) : 0, step};
}
#define THREAD(axis) blockIdx.axis * blockDim.axis + threadIdx.axis
template <class T> DEVICE Share frames(T count) { return share(THREAD(z), count, gridDim.z * blockDim.z); }
template <class T> DEVICE Share rows(T count) { return share(THREAD(y), count, gridDim.y * blockDim.y); }
template <class T> DEVICE Share cols(T count) { return share(THREAD(x), count, 0); }
template <class T> DEVICE Share blocks(T count) { return share(blockIdx.x, count, 0); }
template <class T> DEVICE Share lanes(T count) { return share(threadIdx.x, count, blockDim.x); }

}  // namespace gr
