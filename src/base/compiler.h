/* Names for the compiler extensions in use. Any context. */
#pragma once

#define MG_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MG_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MG_INLINE static inline __attribute__((always_inline))
#define MG_NOINLINE __attribute__((noinline))
#define MG_COLD __attribute__((cold, noinline))
#define MG_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define MG_LENGTH(array) (sizeof(array) / sizeof(array)[0])
#define MG_CONTAINER_OF(pointer, type, member)                                                     \
    ((type *)((char *)(pointer) - __builtin_offsetof(type, member)))

/* These keep together the code and the variables that nearly every call uses. A real program leaves
   the caches cold between its calls, and then each further page costs more than the instructions.
 */
#define MG_HOT __attribute__((hot))
#define MG_HOT_DATA __attribute__((section("mg_hot_data")))

/* Whether this code is compiled with a sanitizer. GCC and Clang say so in different ways. */
#if defined(__SANITIZE_ADDRESS__)
#define MG_UNDER_ASAN 1
#elif defined(__has_feature)
#define MG_UNDER_ASAN __has_feature(address_sanitizer)
#else
#define MG_UNDER_ASAN 0
#endif
#if defined(__SANITIZE_THREAD__)
#define MG_UNDER_TSAN 1
#elif defined(__has_feature)
#define MG_UNDER_TSAN __has_feature(thread_sanitizer)
#else
#define MG_UNDER_TSAN 0
#endif

/* Symbols are hidden by default. This marks what a program or a back end must be able to reach. */
#define MG_EXPORT __attribute__((visibility("default")))

/* The dynamic TLS model allocates on first use, which neither malloc nor a handler can afford. */
#define MG_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
