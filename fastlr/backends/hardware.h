/* What Cython has no words for: prefetching, and one build that uses each processor's widest vectors. */
#include <limits.h> /* defines __GLIBC__ where it applies */

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)(address))
#endif

/* The loader picks a clone, which needs glibc. `flatten` puts the helpers inside each clone. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define FOR_EACH_PROCESSOR __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif
