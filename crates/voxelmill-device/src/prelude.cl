// The few words in which OpenCL C and CUDA C differ. Kernels use nothing else from either.
//
// A kernel's grid is one line of groups of GROUP threads. A launch may be any slice of that line,
// and every kernel's first parameter, `u32 first_group`, says where the slice starts.
//
// Results must not depend on which code path a voxel takes, so every fma is written out and the
// compiler adds none. Float literals end in f, since CUDA takes others for float64.

#ifdef __CUDACC__

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP)
#define GROUP_INDEX (first_group + blockIdx.x)
#define THREAD_IN_GROUP threadIdx.x

#define INPUT(type) const type *__restrict__
#define OUTPUT(type) type *__restrict__
#define SHARED __shared__
#define SHARED_POINTER(type) type *
#define GLOBAL_POINTER(type) type *
#define CONSTANT static __constant__ const
#define FUNCTION static __device__ __forceinline__
#define BARRIER __syncthreads()
#define FULL_BARRIER __syncthreads()

#define COUNT_ONES(word) ((u32)__popc((u32)(word)))
#define LEADING_ZEROS(word) __clz((int)(word))
#define LEADING_ZEROS_64(word) __clzll((i64)(word))
#define MULTIPLY_HIGH_64(a, b) __umul64hi((u64)(a), (u64)(b))
#define ATOMIC_ADD(address, value) atomicAdd(address, value)
#define ATOMIC_OR(address, value) atomicOr(address, value)
#define ATOMIC_MIN(address, value) atomicMin(address, value)
#define ATOMIC_MAX(address, value) atomicMax(address, value)
#define ATOMIC_CAS(address, expected, value) atomicCAS(address, expected, value)
// Reads a word that other threads change meanwhile, and may give any of its earlier values.
#define RACY_LOAD(address) (*(address))
// The higher of each pair of 8 or 16 bits in two words.
#define MAX_OF_BYTES(a, b) __vmaxu4(a, b)
#define MAX_OF_HALVES(a, b) __vmaxu2(a, b)
#define FLOAT_OF_BITS(bits) __uint_as_float((u32)(bits))
#define BITS_OF_FLOAT(value) __float_as_uint(value)
#define INFINITY FLOAT_OF_BITS(0x7f800000)
#define NAN FLOAT_OF_BITS(0x7fffffff)

#else

#pragma OPENCL FP_CONTRACT OFF

typedef uchar u8;
typedef char i8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef long i64;

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define GROUP_INDEX (first_group + (u32)get_group_id(0))
#define THREAD_IN_GROUP ((u32)get_local_id(0))

#define INPUT(type) __global const type *restrict
#define OUTPUT(type) __global type *restrict
#define SHARED __local
// A parameter or variable that points into a SHARED array, or anywhere into a buffer.
#define SHARED_POINTER(type) __local type *
#define GLOBAL_POINTER(type) __global type *
#define CONSTANT __constant
#define FUNCTION static inline __attribute__((always_inline))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
// Also orders the group's writes to buffers.
#define FULL_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define COUNT_ONES(word) popcount((u32)(word))
#define LEADING_ZEROS(word) ((i32)clz((u32)(word)))
#define LEADING_ZEROS_64(word) ((i32)clz((u64)(word)))
#define MULTIPLY_HIGH_64(a, b) mul_hi((u64)(a), (u64)(b))
#define ATOMIC_ADD(address, value) atomic_add(address, value)
#define ATOMIC_OR(address, value) atomic_or(address, value)
#define ATOMIC_MIN(address, value) atomic_min(address, value)
#define ATOMIC_MAX(address, value) atomic_max(address, value)
#define ATOMIC_CAS(address, expected, value) atomic_cmpxchg(address, expected, value)
#define RACY_LOAD(address) atomic_or(address, 0u)
#define MAX_OF_BYTES(a, b) as_uint(max(as_uchar4(a), as_uchar4(b)))
#define MAX_OF_HALVES(a, b) as_uint(max(as_ushort2(a), as_ushort2(b)))
#define FLOAT_OF_BITS(bits) as_float((u32)(bits))
#define BITS_OF_FLOAT(value) as_uint(value)

#endif

typedef short i16;
typedef int i32;
typedef float f32;

// Many GPUs have no float64, so no kernel may use it, even where the device has it.
#define double portable_kernels_have_no_float64

#define THREAD_INDEX (GROUP_INDEX * GROUP + THREAD_IN_GROUP)

// Fills `to` up to `count`, with PER_THREAD indices a thread. The statements VALUE set `outputs[nth]`
// from `index`. All loads come before the stores, so that many are under way at once.
#define FOR_EACH_OUTPUT(type, to, count, VALUE)                                                      \
    const u32 first_index = GROUP_INDEX * GROUP * PER_THREAD + THREAD_IN_GROUP;                      \
    type outputs[PER_THREAD];                                                                        \
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) {                                              \
        const u32 index = min(first_index + nth * GROUP, count - 1);                                 \
        VALUE                                                                                        \
    }                                                                                                \
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) {                                              \
        if (first_index + nth * GROUP < count) to[first_index + nth * GROUP] = outputs[nth];         \
    }

#ifdef NO_UNROLLING
#define UNROLL
#else
#define UNROLL _Pragma("unroll")
#endif
